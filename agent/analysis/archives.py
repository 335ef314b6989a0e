from .fields import archived_in  # noqa: F401  # MOVED
