"""Hooks to write, checked on conversations that the student has not seen."""

from ui import shell

shell.enter()

from ui.exercises.page import exercises_page

exercises_page()
