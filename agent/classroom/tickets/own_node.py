from .ticket import OwnNode  # noqa: F401  # MOVED
