"""Simulated users: scenario files, the workbench that plays them, and links to it."""
