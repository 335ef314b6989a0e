"""A guided path through dialogue memory."""

import streamlit as st

from ui import shell

shell.enter()

from ui import visitor
from ui.board import board
from ui.lessons.widgets import code, current_lesson, guide, toolbar
from ui.markup import draw_notices
from ui.set_aside import set_aside_columns
from ui.stage import LESSONS

was_busy = LESSONS.workspace.is_busy
lesson, bench = current_lesson()
was_busy |= LESSONS.workspace.is_busy
toolbar(lesson, bench)
draw_notices("page")
set_aside_columns(LESSONS, bench)
side, main = st.columns([2, 5])
with side, st.container(gap="xsmall"):
    guide(lesson, bench, was_busy)
with main:
    board(LESSONS, bench, was_busy)
    if not visitor.session().projector:
        code(bench)
