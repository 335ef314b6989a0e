from .sqlite import InProcessDatabase as InProcessStore  # noqa: F401  # MOVED
