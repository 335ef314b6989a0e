"""Hooks to write, checked on conversations that the student has not seen."""

from threadglass.ui import shell

shell.enter()

from threadglass.ui.exercises.page import exercises_page

exercises_page()
