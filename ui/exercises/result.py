"""A check's result as HTML: the verdict, the tokens, and the steps that show them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from threadglass.agent.analysis.timeline import telling_step
from threadglass.agent.classroom.exercises.catalog import Conversation, Exercise, Tokens
from threadglass.agent.classroom.exercises.checking import CheckResult
from threadglass.agent.classroom.exercises.playing import PlayedCase
from threadglass.agent.sandbox.faults import CodeProblem

from .. import visitor
from ..language import _, worded
from ..markup import escape, link, note, printed_note, tag, text
from ..messages import prose, token_count
from ..steps import step_browser, value_text
from ..visitor import Selection

STEP_BROWSER = "check-steps"


def result_panel(exercise: Exercise, result: CheckResult, *, is_current: bool) -> Iterator[str]:
    if not is_current:
        yield note("warning", _("You have changed the code since this check."))
    yield headline(exercise, result, is_current=is_current)
    if result.played:
        yield from _steps(exercise, result)
    elif isinstance(result.reason, CodeProblem) and result.reason.printed:
        yield printed_note("print", result.reason.printed)


def headline(exercise: Exercise, result: CheckResult, *, is_current: bool) -> str:
    if result.reason:
        classes, title, detail = "outcome error", "✕ " + _("Not yet"), worded(result.reason)
    else:
        classes, title, detail = "outcome success", "✓ " + _("Passed"), exercise.moral
    if not is_current:
        classes += " outdated"
    tokens = text("tokens", _tokens(exercise, result.tokens), "div") if result.tokens else ""
    return tag("div", classes, text("", title, "b"), text("", detail), tokens, role="status")


def address(conversation: Conversation) -> str:
    return text(
        "field-name", f"thread_id {conversation.thread} · user_id {conversation.user}", "div"
    )


def _tokens(exercise: Exercise, tokens: Tokens) -> str:
    figures = _(
        "Your code sent {sent}. The best known solution sends {best}.",
        sent=token_count(tokens.sent, tokens.is_estimated),
        best=token_count(tokens.best, tokens.is_estimated),
    )
    if tokens.sent > tokens.best:
        remark = _("Can you send fewer?")
    elif tokens.sent < tokens.best:
        remark = _("You have beaten it.")
    elif exercise.fixes_request:
        remark = _("It is a tie, since this task fixes what is sent.")
    else:
        remark = _("It is a tie.")
    return f"{figures} {remark}"


def _steps(exercise: Exercise, result: CheckResult) -> Iterator[str]:
    """Yield the step browser, which opens at the step that shows the result."""
    threads = result.played if exercise.spans_threads else result.played[-1:]
    # The steps of all threads are numbered in one row, so that a step's index names its thread.
    *starts, end = accumulate((len(played.steps) for played in threads), initial=0)
    shown_by = _opening_step(threads[-1]) if result.shown_by is None else result.shown_by
    first_shown = starts[-1] + shown_by
    selection = visitor.selection(STEP_BROWSER)
    index = selection.step
    if index is None or not 0 <= index < end:
        index = first_shown
        selection = Selection(step=index, choice="sent" if result.is_in_request else None)
    opened = max(at for at, start in enumerate(starts) if start <= index)
    played, start = threads[opened], starts[opened]
    facts = [fact for each in threads for fact in each.case.facts]

    if exercise.spans_threads:
        openings = [at + _opening_step(each) for at, each in zip(starts, threads, strict=True)]
        yield _thread_chips(threads, [*openings[:-1], first_shown], opened)
        yield address(played.case)
        yield _store_change(threads[:opened], played, facts)
    yield from step_browser(STEP_BROWSER, played.steps, selection, facts, first=start)
    # The step that shows a fault is often not the hook's own, so it gets the whole turn's output.
    turn = played.steps[index - start].turn
    for printed in played.printed:
        step = min(printed.step, len(played.steps) - 1)
        if start + step == index or (index == first_shown and played.steps[step].turn == turn):
            yield printed_note(printed.hook, printed.text)


def _opening_step(played: PlayedCase) -> int:
    writing = [at for at, step in enumerate(played.steps) if step.store_writes]
    return writing[-1] if writing else telling_step(played.steps)


def _thread_chips(threads: Sequence[PlayedCase], openings: Sequence[int], opened: int) -> str:
    chips = []
    for at, played in enumerate(threads):
        selection, label = Selection(step=openings[at]), escape(played.case.thread)
        is_open = str(at == opened).lower()
        chips.append(link(STEP_BROWSER, selection, "chip", label, aria_pressed=is_open))
    return tag("div", "strip threads", text("arrow", "›").join(chips))


def _store_change(earlier: Sequence[PlayedCase], played: PlayedCase, facts: Sequence[str]) -> str:
    """Return the whole Store before a thread and after it, side by side."""
    sides = []
    for title, threads in (
        (_("Store before this thread"), earlier),
        (_("Store after it"), [*earlier, played]),
    ):
        cells = []
        for (namespace, key), value in _store_items(threads).items():
            place = text("who", f"{namespace}/{key}")
            cells.append(tag("div", "cell data", place, prose(value_text(value), facts)))
        items = cells or [text("empty", _("Empty."), "div")]
        sides.append(
            tag("div", "", text("", f"{title} · {len(cells)}", "b"), tag("div", "items", items))
        )
    return tag("div", "pair store-change", sides)


def _store_items(threads: Sequence[PlayedCase]) -> dict[tuple[str, str], Any]:
    items = {}
    for played in threads:
        for step in played.steps:
            for write in step.store_writes:
                items[write.namespace, write.key] = write.after
    return {place: value for place, value in items.items() if value is not None}
