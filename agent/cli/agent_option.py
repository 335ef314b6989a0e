from .options import agent_option, load_own_agent  # noqa: F401  # MOVED
