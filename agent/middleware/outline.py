from .selector import Outline, outlines_of  # noqa: F401  # MOVED
