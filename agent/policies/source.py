from .build import PolicyCode, bracketed, literal, merged_imports  # noqa: F401  # MOVED
