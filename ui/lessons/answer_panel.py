"""The panel that answers a lesson's question, or says why this run cannot answer it.

A student can change a lesson's columns and type in them, and a real model can fail. So the run is
first compared with the lesson as it was written.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from threadglass.agent.policies.spec import parse_policy, upgraded
from threadglass.agent.workspace.columns.progress import Outcome, outcomes
from threadglass.agent.workspace.columns.workbench import Column, Workbench

from ..drawing import draw
from ..language import _, worded
from ..markup import tag, text
from ..threads.controls import LESSONS
from .answers import ANSWERS, about_user
from .lesson import Lesson

Departure = Literal["users", "thread", "user_id", "memory", "policy", "lines", "window", "model"]
"""A way in which a run can differ from its lesson."""


def draw_answer(lesson: Lesson, workbench: Workbench, guess: str | None) -> bool:
    """Draw the panel of a finished run. Return False if the run cannot answer the question."""
    is_mended = lesson.is_mended(workbench)
    has_code = any(column.has_code for column in workbench.columns)
    as_written = lesson.workbench(workbench.language, mended=is_mended, with_code=has_code)
    users = outcomes(LESSONS.workspace, workbench) or []
    departures = _departures(workbench, as_written, users)

    if obstacles := _obstacles(lesson, departures, users):
        _draw_panel(text("no-verdict", _("No verdict for this run"), "div"), facts=obstacles)
        return False

    answer = ANSWERS[lesson.scenario](*users)
    is_expected = answer.option == (lesson.expected_mended if is_mended else lesson.expected)
    facts = [*answer.facts, *departures.values()]
    if not is_expected and not departures:
        facts.append(_("This is not the result that the lesson was written for."))
    # The moral explains the lesson's own result under its own policy, and may be untrue otherwise.
    has_moral = is_expected and "policy" not in departures
    moral = text("moral", lesson.moral, "p") if has_moral else ""
    # The guess was about the run with the mistake.
    headline = _headline(lesson, answer.option, None if is_mended else guess)
    _draw_panel(headline, moral, answer.chart, facts=facts)
    return True


def _obstacles(lesson: Lesson, departures: dict[Departure, str], users: list[Outcome]) -> list[str]:
    """Return a sentence for each reason why the run cannot answer the question."""
    obstacles = [said for kind, said in departures.items() if kind not in lesson.holds_despite]
    for user in users:
        if failure := _unintended_failure(lesson, user):
            obstacles.append(about_user(user, failure))
    if not users and not obstacles:
        obstacles.append(_("The threads do not hold all of the lesson's lines."))
    return obstacles


def _unintended_failure(lesson: Lesson, user: Outcome) -> str | None:
    """Describe the user's first unanswered turn, unless the lesson is about that failure."""
    for turn, problem in user.unanswered:
        if problem is None:
            return _("Turn {turn} is unfinished.", turn=turn)
        is_intended = lesson.intended_failure and lesson.intended_failure in str(problem)
        if not is_intended or (lesson.breaks_history and not user.violations):
            return _("Turn {turn} failed. {cause}", turn=turn, cause=worded(problem))
    return None


def _departures(
    workbench: Workbench, as_written: Workbench, users: list[Outcome]
) -> dict[Departure, str]:
    """Return a sentence for each way in which the run differs from the lesson.

    `users` has an outcome for each of the lesson's columns, or is empty if lines are missing.
    """
    columns = []
    for original in as_written.columns:
        column = next((each for each in workbench.columns if each.origin == original.origin), None)
        if column is None:
            return {"users": _("{name} has been deleted.", name=original.name)}
        columns.append(column)

    found: dict[Departure, str] = {}
    if _groups(columns, "thread") != _groups(as_written.columns, "thread"):
        found["thread"] = _("A changed thread_id has joined or parted the lesson's threads.")
    # Only the lessons on the Store give their users an id.
    has_ids = any(column.user_id for column in as_written.columns)
    if has_ids and _groups(columns, "effective_user_id") != _groups(as_written.columns, "user_id"):
        found["user_id"] = _("A changed user_id has joined or parted the lesson's users.")
    changed: dict[str, list[str]] = defaultdict(list)
    for index, column in enumerate(columns):
        user = users[index] if users else None
        for change in _column_changes(column, as_written.columns[index], user):
            changed[change].append(column.thread)
    found |= _changed_threads(changed)
    if workbench.context_window != as_written.context_window:
        found["window"] = _("The context window was changed.")
    if len({call.model for user in users for call in user.calls}) > 1:
        found["model"] = _("The model was changed on the way.")
    return found


def _changed_threads(changed: dict[str, list[str]]) -> dict[Departure, str]:
    """Word each kind of change once, with all the threads that have it."""
    names = {change: ", ".join(dict.fromkeys(threads)) for change, threads in changed.items()}
    found: dict[Departure, str] = {}
    if threads := names.get("memory"):
        found["memory"] = _("The memory of {thread} was changed.", thread=threads)
    if threads := names.get("policy"):
        found["policy"] = _("The policy of {thread} was changed.", thread=threads)
    if threads := names.get("code"):
        said = _("The code or the system prompt of {thread} was changed.", thread=threads)
        found["policy"] = f"{found.get('policy', '')} {said}".lstrip()
    if threads := names.get("lines"):
        found["lines"] = _("Lines of your own came among the lesson's in {thread}.", thread=threads)
    return found


def _groups(columns: Sequence[Column], setting: str) -> list[int]:
    """Return which columns agree in a setting: for each, the index of the first like it."""
    values = [getattr(column, setting) for column in columns]
    return [values.index(value) for value in values]


def _column_changes(column: Column, original: Column, user: Outcome | None) -> Iterator[str]:
    if column.memory != original.memory:
        yield "memory"

    # A policy that was changed and changed back is still on the turns that ran under it.
    turns = user.turns if user else []
    specs = {column.policy, *(turn.policy for turn in turns)}
    policies = {str(parse_policy(upgraded(spec), allow_files=True)) for spec in specs}
    if policies != {str(parse_policy(original.policy))} or column.mistake != original.mistake:
        yield "policy"
    elif any(turn.revision != original.revision for turn in turns):
        # Only what ran counts here, and not an edit that has yet to be run.
        yield "code"

    if user and user.was_interrupted:
        yield "lines"


def _headline(lesson: Lesson, option: str | None, guess: str | None) -> str:
    if option is None or option not in lesson.options:
        return text("no-verdict", _("This run bears out none of the options"), "div")
    headline = lesson.options[option]
    if guess == option:
        headline += " — " + _("you guessed it")
    elif guess is not None:
        headline += " — " + _("your guess was “{guess}”", guess=lesson.options[guess])
    return text("verdict", headline, "div")


def _draw_panel(*content: str, facts: list[str]) -> None:
    bullets = tag("ul", "", (text("", fact, "li") for fact in facts))
    # On a phone the columns push the panel off the screen, and this button leads back to it.
    shortcut = tag("button", "to-reveal", text("", "↑ " + _("Answer")), data_show=".reveal")
    draw(*content, bullets, shortcut, classes="reveal")
