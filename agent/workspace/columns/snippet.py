from ..scenarios.snippet import agent_source  # noqa: F401  # MOVED
