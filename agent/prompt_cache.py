from .analysis.cost import PromptCache as Cache  # noqa: F401  # MOVED
