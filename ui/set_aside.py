"""The visitor's own columns that another scenario displaced, and the way back."""

import streamlit as st

from agent.scenarios import layout
from agent.scenarios.bench import Bench, editing

from . import visitor
from .guard import guarded
from .language import _
from .markup import draw, note
from .stage import Stage


def set_aside_columns(stage: Stage, bench: Bench) -> None:
    slot = st.empty()  # Always there, so that the columns do not move.
    if not bench.set_aside or visitor.session().projector:
        return
    names = ", ".join(f"{seat.name} ({seat.thread})" for seat in bench.set_aside)
    row = slot.container(key="set-aside", horizontal=True, vertical_alignment="center")
    with row:
        draw(note("info", _("Set aside, with what you typed: {columns}.", columns=names)))
        bring_back = guarded(lambda: layout.bring_back(stage.workspace))
        st.button(_("Bring back"), type="tertiary", icon=":material/undo:", on_click=bring_back)
        hide = guarded(lambda: _hide(stage))
        st.button(_("Hide"), type="tertiary", icon=":material/close:", on_click=hide)


def _hide(stage: Stage) -> None:
    with editing(stage.workspace) as bench:
        bench.set_aside = []
