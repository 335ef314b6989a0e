"""Middleware that compacts old turns into notes of their facts, with no model call."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import filterfalse
from typing import Annotated, Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage
from pydantic import model_validator

from ...middleware.rewriter import HistoryRewriter, turn_starts
from ...middleware.tokens import count_tokens
from ...middleware.values import Message
from ...problems import Sentence
from ..rule import TOKENS, Call, Count, Option, Rule
from .choice import best_rewrite
from .compaction import compact, is_note, stays
from .payback import SYSTEM_TOKENS, with_metadata

_TOKENS, _BUDGET = 100, 1000
# Merged notes leave room, or every later batch would rewrite them.
_SHARE_AFTER_MERGE = 0.8


class Pin(Rule):
    kind = "pin"
    description = Sentence(
        "Old turns become a note of their facts, with no model call: past that many tokens, or"
        " with no option set, when that is worth a broken prompt cache."
    )
    position = 5
    sweep = ("budget",)
    bounds_history = True

    tokens: Annotated[Count | None, TOKENS] = None
    budget: Annotated[Count | None, Option(Sentence("Budget"))] = None

    @model_validator(mode="before")
    @classmethod
    def _both_or_neither(cls, given: dict[str, Any]) -> dict[str, Any]:
        named = {name: value for name, value in given.items() if value is not None}
        return named and {"tokens": _TOKENS, "budget": _BUDGET} | named

    def constructor(self) -> Call:
        return Call(PinFactsMiddleware, **self.options)

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        if self.tokens is None:
            return Sentence("a note would not yet pay for a broken prompt cache")
        starts = [at for at, m in enumerate(seen) if m.role == "user" and not m.summary]
        finished = (m for m in seen[: max(starts, default=0)] if m.role != "system")
        return Sentence(
            "tokens in finished turns: {value}, and it waits for over {limit}",
            value=count_tokens(m for m in finished if not m.summary or m.role == "assistant"),
            limit=self.tokens,
        )


class PinFactsMiddleware(HistoryRewriter):
    """Replace finished turns by a note of what users stated and what tools returned.

    With no arguments, it compacts only as much as is worth the prompt cache that it breaks. With
    either, a batch starts when the finished turns pass `tokens` (100). The notes hold at most
    `budget` tokens (1000). The current turn, system messages and others' summaries stay.
    """

    def __init__(self, *, tokens: int | None = None, budget: int | None = None) -> None:
        if any(limit is not None and limit < 1 for limit in (tokens, budget)):
            raise ValueError("tokens and budget must be at least 1")
        self.tokens = tokens or (budget and _TOKENS)
        self.budget = budget or _BUDGET

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return self._with_system_size(handler(request), request)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return self._with_system_size(await handler(request), request)

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        current = (turn_starts(messages) or [0])[-1]
        if self.tokens is None:
            return best_rewrite(messages, self.budget) if 0 < current == len(messages) - 1 else None
        finished = messages[:current]
        turns = list(filterfalse(stays, finished))
        if count_tokens(filterfalse(is_note, turns)) <= self.tokens:
            return None
        stand_ins = compact(turns, [messages[current]], self.budget, _SHARE_AFTER_MERGE)
        # A history cannot open with the assistant's question.
        if not any(map(is_note, stand_ins)):
            stand_ins = []
        return [*filter(stays, finished), *stand_ins, *messages[current:]]

    def _with_system_size(
        self, response: ModelResponse[Any], request: ModelRequest[Any]
    ) -> ModelResponse[Any]:
        """`before_model` is not shown the system prompt."""
        if self.tokens is None and request.system_message:
            size = count_tokens([request.system_message])
            response.result = [with_metadata(m, SYSTEM_TOKENS, size) for m in response.result]
        return response
