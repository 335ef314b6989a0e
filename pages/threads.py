"""Home: several users side by side."""

from threadglass.ui import shell

shell.enter()

import streamlit as st

from threadglass.ui import visitor
from threadglass.ui.drawing import draw_notices
from threadglass.ui.threads.columns import draw_columns, say_to_all, set_aside_columns
from threadglass.ui.threads.controls import HOME
from threadglass.ui.threads.own_agent import agent_bar
from threadglass.ui.threads.toolbar import home_workbench, toolbar

# A turn may end just after the workbench is read, and reading the workbench may start a scenario.
was_busy = HOME.workspace.is_busy
workbench = home_workbench()
was_busy = was_busy or HOME.workspace.is_busy
toolbar(workbench)
if HOME.runs_own_agent:
    agent_bar(HOME, was_busy)
draw_notices("page")
set_aside_columns(HOME, workbench)
with st.container(key="workbench"):
    draw_columns(HOME, workbench, was_busy)
if len(workbench.live_columns) > 1 and not visitor.session().projector:
    say_to_all(HOME)
