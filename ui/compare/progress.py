"""Waiting for a worker: a progress bar with Cancel, and why a job gave no result."""

from typing import Any

import streamlit as st

from threadglass.agent.compare.jobs import Comparison
from threadglass.agent.worker import Job

from ..language import _
from ..markup import draw, note
from ..timers import every


def draw_progress(job: Comparison | Job[Any], cancel_key: str) -> None:
    """Draw a bar that refreshes alone, so that the form is not disturbed meanwhile."""
    with st.container(horizontal=True, vertical_alignment="center"):
        every(0.5, _bar, job)
        st.button(_("Cancel"), key=cancel_key, on_click=job.cancel)


def explain_end(job: Comparison | Job[Any]) -> None:
    """Say why the job gave no result, if it gave none."""
    if job.ended_by == "absence":
        draw(note("warning", _("The replay was stopped, as nobody had this page open.")))
    elif job.ended_by == "cancel":
        draw(note("info", _("The replay was cancelled.")))
    elif job.problem:
        draw(note("error", job.problem))


def _bar(job: Comparison | Job[Any]) -> None:
    if job.poll():
        st.rerun()
    if job.is_waiting:
        st.progress(0, _("Waiting for another comparison to finish…"))
    elif isinstance(job, Job):
        st.progress(0, _("Finding the step that lost it…"))
    elif job.is_reading:
        st.progress(0, _("Reading…"))
    else:
        st.progress(job.progress, _("Replaying…"))
