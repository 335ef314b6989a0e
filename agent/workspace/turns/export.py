from .workspace import workspace_file  # noqa: F401  # MOVED
