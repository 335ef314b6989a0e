from .host import sweep  # noqa: F401  # MOVED
