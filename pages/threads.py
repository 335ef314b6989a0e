"""Home: several users side by side."""

from ui import shell

shell.enter()

from ui import visitor
from ui.board import board, say_to_all
from ui.markup import draw_notices
from ui.set_aside import set_aside_columns
from ui.stage import HOME
from ui.workbench import home_bench, toolbar

was_busy = HOME.workspace.is_busy
bench = home_bench()
was_busy |= HOME.workspace.is_busy
toolbar(bench)
draw_notices("page")
set_aside_columns(HOME, bench)
board(HOME, bench, was_busy)
if len(bench.seats) > 1 and not visitor.session().projector:
    say_to_all(HOME)
