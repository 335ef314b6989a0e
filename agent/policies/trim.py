"""`trim`: drop the oldest turns before each model call."""

from collections.abc import Iterator
from typing import Annotated

from ..middleware.tokens import count_tokens
from ..middleware.trim import TrimMiddleware
from ..problems import Sentence
from ..values import Step
from .rule import MESSAGES, TOKENS, Call, Count, Remark, Rule, shrinking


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

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:
        for size in shrinking(tokens):
            yield {"tokens": size, "messages": None}

    def remarks(self, step: Step) -> Iterator[Remark]:
        if self.messages and len(step.after) > self.messages:
            warning = Sentence(
                "Messages kept: {value}, over the limit of {limit}: the current turn stays whole.",
                value=len(step.after),
                limit=self.messages,
            )
            yield "warning", warning
        if self.tokens and count_tokens(step.after) > self.tokens:
            warning = Sentence(
                "Tokens kept: {value}, over the budget of {limit}: the current turn stays whole.",
                value=count_tokens(step.after),
                limit=self.tokens,
            )
            yield "warning", warning
