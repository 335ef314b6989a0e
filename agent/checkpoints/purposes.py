from .steps import REQUEST_FIELDS, replies_in  # noqa: F401  # MOVED
