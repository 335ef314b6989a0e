"""Readers of saved conversations. Start at `read.py`, which says how to add a format."""
