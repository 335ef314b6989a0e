from .layout import keep_hook, kept_hook, lay_out_lesson  # noqa: F401  # MOVED
