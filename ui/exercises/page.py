"""The Exercises page: an exercise's task, its editor, and the result of its check.

A check runs outside the script, so that a click, another page or a reload cannot lose a pass.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import count

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import (
    Exercise,
    SavedWork,
    exercises,
    load_work,
    save_code,
    save_pass,
    withdraw_pass,
)
from threadglass.agent.classroom.exercises.checking import CheckResult, check
from threadglass.agent.hosting import rooms
from threadglass.agent.problems import Problem

from .. import visitor
from ..drawing import draw, draw_notices
from ..editor.widget import StoredCode, code_editor
from ..guard import guarded
from ..language import _
from ..markup import note, tag, text
from ..messages import prose
from ..room import presence
from ..timers import every
from .result import STEP_BROWSER, address, headline, result_panel

_WAIT_SECONDS = 1.0
_TICK_SECONDS = 2.0
# Checks keep the processor busy, so a class that presses Check at once is served in order.
_THREADS = ThreadPoolExecutor(2, "check")


@dataclass(frozen=True, slots=True)
class _StartedCheck:
    exercise: str
    code: str
    future: Future[CheckResult]


@dataclass
class _ExercisesTab:
    opened: str = ""
    latest: _StartedCheck | None = None
    """A tab keeps only its latest check, since a result holds a whole conversation."""
    checks_started: int = 0

    def check_of(self, exercise: str) -> _StartedCheck | None:
        return self.latest if self.latest and self.latest.exercise == exercise else None

    @property
    def is_checking(self) -> bool:
        return self.latest is not None and not self.latest.future.done()


def exercises_page() -> None:
    catalog, tab = exercises(visitor.session().language), visitor.page_state(_ExercisesTab)
    # The address names the open exercise, so that a reload keeps it.
    if st.query_params.get("exercise") not in catalog:
        st.query_params["exercise"] = tab.opened or next(iter(catalog))
    tab.opened = st.query_params["exercise"]
    exercise = catalog[tab.opened]

    # Most checks end within this wait, and so are painted once. The work is loaded after the
    # wait, so that it includes the check's pass.
    started = tab.check_of(exercise.name)
    is_waiting = started is not None and not wait([started.future], _WAIT_SECONDS).done
    needs_rerun = is_waiting or tab.is_checking
    works = {name: load_work(visitor.current().lessons, each) for name, each in catalog.items()}
    work = works[exercise.name]

    _menu(catalog, works, exercise.name)
    draw_notices("page")
    draw(_task(exercise), classes="lesson task")
    result = _result_or_notice(started.future) if started and not is_waiting else None
    is_current = started is not None and started.code == work.code
    left, right = st.container(key="exercise").columns(2)
    with left, st.container(gap="xsmall"):
        _editor(exercise, work, _error_line(result) if result and is_current else None)
    with right, st.container(gap="xsmall"):
        if result:
            draw(result_panel(exercise, result, is_current=is_current), classes="column result")
        elif is_waiting:
            draw(text("outcome info", _("Checking…"), "div"), classes="result")
        else:
            draw(_saved_status(exercise, work), classes="result")
        draw(_details(_("Hint"), text("", exercise.hint, "p")), classes="help")
        draw(_sample(exercise, is_open=started is None), classes="help")
        presence.at_exercise(exercise.name, has_passed=work.passed_code is not None)
        if started:
            _bring_into_view(f"{tab.checks_started} {is_waiting}")
    if needs_rerun:
        every(_TICK_SECONDS, _rerun_after_check, tab, count())


def _rerun_after_check(tab: _ExercisesTab, ticks: Iterator[int]) -> None:
    # This draws nothing, so that a class which is waiting leaves the server free for its checks.
    # Waiting costs less than another tick. The first tick is part of the page's run, which waited.
    if tab.latest and next(ticks) > 0:
        wait([tab.latest.future], _WAIT_SECONDS)
    if not tab.is_checking:
        st.rerun()


def _start_check(exercise: str, code: str) -> None:
    tab = visitor.page_state(_ExercisesTab)
    earlier = tab.check_of(exercise)
    if earlier and not earlier.future.done():
        if earlier.code == code:
            return
        earlier.future.cancel()

    # The check's thread cannot reach the session, so these are read now.
    language = visitor.session().language
    workspace = visitor.current().lessons
    visitor_id = presence.visitor_id()
    is_in_room = presence.known_membership() is not None

    def run() -> CheckResult:
        result = check(exercise, code, language)
        if result.reason is None:
            save_pass(workspace, exercise, code, result.tokens)
            if is_in_room:  # The page would report it too, but the student may have left the page.
                rooms.report_pass(visitor_id, exercise)
        elif result.breaks_rule:
            withdraw_pass(workspace, exercise, code)
        return result

    visitor.session().selections.pop(STEP_BROWSER, None)
    tab.checks_started += 1
    tab.latest = _StartedCheck(exercise, code, _THREADS.submit(run))


def _menu(catalog: Mapping[str, Exercise], works: dict[str, SavedWork], current: str) -> None:
    # These are buttons, since a widget with options loses a click when a pass changes a label.
    with st.container(key="exercise-menu", horizontal=True, gap="xsmall"):
        for number, (name, exercise) in enumerate(catalog.items(), 1):
            st.button(
                f"{number}\\. {exercise.title}",
                key=f"open-{name}",
                type="primary" if name == current else "secondary",
                icon=None if works[name].passed_code is None else ":material/check_circle:",
                on_click=guarded(partial(st.query_params.update, exercise=name)),
            )


def _result_or_notice(future: Future[CheckResult]) -> CheckResult | None:
    """Return a finished check's result. If the check broke, as on a full disk, draw why instead."""
    if future.exception() is None:
        return future.result()
    guarded(future.result, "check")()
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
        save=lambda workspace, code: save_code(workspace, exercise.name, code),
    )
    code_in_editor = code_editor(
        stored,
        work.code,
        on_run=partial(_start_check, exercise.name),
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


def _task(exercise: Exercise) -> str:
    for_all = _("Every turn must end with the model's answer to a request that a provider accepts.")
    return tag("p", "", text("", exercise.task), " ", text("dim", for_all))


def _sample(exercise: Exercise, *, is_open: bool) -> str:
    parts = []
    for conversation in exercise.sample:
        if exercise.spans_threads:
            parts.append(address(conversation))
        lines = [tag("li", "", prose(line, exercise.watch)) for line in conversation.lines]
        parts.append(tag("ol", "", lines))
    about = _(
        "Check runs your code in the agent, on other conversations, with every case of the task."
        " Only their names and numbers change."
    )
    if exercise.quotes_words:
        languages = _("The words of either the English task or the Russian one will do.")
    else:
        languages = _("It plays them in English and in Russian.")
    parts.append(text("dim", f"{about} {languages}", "p"))
    return _details(_("A sample conversation"), "".join(parts), is_open=is_open)


def _details(title: str, body: str, *, is_open: bool = False) -> str:
    return tag("details", "", text("", title, "summary"), body, open="" if is_open else None)


def _saved_status(exercise: Exercise, work: SavedWork) -> str:
    if work.passed_code == work.code:
        return headline(exercise, CheckResult(None, tokens=work.tokens), is_current=True)
    if work.passed_code is not None:
        return note("info", _("An earlier version passed. This one has not."))
    return ""


def _error_line(result: CheckResult) -> int | None:
    if isinstance(result.reason, Problem) and (line := result.reason.values.get("line")):
        return int(str(line))
    return None


def _bring_into_view(occasion: str) -> None:
    """Scroll to the outcome. The browser runs the script again only when `occasion` changes."""
    scroll = 'document.querySelector(".outcome")?.scrollIntoView({block: "nearest"})'
    with st.container(key="to-outcome"):
        script = f"<script>setTimeout(() => {scroll}) // {occasion}</script>"
        st.html(script, unsafe_allow_javascript=True)
