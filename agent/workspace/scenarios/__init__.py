"""Scenario files, and the built-in scenarios."""
