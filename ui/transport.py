"""The buttons that play a scenario."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from agent.scenarios.bench import Bench
from agent.scenarios.progress import emptied_at, moments

from . import visitor
from .guard import guarded
from .language import _
from .markup import tag, text
from .stage import Stage
from .visitor import Spot


def transport(stage: Stage, bench: Bench) -> None:
    playing = stage.workspace.playing is not None
    with transport_bar():
        st.button(_("Reset"), key="reset", icon=":material/replay:", on_click=guarded(stage.reset))
        if visitor.session().projector:
            move = partial(guarded(_move), stage)
            st.button(_("Back"), key="back", icon=":material/west:", on_click=move, args=(-1,))
            st.button(_("Step"), key="forward", icon=":material/east:", on_click=move, args=(1,))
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


def transport_bar() -> DeltaGenerator:
    """On a phone it stays at the bottom of the screen."""
    return st.container(
        key="transport",
        horizontal=True,
        vertical_alignment="center",
        gap="xsmall",
        width="content",
        wrap=False,
    )


def _move(stage: Stage, by: int) -> None:
    """Show every column at the previous or the next moment. Past the newest, forward is Step."""
    bench = stage.bench()
    if bench is None:
        return
    timeline = moments(stage.workspace, bench)
    shown = [visitor.spot(seat.key).turn for seat in bench.seats]
    reached = sum(
        all(turn is None or then <= turn for then, turn in zip(moment, shown, strict=True))
        for moment in timeline
    )
    wanted = reached - 1 + by
    if wanted >= len(timeline):
        stage.step()
    elif wanted >= 0:
        for seat, turn in zip(bench.seats, timeline[wanted], strict=True):
            visitor.session().spots[seat.key] = Spot(None if wanted == len(timeline) - 1 else turn)
    elif emptied_at(bench) is not None:
        visitor.tell(
            "info", _("What was in memory before the restart is gone. Reset plays it again.")
        )
