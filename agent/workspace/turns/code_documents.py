from .documents import read_code, write_code  # noqa: F401  # MOVED
