"""Waiting for a replay in the background."""

import time

import streamlit as st

from threadglass.agent.compare.background import Comparison, Replay

from ..language import _
from ..markup import draw, note
from ..timers import every


def await_replay(replay: Replay, key: str) -> None:
    """Only the bar is drawn again meanwhile, so the form is left alone."""
    with st.container(horizontal=True, vertical_alignment="center"):
        every(0.5, _bar, replay)
        st.button(_("Cancel"), key=key, on_click=replay.cancel)


def tell_end(replay: Replay) -> None:
    """Why it gave no result, if it gave none."""
    if replay.ended_by == "absence":
        draw(note("warning", _("The replay was stopped, as nobody had this page open.")))
    elif replay.ended_by:
        draw(note("info", _("The replay was cancelled.")))
    elif replay.problem:
        draw(note("error", replay.problem))


def _bar(replay: Replay) -> None:
    replay.looked_at = time.monotonic()
    if not replay.is_running:
        st.rerun()
    if not isinstance(replay, Comparison):
        st.progress(0, _("Finding the step that lost it…"))
    elif replay.conversations is None:
        st.progress(0, _("Reading…"))
    else:
        st.progress(replay.progress, _("Replaying…"))
