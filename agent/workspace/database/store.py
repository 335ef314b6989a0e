from .base import LASTING, SCOPE_END, Recovery, Database as Store  # noqa: F401  # MOVED
