"""The Exercises page: an exercise's task, its editor, and the result of its check."""

from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import (
    Exercise,
    SavedWork,
    exercises,
    load_work,
    save_code,
)
from threadglass.agent.classroom.exercises.checking import CheckResult

from .. import visitor
from ..editor.stored_code import StoredCode
from ..editor.widget import code_editor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, note, tag, text
from ..messages import prose
from ..room import presence
from ..timers import every
from . import checks

_WAIT_SECONDS = 1.0


@dataclass
class _OpenExercise:
    name: str = ""


def exercises_page() -> None:
    catalog = exercises(visitor.session().language)
    exercise = catalog[_open_exercise(list(catalog))]

    # Most checks end within this wait, and so are painted once. The work is loaded after the
    # wait, so that it includes the check's pass.
    check = checks.latest_check(exercise.name)
    is_waiting = check is not None and not wait([check.future], _WAIT_SECONDS).done
    needs_rerun = is_waiting or checks.is_checking()
    works = {name: load_work(visitor.current().lessons, each) for name, each in catalog.items()}
    work = works[exercise.name]

    _menu(catalog, works, exercise.name)
    draw_notices("page")
    draw(text("", exercise.task, "p"), classes="lesson task")
    result = _result_or_notice(check) if check and not is_waiting else None
    is_current = check is not None and check.code == work.code
    left, right = st.container(key="exercise").columns(2)
    with left, st.container(gap="xsmall"):
        _editor(exercise, work, checks.error_line(result) if result and is_current else None)
    with right, st.container(gap="xsmall"):
        if result:
            panel = checks.result_panel(exercise, result, is_current=is_current)
            draw(panel, classes="column result")
        elif is_waiting:
            draw(text("outcome info", _("Checking…"), "div"), classes="result")
        else:
            draw(checks.saved_status(exercise, work), classes="result")
        draw(_details(_("Hint"), text("", exercise.hint, "p")), classes="help")
        draw(_sample(exercise, is_open=check is None), classes="help")
        presence.at_exercise(exercise.name, has_passed=work.passed_code is not None)
    if needs_rerun:
        every(_WAIT_SECONDS, _rerun_after_check)


def _rerun_after_check() -> None:
    # This draws nothing, so that a class which is waiting leaves the server free for its checks.
    if not checks.is_checking():
        st.rerun()


def _open_exercise(names: list[str]) -> str:
    """Return the exercise that the address names, or else the last one opened, or the first."""
    opened = visitor.page_state(_OpenExercise)
    linked = st.query_params.get("exercise", "")
    if linked in names:
        opened.name = linked
    else:
        opened.name = opened.name or names[0]
        _put_in_address(opened.name)
    return opened.name


def _put_in_address(name: str) -> None:
    """Name the exercise in the address, which opens it now and after a reload."""
    st.query_params["exercise"] = name


def _menu(catalog: dict[str, Exercise], works: dict[str, SavedWork], current: str) -> None:
    # These are buttons, since a widget with options loses a click when a pass changes a label.
    with st.container(key="exercise-menu", horizontal=True, gap="xsmall"):
        for number, (name, exercise) in enumerate(catalog.items(), 1):
            st.button(
                f"{number}\\. {exercise.title}",
                key=f"open-{name}",
                type="primary" if name == current else "secondary",
                icon=None if works[name].passed_code is None else ":material/check_circle:",
                on_click=guarded(partial(_put_in_address, name)),
            )


def _result_or_notice(check: checks.StartedCheck) -> CheckResult | None:
    """Return a finished check's result. If the check broke, as on a full disk, draw why instead."""
    if check.future.exception() is None:
        return check.future.result()
    guarded(check.future.result, "check")()
    draw_notices("check")
    return None


def _editor(exercise: Exercise, work: SavedWork, error_line: int | None) -> None:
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
    code_in_editor = code_editor(
        stored,
        work.code,
        on_run=partial(checks.start_check, exercise.name),
        run_label=_("Check"),
        error_line=error_line,
    )
    presence.hand_in_button(exercise.name, code_in_editor)

    def restore_button(label: str, code: str | None) -> None:
        if code is not None and code != work.code:
            restore = guarded(partial(stored.write, code, seen=[work.code]))
            st.button(label, type="tertiary", icon=":material/replay:", on_click=restore)

    with st.container(horizontal=True):
        restore_button(_("Back to the starter code"), exercise.starter)
        restore_button(_("Back to the code that passed"), work.passed_code)


def _sample(exercise: Exercise, *, is_open: bool) -> str:
    lines = [tag("li", "", prose(line, exercise.watch)) for line in exercise.lines]
    about = _(
        "Check runs your code in the agent, on conversations like this one. Their names, numbers"
        " and lengths change whenever your code does."
    )
    body = tag("ol", "", lines) + text("dim", about, "p")
    return _details(_("A sample conversation"), body, is_open=is_open)


def _details(title: str, body: str, *, is_open: bool = False) -> str:
    return tag("details", "", text("", title, "summary"), body, open="" if is_open else None)
