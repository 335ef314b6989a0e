from .sqlite import VisitorDatabase as BackedUpStore  # noqa: F401  # MOVED
