"""Counts of students, as bars."""

from collections.abc import Iterable

from threadglass.agent.hosting.rooms import Overview

from ..language import _
from ..lessons.lesson import Lesson
from ..markup import tag, text


def bars(counts: Iterable[tuple[str, int]], whole: int) -> str:
    rows = (
        tag(
            "div",
            "count",
            text("", label),
            text("", f"×{count}", "b"),
            style=f"--share: {count / max(whole, 1):.0%}",
        )
        for label, count in counts
    )
    return tag("div", "counts", rows)


def tally(overview: Overview, lesson: Lesson) -> str:
    votes = [
        (label, overview.guesses[lesson.scenario][key]) for key, label in lesson.options.items()
    ]
    guessed = sum(count for _label, count in votes)
    caption = _("Guessed before their reveal: {n} of {all}", n=guessed, all=len(overview.names))
    return tag("div", "tally", text("dim", caption, "div"), bars(votes, guessed))
