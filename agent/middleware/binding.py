from .thinking import stale_thinking  # noqa: F401  # MOVED
