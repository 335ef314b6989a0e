from .ticket import Document  # noqa: F401  # MOVED
