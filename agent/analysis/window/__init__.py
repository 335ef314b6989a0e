"""The context window: what fills each model call, what it repeats, and who broke the repeat."""
