from .shell import switch_page  # noqa: F401  # MOVED
