from .source import resumed_inspection  # noqa: F401  # MOVED
