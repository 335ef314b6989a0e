from .workbench import conversation_as_scenario  # noqa: F401  # MOVED
