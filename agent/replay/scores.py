"""What a policy scored."""

from dataclasses import dataclass, field, fields

from ..analysis.cost import CACHE_DISCOUNT, Prices
from ..policies.spec import Policy
from ..problems import Problem


@dataclass(frozen=True, slots=True)
class Loss:
    """A value that a model call lacked. Both positions count from 0."""

    conversation: int
    call: int
    value: str
    watched: bool = False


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
    uncached_tokens: int = 0
    cached_tokens: int = 0
    """The replies' input, with the system prompt, by whether a prefix cache would serve it."""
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
    """Watched facts first. What a crash prevented is not among them."""
    unstated: tuple[str, ...] = ()
    """The watched facts that no conversation states, and so no score counts."""
    baseline: "Score | None" = None
    """The score of `none` on the same conversations."""

    def add(self, other: "Score") -> None:
        """Count in the score of a later conversation."""
        for name in (count.name for count in fields(self) if count.type is int):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.losses += other.losses
        self.unstated = tuple(fact for fact in self.unstated if fact in other.unstated)
        if not self.failure:
            self.failure, self.failure_at = other.failure, other.failure_at

    @property
    def is_sound(self) -> bool:
        return not self.failed and not self.broken

    @property
    def is_idle(self) -> bool:
        """Whether it never fired, so that the score is the recording's and not the policy's."""
        return bool(self.policy.rules and self.calls) and not self.changed and not self.failed

    @property
    def cached_cost(self) -> float:
        summaries = self.summary_input_tokens + self.summary_output_tokens
        return round(self.uncached_tokens + self.cached_tokens / CACHE_DISCOUNT + summaries, 1)

    @property
    def saving(self) -> float | None:
        """The share of `none`'s history tokens that were not sent. A crash saves nothing."""
        if self.failed or not self.baseline or not self.baseline.history_tokens:
            return None
        return 1 - self.history_tokens / self.baseline.history_tokens

    @property
    def cost_ratio(self) -> float | None:
        """`cached_cost` against that of `none`."""
        if self.failed or not self.baseline or not self.baseline.cached_cost:
            return None
        return self.cached_cost / self.baseline.cached_cost


def bill(score: Score, prices: Prices, cached: bool) -> float:
    """Dollars for the prompts and the summaries. The replies cost the same under any policy."""
    from_cache = score.cached_tokens if cached else 0
    sent = score.uncached_tokens + score.cached_tokens + score.summary_input_tokens
    return prices.dollars(
        uncached=sent - from_cache, cached=from_cache, output=score.summary_output_tokens
    )
