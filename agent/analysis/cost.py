"""What prompts cost, with and without a provider's prefix cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..problems import Problem
from ..values import Message

MIN_CACHED_TOKENS = 1024
CACHE_DISCOUNT = 10


@dataclass(frozen=True, slots=True)
class Prices:
    """US dollars for a million tokens."""

    input: float
    cached_input: float
    output: float
    date: str

    def __post_init__(self) -> None:
        if not all(0 <= price < math.inf for price in (self.input, self.cached_input, self.output)):
            raise Problem("A price must be a number from 0.")

    def dollars(self, *, uncached: int, cached: int, output: int) -> float:
        return (uncached * self.input + cached * self.cached_input + output * self.output) / 1e6


DEFAULT_PRICES_MODEL = "gpt-6-luna"
DEFAULT_PRICES = Prices(input=0.10, cached_input=0.01, output=0.50, date="2026-09-22")


def shared_start(sent: Sequence[Message], previous: Sequence[Message]) -> int:
    """How many leading messages a provider would find the same in both."""
    for at, (message, earlier) in enumerate(zip(sent, previous, strict=False)):
        if message is not earlier and _on_the_wire(message) != _on_the_wire(earlier):
            return at
    return min(len(sent), len(previous))


def cacheable(shared_tokens: int) -> int:
    """How much a prefix cache serves of a start that the previous call also had."""
    return shared_tokens if shared_tokens >= MIN_CACHED_TOKENS else 0


def _on_the_wire(message: Message) -> tuple[object, ...]:
    return message.role, message.text, message.tool_calls, message.tool_call_id, message.name
