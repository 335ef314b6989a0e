from .conversation import checked_probe  # noqa: F401  # MOVED
