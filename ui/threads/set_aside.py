from .columns import set_aside_columns  # noqa: F401  # MOVED
