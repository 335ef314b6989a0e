"""The user's own agent, which `--agent` names. It runs only in local mode."""
