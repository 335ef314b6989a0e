from .spec import upgraded  # noqa: F401  # MOVED
