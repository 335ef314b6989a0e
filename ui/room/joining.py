from .student import asks_to_join  # noqa: F401  # MOVED
