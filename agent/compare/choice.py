"""Choosing among scores: the best one, the frontier, and the thresholds worth trying."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..analysis.cost import DEFAULT_PRICES, Prices
from ..policies.rule import LARGEST_OPTION, Rule
from ..policies.spec import Policy
from .scores import Score, bill

ENOUGH_PERCENT = 99
# Some questions share no word with their answer, and only the whole history has those.
ENOUGH_PROBES_PERCENT = 90

_FACTORS = (0.25, 0.5, 1, 2, 4)


Reason = Literal[
    "cheapest_that_keeps",
    "keeps_most",
    "no_calls",
    "all_unsound",
    "none_fits",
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


def least_probes(score: Score) -> int:
    """How many probes are enough: those given away, and most of the usable ones."""
    return score.probes_given_away + math.ceil(score.usable_probes * ENOUGH_PROBES_PERCENT / 100)


def keeps_enough(score: Score) -> bool:
    has_probes = score.probes_kept >= least_probes(score)
    return (
        has_probes
        and score.kept >= least_kept(score.needed)
        and score.watched_kept == score.watched
    )


def fits(score: Score, budget: int | None) -> bool:
    return budget is None or score.largest_call <= budget


def verdict(
    scores: Sequence[Score], prices: Prices = DEFAULT_PRICES, budget: int | None = None
) -> Verdict:
    """Of those within `budget`, the cheapest that keeps enough, or else the one that keeps most."""
    first = scores[0]
    if not any(score.calls or score.failed for score in scores):
        return Verdict("no_calls")
    sound = [score for score in scores if score.is_sound]
    is_tested = any(score.changed for score in sound)
    if not is_tested and len(sound) < len(scores):
        return Verdict("all_unsound")
    if not first.has_checks:
        return Verdict("nothing_to_keep")
    if not is_tested:
        return Verdict("nothing_fired")
    if not (fitting := [score for score in sound if fits(score, budget)]):
        return Verdict("none_fits")
    if not (most := max(map(retention, fitting))):
        return Verdict("nothing_kept")
    enough = list(filter(keeps_enough, fitting))
    candidates = enough or [score for score in fitting if retention(score) == most]
    if not (tried := [score for score in candidates if not score.is_idle]):
        return Verdict("only_idle_keeps")
    best = min(tried, key=lambda s: (bill(s, prices), -retention(s), s.history_tokens))
    return Verdict("cheapest_that_keeps" if enough else "keeps_most", best)


def frontier(
    scores: Sequence[Score], prices: Prices = DEFAULT_PRICES, budget: int | None = None
) -> list[Score]:
    """The sound scores that fit, and that no other beats on both the bill and `retention`."""
    sound = (score for score in scores if score.is_sound and fits(score, budget))
    found: list[Score] = []
    for score in sorted(sound, key=lambda s: (bill(s, prices), -retention(s))):
        if not found or retention(score) > retention(found[-1]):
            found.append(score)
    return found


def retention(score: Score) -> float:
    """The share kept of needed values, watched facts and probes together."""
    total = score.needed + score.watched + score.losable_probes
    return (score.kept + score.watched_kept + score.losable_kept) / total if total else 1.0


def sweep(policy: Policy) -> list[Policy]:
    """The policy at a quarter to four times the threshold of its first rule that has one."""
    for at, rule in enumerate(policy.rules):
        if isinstance(rule, Rule) and (option := rule.threshold):
            own = rule.options[option]
            scaled = (min(max(1, round((own or 1) * f)), LARGEST_OPTION) for f in _FACTORS)
            rules = (rule.model_copy(update={option: value}) for value in sorted({own, *scaled}))
            return [Policy((*policy.rules[:at], new, *policy.rules[at + 1 :])) for new in rules]
    return [policy]
