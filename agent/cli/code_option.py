from .options import code_option  # noqa: F401  # MOVED
