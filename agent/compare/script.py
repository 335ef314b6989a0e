from .player import Script, script_of  # noqa: F401  # MOVED
