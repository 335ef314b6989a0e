from .running import TurnRecorder  # noqa: F401  # MOVED
