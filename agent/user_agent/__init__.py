"""The user's own agent, which `--agent` names. Local mode only."""
