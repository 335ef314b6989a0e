from .widget import StoredCode  # noqa: F401  # MOVED
