"""Replaying a conversation again, to open a loss or a call. A tab has one open at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from threadglass.agent.compare.jobs import Results, open_in_worker
from threadglass.agent.problems import Problem
from threadglass.agent.scratch import ScratchFolder
from threadglass.agent.worker import Job

from .. import visitor
from ..drawing import draw
from ..language import _
from ..markup import note
from .progress import draw_progress, explain_end

T = TypeVar("T")


@dataclass
class _Replay:
    """What this tab has open. It has either what was `found`, or a `job` that finds it."""

    key: object = None
    found: Any = None
    job: Job[Sequence[Any]] | None = None
    folder: ScratchFolder | None = None


def replayed(
    opener: Callable[..., T], results: Results, *what: object, in_server: bool, waiting: str
) -> T | None:
    """Return `opener(results, *what)`. Until that is there, draw the progress or the fault."""
    replay, key = visitor.page_state(_Replay), (results, *what)
    if replay.key != key:
        close_replay()
        if in_server:
            try:
                replay.found = opener(results, *what)
            except Problem as problem:
                draw(note("error", problem))
                return None
        else:
            replay.folder = ScratchFolder()
            replay.job = open_in_worker(replay.folder.path, partial(opener, results, *what))
        replay.key = key

    job = replay.job
    found: T | None = replay.found
    if job and not job.poll():
        draw_progress(job, "cancel-loss", waiting)
    elif job and job.result:
        found = job.result[0]
    elif job:
        explain_end(job)
        st.button(_("Retry"), on_click=close_replay)
    return found


def close_replay() -> None:
    """Forget what is open, and end its job if it has one."""
    replay = visitor.page_state(_Replay)
    if replay.job:
        replay.job.cancel()
    replay.key = replay.found = replay.job = replay.folder = None
    visitor.session().selections.pop("loss-step", None)
