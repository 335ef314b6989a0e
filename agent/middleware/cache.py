from .selector import LruCache as Cache  # noqa: F401  # MOVED
