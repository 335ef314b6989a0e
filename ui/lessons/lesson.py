"""What a lesson is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agent.problems import Problem
from agent.workbench.outcome import Outcome
from agent.workbench.workbench import Workbench

from ..language import _, number, worded
from ..messages import about


@dataclass(frozen=True, slots=True)
class Reveal:
    """Worked out from the run, so a real model or a changed policy can change it."""

    right: int | None
    """The option that came true, if one did."""
    findings: list[str]
    chart: str = ""


@dataclass(frozen=True, slots=True)
class Lesson:
    scenario: str
    text: str
    question: str
    options: tuple[str, ...]
    reveal: Callable[..., Reveal]
    """Takes one `Outcome` for each of the scenario's users."""
    moral: str
    expected: int
    """The option that the moral explains."""
    fix: Mapping[str, object] = field(default_factory=dict)
    """The change to the last user that cures a mistake."""
    expected_mended: int | None = None
    intends: Callable[[Outcome, Problem], bool] | None = None
    """Whether a failed turn is the one that the lesson sets out to show."""
    holds_despite: tuple[str, ...] = ()
    """The kinds of `evidence.changes` that leave its question meaningful."""

    def is_mended(self, workbench: Workbench) -> bool:
        last = workbench.columns[-1]
        return bool(self.fix) and all(getattr(last, k) == value for k, value in self.fix.items())


YES, NO = 0, 1


def yes_or_no() -> tuple[str, str]:
    return _("Yes"), _("No")


def is_yes(outcome: bool) -> int:
    return YES if outcome else NO


def answer(who: Outcome, turn: int = -1) -> str:
    turn = min(turn, len(who.turns) - 1)
    if not who.replies[turn] and who.failure:
        return failure(who)
    return _(
        "“{question}” was answered: “{reply}”",
        question=who.turns[turn].text,
        reply=who.replies[turn][:200],
    )


def failure(who: Outcome) -> str:
    if not who.failure:
        return _("Every turn was answered.")
    return _("Turn {turn} failed. {cause}", turn=who.failure[0], cause=worded(who.failure[1]))


def stored_counts(who: Outcome) -> str:
    return _("Messages stored after each turn: {counts}.", counts=", ".join(map(str, who.stored)))


def total(who: Outcome) -> str:
    return about(who.turns[-1].estimated) + number(who.totals[-1])


def about_user(who: Outcome, sentence: str) -> str:
    return f"{who.name}, {who.thread}. {sentence}"
