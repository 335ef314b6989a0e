"""Starting a check of a student's code, and showing its result.

A check runs outside the script, so that a click, another page or a reload cannot lose a pass.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from threadglass.agent.classroom.exercises.catalog import Exercise, SavedWork, save_code
from threadglass.agent.classroom.exercises.checking import CheckResult, check
from threadglass.agent.hosting import rooms
from threadglass.agent.problems import Problem, Sentence
from threadglass.agent.sandbox.faults import CodeProblem

from .. import visitor
from ..language import _, worded
from ..markup import note, tag, text
from ..printed import printed_note, printed_notes
from ..room import presence
from ..steps import step_browser, telling_step
from ..visitor import Selection

# Checks keep the processor busy, so a class that presses Check at once is served in order.
_THREADS = ThreadPoolExecutor(2, "check")
_STEP_BROWSER = "check-steps"


@dataclass(frozen=True, slots=True)
class StartedCheck:
    exercise: str
    code: str
    future: Future[CheckResult]


@dataclass
class _LatestCheck:
    """A tab keeps only its latest check, since a result holds a whole conversation."""

    check: StartedCheck | None = None


def latest_check(exercise: str) -> StartedCheck | None:
    latest = visitor.page_state(_LatestCheck).check
    return latest if latest and latest.exercise == exercise else None


def is_checking() -> bool:
    """Return whether this tab's latest check, of any exercise, is still waiting or running."""
    latest = visitor.page_state(_LatestCheck).check
    return latest is not None and not latest.future.done()


def start_check(exercise: str, code: str) -> None:
    earlier = latest_check(exercise)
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
            save_code(workspace, exercise, "passed", code)
            if is_in_room:  # The page would report it too, but the student may have left the page.
                rooms.report_pass(visitor_id, exercise)
        return result

    visitor.session().selections.pop(_STEP_BROWSER, None)
    visitor.page_state(_LatestCheck).check = StartedCheck(exercise, code, _THREADS.submit(run))


def saved_status(exercise: Exercise, work: SavedWork) -> str:
    """Return the HTML that says whether the saved code has passed, for a page with no check."""
    if work.passed_code == work.code:
        return _headline(exercise, reason=None, is_current=True)
    if work.passed_code is not None:
        return note("info", _("An earlier version passed. This one has not."))
    return ""


def result_panel(exercise: Exercise, result: CheckResult, *, is_current: bool) -> list[str]:
    """Return the HTML of a result. `is_current` says that the code is unchanged since the check."""
    parts = []
    if not is_current:
        parts.append(note("warning", _("You have changed the code since this check.")))
    parts.append(_headline(exercise, result.reason, is_current=is_current))
    if isinstance(result.reason, CodeProblem) and result.reason.printed:
        parts.append(printed_note("print", result.reason.printed))
    if result.steps:
        parts += _steps(result)
    return parts


def error_line(result: CheckResult) -> int | None:
    """Return the line of the student's code that raised an error, if one did."""
    # A turn's error is read back from storage as a plain `Problem`, with the line among its values.
    if isinstance(result.reason, Problem) and (line := result.reason.values.get("line")):
        return int(str(line))
    return None


def _headline(exercise: Exercise, reason: Sentence | None, *, is_current: bool) -> str:
    if reason:
        classes, title, detail = "outcome error", "✕ " + _("Not yet"), worded(reason)
    else:
        classes, title, detail = "outcome success", "✓ " + _("Passed"), exercise.moral
    if not is_current:
        classes += " outdated"
    return tag("div", classes, text("", title, "b"), text("", detail), role="status")


def _steps(result: CheckResult) -> list[str]:
    """Return the step browser, which opens at the step that shows the result."""
    steps = result.steps
    first_shown = telling_step(steps) if result.shown_by is None else result.shown_by
    selection = visitor.selection(_STEP_BROWSER)
    index = selection.step
    if index is None or not 0 <= index < len(steps):
        index = first_shown
        selection = Selection(step=index, choice="sent" if result.is_in_request else None)
    step = steps[index]
    # The step that shows a fault is often not the hook's own, so it gets the whole turn's output.
    printed = printed_notes(result.turns[step.turn - 1], None if index == first_shown else step)
    return [*step_browser(_STEP_BROWSER, steps, selection, list(result.facts)), *printed]
