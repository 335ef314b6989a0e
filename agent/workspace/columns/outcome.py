from .progress import Outcome, outcomes, payback_turn  # noqa: F401  # MOVED
