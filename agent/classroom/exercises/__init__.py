"""Hooks for a student to write, and the checks that judge them."""
