"""The visitor's own columns that another scenario displaced, and the way back."""

import streamlit as st

from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.workbench import Workbench

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, note
from .controls import Controls


def set_aside_columns(controls: Controls, workbench: Workbench) -> None:
    slot = st.empty()  # Always there, so that the columns do not move.
    if not workbench.set_aside or visitor.session().projector:
        return
    names = ", ".join(f"{column.name} ({column.thread})" for column in workbench.set_aside)
    row = slot.container(key="set-aside", horizontal=True, vertical_alignment="center")
    with row:
        draw(note("info", _("Set aside, with what you typed: {columns}.", columns=names)))
        bring_back = guarded(lambda: layout.bring_back(controls.workspace))
        st.button(_("Bring back"), type="tertiary", icon=":material/undo:", on_click=bring_back)
        hide = guarded(lambda: layout.discard_set_aside(controls.workspace))
        # Their threads stay, but code is kept nowhere else.
        has_code = any(column.has_code for column in workbench.set_aside)
        label = _("Discard, with the code") if has_code else _("Hide")
        st.button(label, type="tertiary", icon=":material/close:", on_click=hide)
