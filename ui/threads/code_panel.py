"""A column's own hooks."""

from functools import partial

import streamlit as st

from agent import settings
from agent.problems import Problem
from agent.sandbox.source import check_size
from agent.workbench.workbench import Column

from .. import visitor
from ..editor.widget import code_editor
from ..guard import guarded, showing_faults
from ..language import _
from ..markup import draw_notices
from .controls import Controls


def code_panel(controls: Controls, column: Column) -> None:
    place = f"code-{column.key}"
    if visitor.session().projector or not settings.may_run_code():
        st.container(key=f"{place}-shown").code(column.code, wrap_lines=True)
        return
    with showing_faults():
        code_editor(
            place,
            column.code,
            on_save=guarded(lambda code: controls.change(column.key, code=check_size(code)), place),
            on_run=guarded(partial(controls.run_code, column), place),
            run_label=_("Run"),
            error_line=_error_line(controls, column, place),
        )
    draw_notices(place)
    st.caption(_("Run says this thread's lines again under your code, and replaces its answers."))


def _error_line(controls: Controls, column: Column, place: str) -> int | None:
    faults = [n.message for n in visitor.notices_to_show(place) if isinstance(n.message, Problem)]
    turn = controls.workspace.memory(column.memory).ledger.last_turn(column.thread)
    if turn and turn.problem and turn.revision == column.revision:
        faults.append(Problem.from_data(turn.problem))
    return next((int(str(f.values["line"])) for f in faults if "line" in f.values), None)
