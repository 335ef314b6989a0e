"""Where a workspace keeps its checkpoints and records."""
