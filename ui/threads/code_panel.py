"""A column's own hooks."""

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.problems import Problem
from threadglass.agent.workspace.columns.code_versions import column_editor
from threadglass.agent.workspace.columns.workbench import Column, Workbench, load_workbench
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..editor.stored_code import StoredCode
from ..editor.widget import code_editor
from ..guard import showing_faults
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
            _stored_code(controls, column.key),
            column.code,
            on_run=lambda _code: controls.run_again(column),
            run_label=_("Run"),
            place=place,
            error_line=_error_line(controls, column, place),
        )
    draw_notices(place)
    st.caption(_("Run says this thread's lines again under your code, and replaces its answers."))


def _stored_code(controls: Controls, key: str) -> StoredCode:
    def find(workspace: Workspace) -> Column | None:
        workbench = load_workbench(workspace) or Workbench(columns=[])
        return next((column for column in workbench.columns if column.key == key), None)

    def load(workspace: Workspace) -> str:
        column = find(workspace)
        return column.code if column else ""

    def save(workspace: Workspace, code: str) -> None:
        if find(workspace) is None:
            # Another tab has removed the column, and this editor is about to go with it.
            lost = _("Its column is gone, so this code was not saved:")
            visitor.tell("warning", f"{lost}\n{code}")
        controls.change(key, code=code)

    return StoredCode(column_editor(key), lambda: controls.workspace, load, save)


def _error_line(controls: Controls, column: Column, place: str) -> int | None:
    faults = [n.message for n in visitor.notices_to_show(place) if isinstance(n.message, Problem)]
    turn = controls.workspace.memory(column.memory).ledger.last_turn(column.thread)
    if turn and turn.problem and turn.revision == column.revision:
        faults.append(Problem.from_data(turn.problem))
    return next((int(str(f.values["line"])) for f in faults if "line" in f.values), None)
