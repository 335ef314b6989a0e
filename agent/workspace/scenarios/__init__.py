"""Scenario files, the built-in scenarios, and the script that plays one user's part."""
