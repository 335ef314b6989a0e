from .needed import MOST_VALUES, values_to_watch  # noqa: F401  # MOVED
