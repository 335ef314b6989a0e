"""Whether a shorter history is worth the cache that it breaks.

A rewrite may spend only what earlier ones have saved, so the bill never passes that of keeping
everything, wherever the conversation ends. The sums follow `last-message`, the cache rule under
which a rewrite costs most.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import AnyMessage, BaseMessage

from ...caching import LEAST_CACHED, READ_PRICE, WRITE_PRICE, Cache, Reuse
from ...middleware.messages import to_message
from ...middleware.tokens import message_tokens

AnyKind = TypeVar("AnyKind", bound=BaseMessage)

SYSTEM_TOKENS = "system_prompt_tokens"
_SAVINGS = "pin_savings"
# Of the rewrites that are paid for, the best is the cheapest over this many calls.
_CALLS_AHEAD = 30
_LEAST_REMOVED = 10
_FEW_TOKENS = 100


class _Savings(NamedTuple):
    """Against keeping everything, with the coming call."""

    tokens: int = 0
    billed: float = 0
    has_tools: bool = False


class Payback:
    """For a history that ends with the user's new message."""

    def __init__(self, history: Sequence[AnyMessage]) -> None:
        read = list(map(to_message, history))
        system, _ = _last_noted(history, SYSTEM_TOKENS)
        self._tokens_before = list(accumulate(map(message_tokens, read), initial=system or 0))
        noted, since = _last_noted(history, _SAVINGS)
        tokens, billed, has_tools = _Savings(**noted or {})
        replies = (at for at, m in enumerate(read) if m.role == "assistant" and not m.summary)
        prompts = [self._tokens_before[at] for at in replies if at > since]
        self._cached, self._whole = max(prompts, default=0), self._tokens_before[-1]
        for cached, whole in pairwise([*prompts, self._whole]):
            billed += _billed(whole + tokens, cached + tokens) - _billed(whole, cached)
        answers = (at for at, m in enumerate(read) if m.role == "assistant" or m.summary == "pin")
        self._opening = next(answers, 0)
        self._saved = _Savings(tokens, billed, has_tools or any(m.tool_calls for m in read))

    def gain(self, start: int, tokens: int) -> float:
        """From putting `tokens` in place of the finished turns from `start` on. 0 for none.

        Unless `start` is 0, what precedes it must have been a call's whole prompt.
        """
        removed, extra = self._change(start, tokens)
        if self._cached < LEAST_CACHED or removed < _LEAST_REMOVED or extra > self._saved.billed:
            return 0
        # A prompt that is too short for the cache is paid in full, call after call.
        uncut = READ_PRICE * (self._whole + self._saved.tokens)
        if self._whole - removed < LEAST_CACHED and uncut < WRITE_PRICE * LEAST_CACHED:
            return 0
        if self._saved.has_tools:
            return max(0, _CALLS_AHEAD * READ_PRICE * removed - extra)
        # A plain chat's replies are its substance, so they go only all together, and if that
        # pays at once. A long reply, such as a draft, is not given up for a small saving.
        is_worth_it = removed <= _FEW_TOKENS or removed >= LEAST_CACHED
        return max(0, -extra) if start <= self._opening and is_worth_it else 0

    def with_savings(self, stand_in: AnyKind, start: int, tokens: int) -> AnyKind:
        """The last message of that rewrite carries the sums on to the next turn."""
        removed, extra = self._change(start, tokens)
        saved = self._saved._replace(
            tokens=self._saved.tokens + removed, billed=self._saved.billed - extra
        )
        return with_metadata(stand_in, _SAVINGS, saved._asdict())

    def _change(self, start: int, tokens: int) -> tuple[int, float]:
        """The tokens that it removes, and what it adds to the coming call's bill."""
        removed = self._tokens_before[-2] - self._tokens_before[start] - tokens
        shorter = _billed(self._whole - removed, self._tokens_before[start] if start else 0)
        return removed, shorter - _billed(self._whole, self._cached)


def with_metadata(message: AnyKind, name: str, value: object) -> AnyKind:
    """No model is sent it."""
    metadata = message.response_metadata | {name: value}
    return message.model_copy(update={"response_metadata": metadata})


def _last_noted(history: Sequence[AnyMessage], name: str) -> tuple[Any, int]:
    places = (at for at in reversed(range(len(history))) if name in history[at].response_metadata)
    return next(((history[at].response_metadata[name], at) for at in places), (None, -1))


def _billed(whole: int, cached: int) -> float:
    return Cache("last-message").usage(Reuse(whole, resent=cached)).billed
