"""The buttons that play a scenario."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from threadglass.agent.workspace.columns.progress import emptied_at, moments
from threadglass.agent.workspace.columns.workbench import Workbench

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import tag, text
from ..visitor import Selection
from .controls import Controls


def playback_bar(controls: Controls, workbench: Workbench) -> None:
    playing = controls.workspace.playing is not None
    with playback_container():
        st.button(
            _("Reset"), key="reset", icon=":material/replay:", on_click=guarded(controls.reset)
        )
        if workbench.has_own_agent and not workbench.rounds and not visitor.session().projector:
            return  # There are no lines to play.
        if visitor.session().projector:
            move = partial(guarded(_move), controls)
            st.button(_("Back"), key="back", icon=":material/west:", on_click=move, args=(-1,))
            st.button(_("Step"), key="forward", icon=":material/east:", on_click=move, args=(1,))
        else:
            st.button(
                _("Step"),
                key="step",
                type="primary",
                icon=":material/skip_next:",
                disabled=workbench.is_finished or playing,
                on_click=guarded(controls.step),
            )
        st.button(
            _("Pause") if playing else _("Play"),
            key="play",
            icon=":material/pause:" if playing else ":material/play_arrow:",
            disabled=workbench.is_finished and not playing,
            on_click=guarded(controls.play_or_pause),
        )
        progress = f"{workbench.position}/{len(workbench.rounds)}"
        st.html(tag("div", "tg progress", text("dim", progress)), width="content")


def playback_container() -> DeltaGenerator:
    """Return the row for the buttons. On a phone it stays at the bottom of the screen."""
    return st.container(
        key="transport",
        horizontal=True,
        vertical_alignment="center",
        gap="xsmall",
        width="content",
        wrap=False,
    )


def _is_reached(moment: tuple[int, ...], shown: list[int | None]) -> bool:
    """Return True if every column shows that moment's turn or a later one. None is the newest."""
    return all(turn is None or turn >= then for then, turn in zip(moment, shown, strict=True))


def _move(controls: Controls, by: int) -> None:
    """Show every column at the previous or the next moment. Past the newest, forward is Step."""
    workbench = controls.workbench()
    if workbench is None:
        return
    timeline = moments(controls.workspace, workbench)
    shown = [visitor.selection(column.key).turn for column in workbench.columns]
    reached = [moment for moment in timeline if _is_reached(moment, shown)]
    wanted = len(reached) - 1 + by
    if wanted >= len(timeline):
        controls.step()
    elif wanted == len(timeline) - 1 and timeline:
        controls.follow()
    elif wanted >= 0:
        for column, turn in zip(workbench.columns, timeline[wanted], strict=True):
            visitor.session().selections[column.key] = Selection(turn)
    elif emptied_at(workbench) is not None:
        visitor.tell(
            "info", _("What was in memory before the restart is gone. Reset plays it again.")
        )
