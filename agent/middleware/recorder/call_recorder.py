from .callback import IN_THREADGLASS  # noqa: F401  # MOVED
