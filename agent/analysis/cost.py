"""What prompts cost: providers' prices, and what a cache could reuse of each call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..middleware.values import Message
from ..problems import Problem
from ..prompt_cache import CACHE_RULES, LEAST_CACHED, Cache, CacheRule, Reuse, Usage


@dataclass(frozen=True, slots=True)
class Prices:
    """US dollars for a million tokens, and the provider's cache."""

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
    def cache(self) -> Cache:
        return Cache(self.rule, self.least_cached)

    def dollars(self, usage: Usage, output: int = 0) -> float:
        cache = usage.read * self.cached_input + usage.written * self.cache_write
        return (usage.plain * self.input + cache + output * self.output) / 1e6


# Each rule is what the provider does with no set-up. docs/bills.md has the sources.
PRESETS = {
    "OpenAI gpt-6-luna": Prices(0.10, 0.01, 0.125, 0.50, "2026-11-04", "last-message"),
    "Anthropic claude-haiku-5-5": Prices(0.10, 0.01, 0.125, 0.50, "2026-11-03", "off", 512),
    "Google gemini-3.8-flash": Prices(1.50, 0.15, 1.50, 7.50, "2026-10-16", "prefix", 4096),
}
DEFAULT_PRESET, DEFAULT_PRICES = next(iter(PRESETS.items()))
CACHES = {Cache(rule, prices.least_cached) for rule in CACHE_RULES for prices in PRESETS.values()}


class Prefixes:
    """Takes one conversation's prompts in order."""

    def __init__(self) -> None:
        self._previous: Sequence[Message] = ()
        self._digests: list[int] = []
        """Of each start of the previous prompt."""
        self._prompts: set[int] = set()
        self._systems: set[int] = set()

    def reuse(self, sent: Sequence[Message], sizes: Sequence[int]) -> Reuse:
        shared, self._previous = shared_start(sent, self._previous), sent
        digests = self._digests = self._digests[:shared]
        for message in sent[shared:]:
            digests.append(hash((*digests[-1:], _on_the_wire(message))))
        tokens = list(accumulate(sizes, initial=0))
        resent = next((n for n in range(len(sent), 0, -1) if digests[n - 1] in self._prompts), 0)
        has_system = bool(sent) and sent[0].role == "system"
        system = sizes[0] if has_system and digests[0] in self._systems else 0
        self._prompts.update(digests[-1:])
        self._systems.update(digests[:has_system])
        return Reuse(tokens[-1], tokens[shared], tokens[resent], system)


def shared_start(sent: Sequence[Message], previous: Sequence[Message]) -> int:
    """How many leading messages a provider would find the same in both."""
    for at, (message, earlier) in enumerate(zip(sent, previous, strict=False)):
        if message is not earlier and _on_the_wire(message) != _on_the_wire(earlier):
            return at
    return min(len(sent), len(previous))


def _on_the_wire(message: Message) -> tuple[object, ...]:
    return message.role, message.text, message.tool_calls, message.tool_call_id, message.name
