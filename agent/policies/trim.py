"""`trim`: drop the oldest turns before each model call."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Annotated

from langchain_core.messages import AnyMessage, SystemMessage

from ..middleware.rewriter import HistoryRewriter, turn_starts
from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Sentence
from ..values import Step
from .rule import MESSAGES, TOKENS, Call, Count, Remark, Rule, under_limits


class Trim(Rule):
    kind = "trim"
    description = Sentence("Keeps the newest whole turns that fit. The history stays valid.")
    position = 1
    triggers = sweep = ("tokens", "messages")
    bounds_history = True

    messages: Annotated[Count | None, MESSAGES] = 6
    tokens: Annotated[Count | None, TOKENS] = None

    def constructor(self) -> Call:
        return Call(TrimMiddleware, **self.options)

    def remarks(self, step: Step) -> Iterator[Remark]:
        if self.messages and (kept := len(step.after)) > self.messages:
            said = Sentence(
                "Messages kept: {value}, over the limit of {limit}: the current turn stays whole.",
                value=kept,
                limit=self.messages,
            )
            yield "warning", said
        if self.tokens and (kept := count_tokens(step.after)) > self.tokens:
            said = Sentence(
                "Tokens kept: {value}, over the budget of {limit}: the current turn stays whole.",
                value=kept,
                limit=self.tokens,
            )
            yield "warning", said

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        return under_limits(seen, self.messages, self.tokens)


class TrimMiddleware(HistoryRewriter):
    """Keep the newest whole turns that fit the limits.

    A cut falls only before a user message, so a tool call stays with its result. The current
    turn and leading system messages always stay, even over a limit.
    """

    def __init__(self, *, messages: int | None = None, tokens: int | None = None) -> None:
        limits = [limit for limit in (messages, tokens) if limit is not None]
        if any(limit < 1 for limit in limits):
            raise ValueError("messages and tokens must be at least 1")
        self.messages = messages if limits else 6
        self.tokens = tokens

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        system = list(takewhile(lambda message: isinstance(message, SystemMessage), messages))
        starts = set(turn_starts(messages))
        size, tokens, cut = len(system), self._tokens(system), None
        # From the newest message back, so that nothing is counted twice, nor anything past the cut.
        for at in reversed(range(len(system), len(messages))):
            size += 1
            tokens += self._tokens([messages[at]])
            if at in starts and (cut is None or self._fits(size, tokens)):
                cut = at
            if cut is not None and not self._fits(size, tokens):
                return [*system, *messages[cut:]] if cut > len(system) else None
        return None

    def _tokens(self, messages: Sequence[AnyMessage]) -> int:
        return 0 if self.tokens is None else count_tokens(messages)

    def _fits(self, size: int, tokens: int) -> bool:
        return size <= (self.messages or size) and tokens <= (self.tokens or tokens)
