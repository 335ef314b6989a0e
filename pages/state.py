"""A graph's state: one card that all nodes share."""

from ui import shell

shell.enter()

from ui.state.page import state_page

state_page()
