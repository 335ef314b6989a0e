from .sources import sample_conversations  # noqa: F401  # MOVED
