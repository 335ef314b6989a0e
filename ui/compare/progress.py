"""Waiting for a worker: a progress bar with Cancel, and why a job gave no result."""

from typing import Any

import streamlit as st

from threadglass.agent.worker import Job

from ..drawing import draw
from ..language import _
from ..markup import note
from ..timers import every


def draw_progress(job: Job[Any], cancel_key: str, first_task: str) -> None:
    """Draw a bar that refreshes alone, so that the form is not disturbed meanwhile."""
    with st.container(horizontal=True, vertical_alignment="center"):
        every(0.5, _bar, job, first_task)
        st.button(_("Cancel"), key=cancel_key, on_click=job.cancel)


def explain_end(job: Job[Any]) -> None:
    """Say why the job gave no result, if it gave none."""
    if job.ended_by == "absence":
        draw(note("warning", _("The replay was stopped, as nobody had this page open.")))
    elif job.ended_by == "cancel":
        draw(note("info", _("The replay was cancelled.")))
    elif job.problem:
        draw(note("error", job.problem))


def _bar(job: Job[Any], first_task: str) -> None:
    if job.poll():
        st.rerun()
    if job.is_waiting:
        st.progress(0, _("Waiting for another comparison to finish…"))
    elif job.progress is None:
        st.progress(0, first_task)
    else:
        st.progress(job.progress, _("Replaying…"))
