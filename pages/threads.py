"""Home: several users side by side."""

from ui import shell

shell.enter()

from ui import visitor
from ui.markup import draw_notices
from ui.threads.columns import draw_columns, say_to_all
from ui.threads.controls import HOME
from ui.threads.own_agent import agent_bar
from ui.threads.set_aside import set_aside_columns
from ui.threads.toolbar import home_workbench, toolbar

was_busy = HOME.workspace.is_busy
workbench = home_workbench()
was_busy |= HOME.workspace.is_busy
toolbar(workbench)
if HOME.runs_own_agent:
    agent_bar(HOME, was_busy)
draw_notices("page")
set_aside_columns(HOME, workbench)
draw_columns(HOME, workbench, was_busy)
if len(workbench.live_columns) > 1 and not visitor.session().projector:
    say_to_all(HOME)
