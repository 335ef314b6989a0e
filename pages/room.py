"""A room: an instructor and the students who joined by its link."""

from threadglass.ui import shell

shell.enter()

from threadglass.ui.room.page import room_page

room_page()
