from .fields import mentioned_in, texts_of  # noqa: F401  # MOVED
