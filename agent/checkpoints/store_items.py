from .backends import StoreItem  # noqa: F401  # MOVED
