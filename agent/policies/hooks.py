from .build import with_sync_hooks  # noqa: F401  # MOVED
