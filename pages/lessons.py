"""A guided path through dialogue memory."""

from threadglass.ui import shell

shell.enter()

from threadglass.ui.lessons.page import lessons_page

lessons_page()
