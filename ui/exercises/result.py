"""What a check found, and the step that shows it."""

from collections.abc import Iterator

from threadglass.agent.classroom.exercises.catalog import Exercise
from threadglass.agent.classroom.exercises.checking import Verdict
from threadglass.agent.classroom.exercises.work import Work
from threadglass.agent.problems import Problem, Sentence
from threadglass.agent.sandbox.faults import CodeProblem

from .. import visitor
from ..language import _, worded
from ..markup import note, tag, text
from ..printed import printed_note, printed_notes
from ..steps import step_browser, telling_step
from ..visitor import Selection
from .checks import STEPS


def standing(exercise: Exercise, work: Work) -> str:
    """What is known without a check on this page."""
    if work.passed_code == work.code:
        return _headline(exercise, None)
    if work.passed_code is not None:
        return note("info", _("An earlier version passed. This one has not."))
    return ""


def result(exercise: Exercise, verdict: Verdict, is_current: bool) -> Iterator[str]:
    if not is_current:
        yield note("warning", _("You have changed the code since this check."))
    yield _headline(exercise, verdict.reason, is_current=is_current)
    if isinstance(verdict.reason, CodeProblem) and verdict.reason.printed:
        yield printed_note("print", verdict.reason.printed)
    if verdict.steps:
        yield from _steps(verdict)


def error_line(verdict: Verdict) -> int | None:
    line = verdict.reason.values.get("line") if isinstance(verdict.reason, Problem) else None
    return int(str(line)) if line else None


def _headline(exercise: Exercise, reason: Sentence | None, *, is_current: bool = True) -> str:
    title = "✕ " + _("Not yet") if reason else "✓ " + _("Passed")
    classes = "outcome " + ("error" if reason else "success") + " outdated" * (not is_current)
    said = text("", worded(reason) if reason else exercise.moral)
    return tag("div", classes, text("", title, "b"), said, role="status")


def _steps(verdict: Verdict) -> Iterator[str]:
    steps, selection = verdict.steps, visitor.selection(STEPS)
    first = telling_step(steps) if verdict.shown_by is None else verdict.shown_by
    if selection.step is None or not 0 <= selection.step < len(steps):
        selection = Selection(step=first, choice="sent" if verdict.is_in_request else None)
    step = steps[selection.step or 0]
    yield from step_browser(STEPS, steps, selection, list(verdict.facts))
    # The step that shows a fault is often not the hook's own, so it gets the whole turn's output.
    yield from printed_notes(verdict.turns[step.turn - 1], None if step is steps[first] else step)
