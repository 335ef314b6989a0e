from .spec import kinds  # noqa: F401  # MOVED
