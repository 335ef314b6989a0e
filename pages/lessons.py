"""A guided path through dialogue memory."""

import streamlit as st

from threadglass.ui import shell

shell.enter()

from threadglass.ui import visitor
from threadglass.ui.lessons.opening import current_lesson
from threadglass.ui.lessons.widgets import code, guide, toolbar
from threadglass.ui.markup import draw_notices
from threadglass.ui.threads.columns import draw_columns
from threadglass.ui.threads.controls import LESSONS
from threadglass.ui.threads.set_aside import set_aside_columns

was_busy = LESSONS.workspace.is_busy
lesson, workbench = current_lesson()
was_busy |= LESSONS.workspace.is_busy
toolbar(lesson, workbench)
draw_notices("page")
set_aside_columns(LESSONS, workbench)
# Three columns take room from the guide. So does a lone column's editor, beside its steps.
has_hook = [column.has_code for column in workbench.columns] == [True]
is_wide = len(workbench.columns) > 2 or (has_hook and not visitor.session().projector)
side, main = st.container(key="hook-lesson" if has_hook else "lesson").columns(
    [1, 4] if is_wide else [2, 5]
)
with side, st.container(gap="xsmall"):
    guide(lesson, workbench, was_busy)
with main:
    draw_columns(LESSONS, workbench, was_busy)
    if not visitor.session().projector:
        code(workbench)
