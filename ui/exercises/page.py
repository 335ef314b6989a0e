"""An exercise's task, its editor and its result."""

from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import Exercise, exercises
from threadglass.agent.classroom.exercises.checking import Verdict
from threadglass.agent.classroom.exercises.work import Work, load_work, save_code

from .. import visitor
from ..editor.stored_code import StoredCode
from ..editor.widget import code_editor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, note, tag, text
from ..messages import prose
from ..room import presence
from ..timers import every
from .checks import Check, is_checking, latest_check, start_check
from .result import error_line, result, standing

_WAIT_SECONDS = 1.0


@dataclass
class _Choice:
    name: str = ""


def exercises_page() -> None:
    offered = exercises(visitor.session().language)
    exercise = offered[_chosen(list(offered))]
    check = latest_check(exercise.name)
    # Most checks end in this time, and are painted once. It comes before their pass is read.
    is_done = check is not None and bool(wait([check.verdict], _WAIT_SECONDS).done)
    is_due = is_checking() or (check is not None and not is_done)
    works = {name: load_work(visitor.current().lessons, each) for name, each in offered.items()}
    work = works[exercise.name]
    _menu(offered, works, exercise.name)
    draw_notices("page")
    draw(text("", exercise.task, "p"), classes="lesson task")
    verdict = _verdict(check) if check and is_done else None
    is_current = check is not None and check.code == work.code
    writing, reading = st.container(key="exercise").columns(2)
    with writing, st.container(gap="xsmall"):
        _editor(exercise, work, error_line(verdict) if verdict and is_current else None)
    with reading, st.container(gap="xsmall"):
        if verdict:
            draw(result(exercise, verdict, is_current), classes="column result")
        elif check and not is_done:
            draw(text("outcome info", _("Checking…"), "div"), classes="result")
        else:
            draw(standing(exercise, work), classes="result")
        draw(_folded(_("Hint"), text("", exercise.hint, "p")), classes="help")
        draw(_sample(exercise, is_open=check is None), classes="help")
        presence.at_exercise(exercise.name, work.passed_code is not None)
    if is_due:
        every(_WAIT_SECONDS, _await_check)


def _await_check() -> None:
    """It draws nothing, so that a class which waits leaves the server to its checks."""
    if not is_checking():
        st.rerun()


def _chosen(names: list[str]) -> str:
    choice, asked = visitor.page_state(_Choice), st.query_params.get("exercise")
    choice.name = asked if asked in names else choice.name or names[0]
    if asked != choice.name:
        st.query_params["exercise"] = choice.name  # So that a reload comes back to it.
    return choice.name


def _menu(offered: dict[str, Exercise], works: dict[str, Work], current: str) -> None:
    """Buttons, since a widget with options would lose a click when a pass changes a label."""
    with st.container(key="exercise-menu", horizontal=True, gap="xsmall"):
        for number, (name, exercise) in enumerate(offered.items(), 1):
            st.button(
                f"{number}\\. {exercise.title}",
                key=f"open-{name}",
                type="primary" if name == current else "secondary",
                icon=None if works[name].passed_code is None else ":material/check_circle:",
                on_click=guarded(partial(_open, name)),
            )


def _open(name: str) -> None:
    st.query_params["exercise"] = name


def _verdict(check: Check) -> Verdict | None:
    """A check that broke, as on a full disk, is no verdict on the code."""
    if check.verdict.exception() is None:
        return check.verdict.result()
    guarded(check.verdict.result, "check")()
    draw_notices("check")
    return None


def _editor(exercise: Exercise, work: Work, line: int | None) -> None:
    if not settings.may_run_code():
        draw(note("info", _("Code is turned off on this server, so nothing can be checked here.")))
        st.code(work.code, line_numbers=True)
        return

    stored = StoredCode(
        f"exercise-{exercise.name}",
        lambda: visitor.current().lessons,
        load=lambda workspace: load_work(workspace, exercise).code,
        save=lambda workspace, code: save_code(workspace, exercise.name, "written", code),
    )
    held = code_editor(
        stored,
        work.code,
        on_run=partial(start_check, exercise.name),
        run_label=_("Check"),
        error_line=line,
    )
    presence.hand_in(exercise.name, held)
    earlier = {
        _("Back to the starter code"): exercise.starter,
        _("Back to the code that passed"): work.passed_code,
    }
    with st.container(horizontal=True):
        for label, code in earlier.items():
            if code not in (None, work.code):
                restore = guarded(partial(stored.write, code or "", seen=[work.code]))
                st.button(label, type="tertiary", icon=":material/replay:", on_click=restore)


def _sample(exercise: Exercise, *, is_open: bool) -> str:
    lines = (tag("li", "", prose(line, exercise.watch)) for line in exercise.lines)
    about = _(
        "Check runs your code in the agent, on conversations like this one. Their names, numbers"
        " and lengths change whenever your code does."
    )
    body = tag("ol", "", lines) + text("dim", about, "p")
    return _folded(_("A sample conversation"), body, is_open=is_open)


def _folded(title: str, body: str, *, is_open: bool = False) -> str:
    return tag("details", "", text("", title, "summary"), body, open="" if is_open else None)
