"""The buttons that play a scenario."""

from functools import partial

import streamlit as st

from agent.scenarios.bench import Bench

from . import visitor
from .guard import guarded
from .language import _
from .markup import tag, text
from .stage import Stage
from .visitor import Spot


def transport(stage: Stage, bench: Bench) -> None:
    playing = stage.workspace.playing is not None
    st.button(_("Reset"), key="reset", icon=":material/replay:", on_click=guarded(stage.reset))
    if visitor.session().projector:
        turn_pages = partial(guarded(_turn_pages), stage)
        st.button(_("Back"), key="back", icon=":material/west:", on_click=turn_pages, args=(-1,))
        st.button(_("Step"), key="forward", icon=":material/east:", on_click=turn_pages, args=(1,))
    else:
        st.button(
            _("Step"),
            key="step",
            type="primary",
            icon=":material/skip_next:",
            disabled=bench.is_finished or playing,
            on_click=guarded(stage.step),
        )
        st.button(
            _("Pause") if playing else _("Play"),
            key="play",
            icon=":material/pause:" if playing else ":material/play_arrow:",
            disabled=bench.is_finished and not playing,
            on_click=guarded(stage.play_or_pause),
        )
    progress = f"{bench.position}/{len(bench.beats)}"
    st.html(tag("div", "tg progress", text("dim", progress)), width="content")


def _turn_pages(stage: Stage, by: int) -> None:
    """Move every column a turn back or forward. Past the newest turn, forward is Step."""
    bench, moved = stage.bench(), False
    for seat in bench.seats if bench else ():
        last = stage.workspace.memory(seat.memory).ledger.last_turn(seat.thread)
        newest = last.number if last else 1
        shown = visitor.spot(seat.key).turn or newest
        moved |= shown < newest
        visitor.session().spots[seat.key] = Spot(min(max(shown + by, 1), newest))
    if by > 0 and not moved:
        stage.step()
