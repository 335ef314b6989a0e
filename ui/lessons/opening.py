"""Which lesson is open, and at which position."""

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.workspace.columns import playback
from threadglass.agent.workspace.columns.lesson_hook import lay_out_lesson
from threadglass.agent.workspace.columns.links import own_texts
from threadglass.agent.workspace.columns.workbench import Workbench

from .. import visitor
from ..guard import guarded
from ..language import _
from ..threads.controls import LESSONS, tell_kept
from ..threads.sharing import current_workbench
from .lesson import Lesson, lessons


def current_lesson() -> tuple[Lesson, Workbench]:
    path = lessons()
    # Popped, since a reload must not start the lesson over.
    asked, step = st.query_params.pop("lesson", None), st.query_params.pop("step", "")
    first = asked if asked in path else next(iter(path))
    workbench = current_workbench(LESSONS, first)
    if workbench.source not in path or (asked in path and asked != workbench.source):
        open_lesson(first)
    elif _needs_stand_in(path[workbench.source], workbench):
        open_lesson(workbench.source)
        if any("code" in own_texts(workbench, column) for column in workbench.columns):
            visitor.tell("warning", _("Running your own code is turned off on this server."))
        _move_to(workbench.position)
    if asked in path and step.isdecimal() and len(step) < 10:
        guarded(_move_to)(int(step))
    workbench = LESSONS.workbench() or workbench
    return path[workbench.source or first], workbench


def open_lesson(scenario: str) -> None:
    language = visitor.session().language
    new = lessons()[scenario].workbench(language, with_code=settings.may_run_code())
    tell_kept(lay_out_lesson(LESSONS.workspace, new))


def _needs_stand_in(lesson: Lesson, workbench: Workbench) -> bool:
    has_code = any(column.has_code for column in workbench.columns if column.origin is not None)
    return bool(lesson.without_code) and not settings.may_run_code() and has_code


def _move_to(position: int) -> None:
    """The columns keep their settings and code, and typed lines stay in some thread."""
    workspace, model = LESSONS.workspace, visitor.session().model
    workspace.pause()
    workbench = LESSONS.workbench()
    assert workbench is not None
    position, played = min(position, len(workbench.rounds)), workbench.position
    if position < played:
        LESSONS.reset()
        played = 0
    LESSONS.follow()
    if model.is_offline:
        playback.play_to(workspace, position - played, model)
    elif position > played:
        playback.play(workspace, model, position)
