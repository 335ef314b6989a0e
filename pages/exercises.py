"""Hooks to write, checked on conversations that the student has not seen."""

from ui import shell

shell.enter()
