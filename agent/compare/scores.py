"""What a policy scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from ..analysis.cost import CACHES, DEFAULT_PRICES, Prices
from ..policies.spec import Policy
from ..problems import Problem
from ..prompt_cache import Cache, Reuse, Usage
from .transcripts.conversation import Probe

_PREFIX = Cache("prefix")
_MAXIMA = ("largest_call", "longest_tokens")


@dataclass(frozen=True, slots=True)
class Loss:
    """A value that a model call lacked. Both positions count from 0."""

    conversation: int
    call: int
    value: str
    watched: bool = False
    ask: str | None = None
    """The question, if the call was a probe's."""


class Spent(NamedTuple):
    """The tokens of one call, and of the summaries since the call before it."""

    history: int
    reuse: Reuse
    summary_input: int = 0
    summary_output: int = 0


@dataclass(slots=True)
class Score:
    policy: Policy
    conversations: int = 0
    calls: int = 0
    history_tokens: int = 0
    needed: int = 0
    kept: int = 0
    watched: int = 0
    """Each watched fact counts once for each conversation that states it."""
    watched_kept: int = 0
    probes: int = 0
    probes_kept: int = 0
    probes_given_away: int = 0
    """Those whose question holds their answer, so that no policy can lose them."""
    largest_call: int = 0
    """In history tokens, probes included."""
    usage: dict[Cache, Usage] = field(default_factory=dict)
    """The replies' input, with the system prompt, under each cache."""
    longest: Sequence[Spent] = ()
    longest_tokens: int = 0
    """The calls of the longest conversation, and the size of its recording."""
    summary_calls: int = 0
    summary_input_tokens: int = 0
    summary_output_tokens: int = 0
    invalid: int = 0
    broken: int = 0
    """The invalid calls that are valid in the recording."""
    changed: int = 0
    """The conversations in which some call was sent other than what was recorded."""
    failed: int = 0
    estimated: bool = False
    failure: Problem | None = None
    """The first, in conversation number `failure_at`."""
    failure_at: int | None = None
    losses: list[Loss] = field(default_factory=list)
    """Watched facts first, and then probes. What a crash prevented is not among them."""
    unstated: tuple[str, ...] = ()
    """The watched facts that no conversation states, and so no score counts."""
    unasked: tuple[Probe, ...] = ()
    """The typed probes whose answer no conversation holds."""
    baseline: "Score | None" = None
    """The score of `none` on the same conversations."""

    def add(self, other: "Score") -> None:
        """Count in the score of a later conversation."""
        if other.longest_tokens > self.longest_tokens:
            self.longest = other.longest
        for name in (count.name for count in fields(self) if count.type is int):
            combine = max if name in _MAXIMA else sum
            setattr(self, name, combine((getattr(self, name), getattr(other, name))))
        self.usage = self.usage | {c: u.plus(self.usage_under(c)) for c, u in other.usage.items()}
        self.losses += other.losses
        self.unstated = tuple(fact for fact in self.unstated if fact in other.unstated)
        self.unasked = tuple(probe for probe in self.unasked if probe in other.unasked)
        if not self.failure:
            self.failure, self.failure_at = other.failure, other.failure_at

    def spend(self, calls: Sequence[Spent]) -> None:
        """Take one conversation's calls."""
        self.longest = calls
        self.history_tokens = sum(call.history for call in calls)
        self.largest_call = max([self.largest_call, *(call.history for call in calls)])
        reuses = [call.reuse for call in calls]
        self.usage = {cache: cache.usage(*reuses) for cache in CACHES}

    def usage_under(self, cache: Cache) -> Usage:
        return self.usage.get(cache, Usage())

    def billed_under(self, cache: Cache) -> float:
        """In units of the uncached price, with the summaries' input and output in full."""
        summaries = self.summary_input_tokens + self.summary_output_tokens
        return round(self.usage_under(cache).billed + summaries, 2)

    @property
    def billed_tokens(self) -> float:
        return self.billed_under(DEFAULT_PRICES.cache)

    @property
    def losable_probes(self) -> int:
        return self.probes - self.probes_given_away

    @property
    def losable_kept(self) -> int:
        return max(self.probes_kept - self.probes_given_away, 0)

    @property
    def usable_probes(self) -> int:
        """The losable ones that the whole history answers."""
        return self.baseline.losable_kept if self.baseline else self.losable_probes

    @property
    def unanswerable_probes(self) -> int:
        """Those that expect a text which their conversation lacks."""
        return self.probes - self.baseline.probes_kept if self.baseline else 0

    @property
    def has_checks(self) -> bool:
        return bool(self.needed or self.watched or self.losable_probes)

    @property
    def is_underrated(self) -> bool:
        """Whether it lost watched facts that `recall` might have brought back if asked."""
        return self.policy.has_recall and self.watched_kept < self.watched

    @property
    def is_sound(self) -> bool:
        return not self.failed and not self.broken

    @property
    def is_idle(self) -> bool:
        """Whether it never fired, so that the score is the recording's and not the policy's."""
        return bool(self.policy.rules and self.calls) and not self.changed and not self.failed

    @property
    def cached_cost(self) -> float:
        return self.billed_under(_PREFIX)

    @property
    def cached_tokens(self) -> int:
        return self.usage_under(_PREFIX).read

    @property
    def uncached_tokens(self) -> int:
        return self.usage_under(_PREFIX).plain

    @property
    def saving(self) -> float | None:
        """The share of `none`'s history tokens that were not sent. A crash saves nothing."""
        if self.failed or not self.baseline or not self.baseline.history_tokens:
            return None
        return 1 - self.history_tokens / self.baseline.history_tokens

    @property
    def cost_ratio(self) -> float | None:
        """`cached_cost` against that of `none`."""
        return self.ratio_under(_PREFIX)

    def ratio_under(self, cache: Cache) -> float | None:
        if self.failed or not self.baseline or not self.baseline.billed_under(cache):
            return None
        return self.billed_under(cache) / self.baseline.billed_under(cache)


def bill(score: Score, prices: Prices) -> float:
    """Dollars for the prompts and the summaries. The replies cost the same under any policy."""
    usage = score.usage_under(prices.cache).plus(Usage(score.summary_input_tokens))
    return prices.dollars(usage, score.summary_output_tokens)


def bill_against_none(score: Score, prices: Prices) -> float | None:
    whole = bill(score.baseline, prices) if score.baseline else 0
    return bill(score, prices) / whole if whole else None


def bill_for_1000(score: Score, prices: Prices) -> float:
    """For a thousand conversations like these."""
    return 1000 * bill(score, prices) / max(score.conversations, 1)
