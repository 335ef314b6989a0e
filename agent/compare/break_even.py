"""From what length a policy costs less than keeping everything, by the longest conversation."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, count, islice
from typing import NamedTuple

from ..analysis.cost import Prices
from ..prompt_cache import Reuse, Usage
from .scores import Score, Spent

FURTHEST_TOKENS = 1_000_000
_MOST_CALLS = 50_000
# Until a history is this many times a policy's largest call, its calls are still growing.
_SETTLED = 2.5


class BreakEven(NamedTuple):
    tokens: int
    """Of history."""
    score: Score
    is_measured: bool
    """If not, it lies past the conversation's end."""


def break_even(score: Score, prices: Prices) -> BreakEven | None:
    """`None` if that is never, or cannot be told."""
    whole = score.baseline.longest if score.baseline else ()
    if len(whole) < 2 or len(whole) != len(score.longest):
        return None
    own, kept = _dollars(score.longest, prices), _dollars(whole, prices)
    extra = list(accumulate(a - b for a, b in zip(own, kept, strict=True)))
    if extra[-1] < 0:
        start = next(at + 1 for at in reversed(range(-1, len(extra))) if at < 0 or extra[at] >= 0)
        return BreakEven(whole[start].history, score, is_measured=True)
    changed = [at for at, (a, b) in enumerate(zip(score.longest, whole, strict=True)) if a != b]
    if not changed or not any(rule.bounds_history for rule in score.policy.named_rules().values()):
        return None
    if whole[-1].history < _SETTLED * max(call.history for call in score.longest):
        return None
    # Its calls are taken to go on costing what its later ones did.
    later = own[max(changed[0], len(own) // 2) :]
    owed, each = extra[-1], sum(later) / len(later)
    for history, call in islice(_going_on(whole), _MOST_CALLS):
        owed += each - prices.dollars(prices.cache.usage(call))
        if owed < 0 or history > FURTHEST_TOKENS:
            return BreakEven(history, score, is_measured=False) if owed < 0 else None
    return None


def _dollars(calls: Sequence[Spent], prices: Prices) -> list[float]:
    usage = (prices.cache.usage(call.reuse).plus(Usage(call.summary_input)) for call in calls)
    return [prices.dollars(u, call.summary_output) for u, call in zip(usage, calls, strict=True)]


def _going_on(calls: Sequence[Spent]) -> Iterator[tuple[int, Reuse]]:
    """The calls of `none`, if the history goes on growing as it did."""
    last = calls[-1]
    growth = max(1, round((last.history - calls[0].history) / (len(calls) - 1)))
    for added in count(growth, growth):
        whole = last.reuse.whole + added
        yield last.history + added, Reuse(whole, whole - growth, whole - growth)
