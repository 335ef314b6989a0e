"""Choosing among scores: the best one, the frontier, and the thresholds worth trying."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..analysis.cost import DEFAULT_PRICES, Prices
from ..policies.rule import LARGEST_OPTION, Rule
from ..policies.spec import Policy
from .scores import Score, bill

ENOUGH_PERCENT = 99

_FACTORS = (0.25, 0.5, 1, 2, 4)


Reason = Literal[
    "cheapest_that_keeps",
    "keeps_most",
    "no_calls",
    "all_unsound",
    "nothing_to_keep",
    "nothing_fired",
    "nothing_kept",
    "only_idle_keeps",
]


@dataclass(frozen=True, slots=True)
class Verdict:
    reason: Reason
    best: Score | None = None
    """`None` where the scores are no evidence for any policy."""


def least_kept(needed: int) -> int:
    """How many needed values are enough: `ENOUGH_PERCENT` of them, rounded up."""
    return -(-needed * ENOUGH_PERCENT // 100)


def verdict(
    scores: Sequence[Score], prices: Prices = DEFAULT_PRICES, cached: bool = True
) -> Verdict:
    """The cheapest that keeps enough needed values and every watched fact, or else most."""
    first = scores[0]
    if not any(score.calls or score.failed for score in scores):
        return Verdict("no_calls")
    sound = [score for score in scores if score.is_sound]
    is_tested = any(score.changed for score in sound)
    if not is_tested and len(sound) < len(scores):
        return Verdict("all_unsound")
    if not (first.needed or first.watched):
        return Verdict("nothing_to_keep")
    if not is_tested:
        return Verdict("nothing_fired")
    enough = [s for s in sound if s.kept >= least_kept(s.needed) and s.watched_kept == s.watched]
    if not (most := max(map(retention, sound))):
        return Verdict("nothing_kept")
    candidates = enough or [score for score in sound if retention(score) == most]
    if not (tried := [score for score in candidates if not score.is_idle]):
        return Verdict("only_idle_keeps")
    best = min(tried, key=lambda s: (bill(s, prices, cached), -retention(s), s.cached_cost))
    return Verdict("cheapest_that_keeps" if enough else "keeps_most", best)


def frontier(
    scores: Sequence[Score], prices: Prices = DEFAULT_PRICES, cached: bool = True
) -> list[Score]:
    """The sound scores that no other beats on both the bill and `retention`, cheapest first."""
    sound = (score for score in scores if score.is_sound)
    ordered = sorted(sound, key=lambda s: (bill(s, prices, cached), -retention(s)))
    found: list[Score] = []
    for score in ordered:
        if not found or retention(score) > retention(found[-1]):
            found.append(score)
    return found


def retention(score: Score) -> float:
    """The share kept of needed values and watched facts together."""
    total = score.needed + score.watched
    return (score.kept + score.watched_kept) / total if total else 1.0


def sweep(policy: Policy) -> list[Policy]:
    """The policy at a quarter to four times the threshold of its first rule that has one."""
    for at, rule in enumerate(policy.rules):
        if isinstance(rule, Rule) and rule.sweep:
            option = next(option for option in rule.sweep if option in rule.options)
            own = rule.options[option]
            scaled = (min(max(1, round((own or 1) * f)), LARGEST_OPTION) for f in _FACTORS)
            rules = (rule.model_copy(update={option: value}) for value in sorted({own, *scaled}))
            return [Policy((*policy.rules[:at], new, *policy.rules[at + 1 :])) for new in rules]
    return [policy]
