"""The run from before Run was pressed, while the new one is unfinished, and the way back to it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from threadglass.agent.workspace.columns.rerun import erase_old_run, restore_old_run
from threadglass.agent.workspace.columns.workbench import Column

from .. import visitor
from ..language import _
from ..markup import draw, note
from .controls import Controls

Button = Callable[[str, str, str, Callable[[], None]], None]
"""It draws one of a column's buttons, given a name, a label, an icon and an action."""


def old_runs(controls: Controls, column: Column, button: Button) -> None:
    def restore(old: str) -> None:
        restore_old_run(controls.workspace, column.memory, column.thread, old)
        controls.follow()

    def erase(old: str) -> None:
        erase_old_run(controls.workspace, column.memory, column.thread, old)

    if visitor.session().projector:
        return
    for old in controls.workspace.old_runs(column.memory).needed(column.thread):
        kept = _(
            "The earlier run is kept in thread {thread} until each of its answers is replaced.",
            thread=old,
        )
        draw(note("info", kept))
        with st.container(horizontal=True, gap="xsmall"):
            button(f"restore-{old}", _("Bring it back"), "undo", partial(restore, old))
            button(f"erase-{old}", _("Erase it"), "delete", partial(erase, old))
