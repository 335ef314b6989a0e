"""What prompts cost: providers' prices, and how much of each call their prompt caches reuse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from ..middleware.values import Message
from ..problems import Problem

CacheRule = Literal["off", "prefix", "last-message", "breakpoints"]
CACHE_RULES: tuple[CacheRule, ...] = get_args(CacheRule)
LEAST_CACHED = 1024
# These two are in units of the uncached price.
READ_PRICE = 0.1
WRITE_PRICE = 1.25


class Reuse(NamedTuple):
    """A call's tokens, and how many of its leading tokens each kind of cache could hold."""

    whole: int
    shared: int = 0
    """The start that this call shares with the previous call."""
    resent: int = 0
    """The longest start that an earlier call sent as its whole prompt."""
    system: int = 0
    """The tools and the system prompt, if an earlier call had the same ones."""


class Usage(NamedTuple):
    """Input tokens, split into those paid in full, read from the cache and written to it."""

    plain: int = 0
    read: int = 0
    written: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(self.plain + other.plain, self.read + other.read, self.written + other.written)

    @property
    def billed(self) -> float:
        """The cost, in units of the uncached price."""
        return self.plain + READ_PRICE * self.read + WRITE_PRICE * self.written


class PromptCache(NamedTuple):
    rule: CacheRule
    least: int = LEAST_CACHED
    """The cache holds nothing that has fewer tokens than this."""

    def usage(self, *calls: Reuse) -> Usage:
        charges_for_writes = self.rule in ("last-message", "breakpoints")
        plain = read = written = 0
        for call in calls:
            cached = self._reusable(call)
            if cached < self.least:
                cached = 0
            read += cached
            if charges_for_writes and call.whole >= self.least:
                written += call.whole - cached
            else:
                plain += call.whole - cached
        return Usage(plain, read, written)

    def _reusable(self, call: Reuse) -> int:
        match self.rule:
            case "off":
                return 0
            case "prefix":
                return call.shared
            case "last-message":
                return call.resent
            case "breakpoints":
                return max(call.resent, call.system)


@dataclass(frozen=True, slots=True)
class Prices:
    """A provider's prices in US dollars for a million tokens, and the rule of its cache."""

    input: float
    cached_input: float
    cache_write: float
    output: float
    date: str
    rule: CacheRule
    least_cached: int = LEAST_CACHED

    def __post_init__(self) -> None:
        prices = (self.input, self.cached_input, self.cache_write, self.output)
        if not all(0 <= price < math.inf for price in prices):
            raise Problem("A price must be a number from 0.")

    @property
    def cache(self) -> PromptCache:
        return PromptCache(self.rule, self.least_cached)

    def dollars(self, usage: Usage, output: int = 0) -> float:
        cache = usage.read * self.cached_input + usage.written * self.cache_write
        return (usage.plain * self.input + cache + output * self.output) / 1e6


# Each rule is what the provider does with no set-up. docs/bills.md has the sources.
PRESETS = {
    "OpenAI gpt-6-luna": Prices(0.10, 0.01, 0.125, 0.50, "2026-11-04", "last-message"),
    "Anthropic claude-haiku-5-5": Prices(0.10, 0.01, 0.125, 0.50, "2026-11-03", "off", 512),
    "Google gemini-3.8-flash": Prices(1.50, 0.15, 1.50, 7.50, "2026-10-16", "prefix", 4096),
}
DEFAULT_PRESET = "OpenAI gpt-6-luna"
DEFAULT_PRICES = PRESETS[DEFAULT_PRESET]
# A replay is billed under all of these, so that changing the prices needs no new replay.
CACHES = {
    PromptCache(rule, prices.least_cached) for rule in CACHE_RULES for prices in PRESETS.values()
}


def shared_start(sent: Sequence[Message], previous: Sequence[Message]) -> int:
    """Return how many leading messages a provider would find the same in both prompts."""
    for at, (message, earlier) in enumerate(zip(sent, previous, strict=False)):
        if message is not earlier and _as_sent(message) != _as_sent(earlier):
            return at
    return min(len(sent), len(previous))


def digest_of(message: Message) -> int:
    """Return a number that is equal for messages that a provider would find the same."""
    return hash(_as_sent(message))


def _as_sent(message: Message) -> tuple[object, ...]:
    """Return the parts of a message that reach the provider. Its id does not."""
    return message.role, message.text, message.tool_calls, message.tool_call_id, message.name
