"""A graph's state: one card that all nodes share."""

from threadglass.ui import shell

shell.enter()

from threadglass.ui.state.page import state_page

state_page()
