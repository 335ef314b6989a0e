from .decode import REMOVE_ALL, as_list, overwrites  # noqa: F401  # MOVED
