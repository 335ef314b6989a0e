"""Hooks for a student to write, and the checks that judge them.

To add an exercise, add a table to `exercises.toml`, a class to `rules.py`, and right and wrong
solutions to `tests/classroom/solutions.py`.
"""
