"""Choosing among scores: the best policy, when another would pay, and thresholds worth trying."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from ..analysis.cost import DEFAULT_PRICES, Prices, Reuse, Usage
from ..policies.rule import LARGEST_OPTION, Rule
from ..policies.spec import Policy
from ..problems import Sentence
from .scores import CallTokens, Score, bill

ENOUGH_PERCENT = 99
# Some questions share no word with their answer, so only the whole history keeps all probes.
ENOUGH_PROBES_PERCENT = 90

_SWEEP_FACTORS = (0.25, 0.5, 1, 2, 4)
# An estimate of the break-even looks no further than these.
_FURTHEST_TOKENS = 1_000_000
_FURTHEST_CALLS = 50_000
# Until a history is this many times a policy's largest call, the policy's calls are still growing.
_SETTLED = 2.5

Reason = Literal[
    "cheapest_that_keeps",
    "dearer_than_none",
    "keeps_most",
    "no_calls",
    "all_unsound",
    "none_fits",
    "nothing_to_keep",
    "nothing_fired",
    "nothing_kept",
    "only_idle_keeps",
    "nothing_tested",
]


class Recommendation(NamedTuple):
    reason: Reason
    best: Score | None = None
    """The best of the compared policies. It is `None` where the scores are no evidence for any."""

    @property
    def is_enough(self) -> bool:
        """Whether `best` keeps enough. If it does not, it is only the closest."""
        return self.reason in ("cheapest_that_keeps", "dearer_than_none")

    @property
    def winner(self) -> Score | None:
        """The score to call the best choice. That may be `none`'s, though it was not compared."""
        if self.best and self.reason == "dearer_than_none":
            return self.best.baseline
        return self.best if self.is_enough else None


class BreakEven(NamedTuple):
    tokens: int
    """The length of history from which the policy has cost less than `none`."""
    score: Score
    is_measured: bool
    """It is false for an estimate that lies past the conversation's end."""


def least_kept(needed: int) -> int:
    """Return how many of the needed values are enough."""
    return math.ceil(needed * ENOUGH_PERCENT / 100)


def least_earlier(score: Score) -> int:
    """Return how many of the values from earlier turns are enough.

    The share applies to the calls that the policy changed. Otherwise many short conversations, in
    which it never acts, would make up for all that it loses in a long one.
    """
    return score.uncut_values + least_kept(score.needed_earlier - score.uncut_values)


def least_probes(score: Score) -> int:
    """Return how many probes are enough: most of the usable ones whose call the policy changed."""
    tested = score.usable_probes - score.uncut_probes
    certain = score.probes_given_away + score.uncut_probes
    return certain + math.ceil(tested * ENOUGH_PROBES_PERCENT / 100)


def keeps_enough(score: Score) -> bool:
    return not any(shortfalls(score))


def shortfalls(score: Score) -> Iterator[Sentence]:
    """Yield a sentence for each kind of check of which the policy keeps too little."""
    if score.kept_earlier < least_earlier(score):
        yield Sentence(
            "Needed values from earlier turns: it keeps {kept}, and must keep {least}, which is 99%"
            " at the calls that it changed.",
            kept=score.kept_earlier,
            least=least_earlier(score),
        )
    elif score.kept < least_kept(score.needed):
        yield Sentence(
            "Needed values: it keeps {kept}, and must keep {least}.",
            kept=score.kept,
            least=least_kept(score.needed),
        )
    if score.watched_kept < score.watched:
        yield Sentence(
            "Watched facts: it keeps {kept}, and must keep {least}.",
            kept=score.watched_kept,
            least=score.watched,
        )
    if score.probes_kept < least_probes(score):
        yield Sentence(
            "Probes: it keeps {kept}, and must keep {least}.",
            kept=score.probes_kept,
            least=least_probes(score),
        )


def fits(score: Score, budget: int | None) -> bool:
    return budget is None or score.largest_prompt <= budget


def recommend(
    scores: Sequence[Score], prices: Prices = DEFAULT_PRICES, budget: int | None = None
) -> Recommendation:
    """Within `budget`, pick the cheapest policy that keeps enough, or the one that keeps most."""
    if not any(score.calls or score.failed for score in scores):
        return Recommendation("no_calls")
    sound = [score for score in scores if score.is_sound]
    has_fired = any(score.changed or score.is_tested for score in sound)
    if not has_fired and len(sound) < len(scores):
        return Recommendation("all_unsound")
    fitting = [score for score in sound if fits(score, budget)]
    if not fitting:
        return Recommendation("none_fits")
    if not scores[0].has_checks:
        return Recommendation("nothing_to_keep")
    if not has_fired:
        return Recommendation("nothing_fired")
    if not any(score.is_tested for score in sound):
        return Recommendation("nothing_tested")
    most = max(score.retention for score in fitting)
    if not most:
        return Recommendation("nothing_kept")
    enough = [score for score in fitting if keeps_enough(score)]
    candidates = enough or [score for score in fitting if score.retention == most]
    tested = [score for score in candidates if score.is_tested or not score.policy.rules]
    if not tested:
        return Recommendation("only_idle_keeps")
    best = min(tested, key=lambda s: (bill(s, prices), -s.retention, s.history_tokens))
    if not enough:
        return Recommendation("keeps_most", best)
    uncut = best.baseline
    if uncut and fits(uncut, budget) and bill(uncut, prices) < bill(best, prices):
        return Recommendation("dearer_than_none", best)
    return Recommendation("cheapest_that_keeps", best)


def frontier(
    scores: Sequence[Score], prices: Prices = DEFAULT_PRICES, budget: int | None = None
) -> list[Score]:
    """Return the sound scores that fit, and that no other beats on both bill and retention."""
    sound = [score for score in scores if score.is_sound and fits(score, budget)]
    unbeaten: list[Score] = []
    for score in sorted(sound, key=lambda s: (bill(s, prices), -s.retention)):
        if not unbeaten or score.retention > unbeaten[-1].retention:
            unbeaten.append(score)
    return unbeaten


def sweep(policy: Policy) -> list[Policy]:
    """Return the policy at a quarter to four times the threshold of its first rule with one."""
    for at, rule in enumerate(policy.rules):
        if not isinstance(rule, Rule) or not rule.threshold:
            continue
        current = rule.options[rule.threshold]
        values = {current}
        for factor in _SWEEP_FACTORS:
            scaled = round((current or 1) * factor)
            values.add(min(max(1, scaled), LARGEST_OPTION))
        variants = [rule.at_threshold(value) for value in sorted(values)]
        return [Policy((*policy.rules[:at], new, *policy.rules[at + 1 :])) for new in variants]
    return [policy]


def break_even(score: Score, prices: Prices) -> BreakEven | None:
    """Return from what length the policy costs less than `none`, by the longest conversation.

    Return `None` if that never happens, or if the conversation is too short to tell.
    """
    calls = list(score.longest)
    uncut = list(score.baseline.longest) if score.baseline else []
    if len(uncut) < 2 or len(uncut) != len(calls):
        return None
    costs = [_dollars(call, prices) for call in calls]
    differences = [cost - _dollars(call, prices) for cost, call in zip(costs, uncut, strict=True)]
    overpaid = list(accumulate(differences))
    if overpaid[-1] < 0:
        start = len(overpaid) - 1
        while start and overpaid[start - 1] < 0:
            start -= 1
        return BreakEven(uncut[start].history, score, is_measured=True)

    changed = [at for at in range(len(calls)) if calls[at] != uncut[at]]
    stops_growing = any(rule.bounds_history for rule in score.policy.named_rules().values())
    has_settled = uncut[-1].history >= _SETTLED * max(call.history for call in calls)
    if not (changed and stops_growing and has_settled):
        return None
    later_costs = costs[max(changed[0], len(costs) // 2) :]
    tokens = _estimated_break_even(uncut, overpaid[-1], sum(later_costs) / len(later_costs), prices)
    return None if tokens is None else BreakEven(tokens, score, is_measured=False)


def _estimated_break_even(
    uncut: Sequence[CallTokens], overpaid: float, cost_of_a_call: float, prices: Prices
) -> int | None:
    """Let the history go on growing as it did, and return its length when `overpaid` is repaid."""
    growth = max(1, round((uncut[-1].history - uncut[0].history) / (len(uncut) - 1)))
    history, prompt = uncut[-1].history, uncut[-1].reuse.whole
    for _ in range(_FURTHEST_CALLS):
        next_call = Reuse(prompt + growth, shared=prompt, resent=prompt)
        history += growth
        prompt += growth
        overpaid += cost_of_a_call - prices.dollars(prices.cache.usage(next_call))
        if overpaid < 0:
            return history
        if history > _FURTHEST_TOKENS:
            break
    return None


def _dollars(call: CallTokens, prices: Prices) -> float:
    usage = prices.cache.usage(call.reuse).plus(Usage(call.summary_input))
    return prices.dollars(usage, call.summary_output)
