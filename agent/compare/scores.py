"""What a policy scored, and what that would cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..analysis.cost import DEFAULT_PRICES, Prices, PromptCache, Reuse, Usage
from ..analysis.probes import Probe
from ..analysis.window.bars import Bar
from ..policies.spec import Policy
from ..problems import Problem

_SUMMED = (
    "conversations",
    "with_system_prompt",
    "without_definitions",
    "calls",
    "history_tokens",
    "needed",
    "kept",
    "watched",
    "watched_kept",
    "probes",
    "probes_kept",
    "probes_given_away",
    "needed_in_turn",
    "kept_in_turn",
    "watched_in_turn",
    "watched_kept_in_turn",
    "uncut_values",
    "uncut_facts",
    "uncut_probes",
    "summary_calls",
    "summary_input_tokens",
    "summary_output_tokens",
    "invalid",
    "broken",
    "changed",
    "failed",
)


class LostValue(NamedTuple):
    """A value that a model call lacked. Both positions count from 0."""

    conversation: int
    call: int
    value: str
    watched: bool = False
    ask: str | None = None
    """The question, if the call was a probe's."""


class CallTokens(NamedTuple):
    """The tokens of one call, and of the summaries that were written since the previous call."""

    history: int
    reuse: Reuse
    summary_input: int = 0
    summary_output: int = 0


@dataclass(slots=True)
class Score:
    """One policy's figures on some conversations. docs/compare.md defines the counts."""

    policy: Policy
    conversations: int = 0
    with_system_prompt: int = 0
    without_definitions: int = 0
    """The conversations that have a system prompt, and those that lack tool definitions."""
    calls: int = 0
    history_tokens: int = 0
    needed: int = 0
    kept: int = 0
    watched: int = 0
    watched_kept: int = 0
    probes: int = 0
    probes_kept: int = 0
    probes_given_away: int = 0
    """The probes whose own turn or system prompt holds their answer."""
    needed_in_turn: int = 0
    kept_in_turn: int = 0
    watched_in_turn: int = 0
    watched_kept_in_turn: int = 0
    """The values and facts that the call's own turn holds. Keeping them shows no memory."""
    uncut_values: int = 0
    uncut_facts: int = 0
    uncut_probes: int = 0
    """The checks from earlier turns that were kept at a call which the policy left unchanged."""
    largest_call: int = 0
    largest_prompt: int = 0
    """The tokens of the largest whole call. It is in conversation `largest_at`."""
    largest_at: int = 0
    usage: dict[PromptCache, Usage] = field(default_factory=dict)
    """The input of the replies' calls, with the tools and the system prompt, under each cache."""
    longest: Sequence[CallTokens] = ()
    """The replies' calls in the longest conversation, which is number `longest_at`."""
    longest_at: int = 0
    bars: Sequence[Bar] = ()
    """The picture of that conversation's first calls, with the summaries'."""
    longest_tokens: int = 0
    """The size of that conversation's recording."""
    summary_calls: int = 0
    summary_input_tokens: int = 0
    summary_output_tokens: int = 0
    invalid: int = 0
    broken: int = 0
    changed: int = 0
    failed: int = 0
    estimated: bool = False
    failure: Problem | None = None
    """The first failure. It happened in conversation number `failure_at`."""
    failure_at: int | None = None
    losses: Sequence[LostValue] = ()
    """Watched facts come first, and then probes. What a crash prevented is not listed."""
    unstated: tuple[str, ...] = ()
    """The watched facts that no conversation states, and that no count includes."""
    unasked: tuple[Probe, ...] = ()
    """The typed probes whose answer no conversation holds."""
    baseline: "Score | None" = None
    """The score of `none` on the same conversations."""

    def add(self, other: "Score") -> None:
        """Add the figures of a later conversation. The caller collects the losses."""
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.largest_call = max(self.largest_call, other.largest_call)
        if other.largest_prompt > self.largest_prompt:
            self.largest_prompt, self.largest_at = other.largest_prompt, other.largest_at
        if other.longest_tokens > self.longest_tokens:
            self.longest, self.longest_tokens = other.longest, other.longest_tokens
            self.longest_at, self.bars = other.longest_at, other.bars
        for cache, usage in other.usage.items():
            self.usage[cache] = self.usage_under(cache).plus(usage)
        self.unstated = tuple(fact for fact in self.unstated if fact in other.unstated)
        self.unasked = tuple(probe for probe in self.unasked if probe in other.unasked)
        if not self.failure:
            self.failure, self.failure_at = other.failure, other.failure_at

    def usage_under(self, cache: PromptCache) -> Usage:
        return self.usage.get(cache, Usage())

    def billed_under(self, cache: PromptCache) -> float:
        """Return the bill in units of the uncached price. Summaries count in full."""
        summaries = self.summary_input_tokens + self.summary_output_tokens
        return round(self.usage_under(cache).billed + summaries, 2)

    def ratio_under(self, cache: PromptCache) -> float | None:
        """Return that bill as a multiple of `none`'s, or `None` if the policy crashed."""
        if self.failed or not self.baseline or not self.baseline.billed_under(cache):
            return None
        return self.billed_under(cache) / self.baseline.billed_under(cache)

    @property
    def billed_tokens(self) -> float:
        return self.billed_under(DEFAULT_PRICES.cache)

    @property
    def saving(self) -> float | None:
        """The share of `none`'s history tokens that were not sent, or `None` after a crash."""
        if self.failed or not self.baseline or not self.baseline.history_tokens:
            return None
        return 1 - self.history_tokens / self.baseline.history_tokens

    @property
    def needed_earlier(self) -> int:
        """The needed values that only an earlier turn holds."""
        return self.needed - self.needed_in_turn

    @property
    def kept_earlier(self) -> int:
        return self.kept - self.kept_in_turn

    @property
    def watched_earlier(self) -> int:
        return self.watched - self.watched_in_turn

    @property
    def watched_kept_earlier(self) -> int:
        return self.watched_kept - self.watched_kept_in_turn

    @property
    def losable_probes(self) -> int:
        return self.probes - self.probes_given_away

    @property
    def losable_kept(self) -> int:
        return max(self.probes_kept - self.probes_given_away, 0)

    @property
    def usable_probes(self) -> int:
        """The probes that the whole history answers and that the question alone does not."""
        return self.baseline.losable_kept if self.baseline else self.losable_probes

    @property
    def unanswerable_probes(self) -> int:
        """The probes that expect a text which their conversation lacks."""
        return self.probes - self.baseline.probes_kept if self.baseline else 0

    @property
    def has_checks(self) -> bool:
        """Whether any call depends on an earlier turn, so that forgetting could show."""
        return bool(self.needed_earlier or self.watched_earlier or self.losable_probes)

    @property
    def is_tested(self) -> bool:
        """Whether the policy changed a call that depends on an earlier turn."""
        checks = self.needed_earlier + self.watched_earlier + self.usable_probes
        return checks > self.uncut_values + self.uncut_facts + self.uncut_probes

    @property
    def retention(self) -> float:
        """The share that was kept of earlier turns' values and facts, and of probes, together."""
        total = self.needed_earlier + self.watched_earlier + self.losable_probes
        kept = self.kept_earlier + self.watched_kept_earlier + self.losable_kept
        return kept / total if total else 1.0

    @property
    def is_sound(self) -> bool:
        return not self.failed and not self.broken

    @property
    def is_idle(self) -> bool:
        """Whether the policy never fired, so that the score is only the recording's."""
        has_acted = self.changed or self.failed or self.is_tested
        return bool(self.policy.rules and self.calls) and not has_acted


def bill(score: Score, prices: Prices) -> float:
    """Return the dollars for prompts and summaries. The replies cost the same under any policy."""
    usage = score.usage_under(prices.cache).plus(Usage(score.summary_input_tokens))
    return prices.dollars(usage, score.summary_output_tokens)


def bill_against_none(score: Score, prices: Prices) -> float | None:
    whole = bill(score.baseline, prices) if score.baseline else 0
    return bill(score, prices) / whole if whole else None


def bill_for_1000(score: Score, prices: Prices) -> float:
    """Return the dollars for a thousand conversations like the compared ones."""
    return 1000 * bill(score, prices) / max(score.conversations, 1)
