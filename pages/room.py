"""A room: an instructor and the students who joined by its link."""

from ui import shell

shell.enter()

from ui.room.page import room_page

room_page()
