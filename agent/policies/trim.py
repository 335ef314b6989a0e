"""`trim`: drop the oldest turns before each model call."""

from collections.abc import Iterator
from typing import Annotated

from ..middleware.tokens import count_tokens
from ..middleware.trim import TrimMiddleware
from ..problems import Plural, Problem, Sentence
from ..values import Step
from .rule import MESSAGES, TOKENS, Call, Count, Option, Remark, Rule, shrinking

_CUT_TO = Option(Sentence("Keep tokens"), Plural("cut to {n} token", "cut to {n} tokens"))


class Trim(Rule):
    kind = "trim"
    description = Sentence(
        "Keeps the newest whole turns that fit. With keep_tokens it cuts in steps: it waits until"
        " tokens is passed, then cuts to keep_tokens, which spares the provider's cache."
    )
    position = 1
    triggers = sweep = ("tokens", "messages")
    bounds_history = True

    messages: Annotated[Count | None, MESSAGES] = 6
    tokens: Annotated[Count | None, TOKENS] = None
    keep_tokens: Annotated[Count | None, _CUT_TO] = None

    def conflict(self) -> Problem | None:
        if self.keep_tokens is None:
            return None
        if self.tokens is None or self.keep_tokens > self.tokens:
            return Problem(
                "trim cuts to keep_tokens once tokens is passed, so it needs tokens of at least"
                " {least}.",
                least=self.keep_tokens,
            )
        if self.messages is not None:
            return Problem(
                "trim takes keep_tokens or messages, not both: a limit on messages would cut at"
                " every turn."
            )
        return None

    def constructor(self) -> Call:
        return Call(TrimMiddleware, **self.options)

    def at_threshold(self, value: int) -> Rule:
        if self.keep_tokens is None:
            return super().at_threshold(value)
        return self.model_copy(update=self._scaled_to(value))

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:
        for size in shrinking(tokens):
            yield self._scaled_to(size)

    def _scaled_to(self, tokens: int) -> dict[str, int | None]:
        """Return the options for that limit. A trimmer in steps keeps the same share of it."""
        kept = None
        if self.tokens and self.keep_tokens:
            kept = max(1, tokens * self.keep_tokens // self.tokens)
        return {"messages": None, "tokens": tokens, "keep_tokens": kept}

    def remarks(self, step: Step) -> Iterator[Remark]:
        if self.messages and len(step.after) > self.messages:
            warning = Sentence(
                "Messages kept: {value}, over the limit of {limit}: the current turn stays whole.",
                value=len(step.after),
                limit=self.messages,
            )
            yield "warning", warning
        limit = self.tokens
        if self.keep_tokens and len(step.after) < len(step.before):
            limit = self.keep_tokens
            info = Sentence(
                "Tokens: {value}, over {limit}, so it cuts back to {kept}. It now waits until"
                " {limit} is passed again.",
                value=count_tokens(step.before),
                limit=self.tokens,
                kept=self.keep_tokens,
            )
            yield "info", info
        if limit and count_tokens(step.after) > limit:
            warning = Sentence(
                "Tokens kept: {value}, over the budget of {limit}: the current turn stays whole.",
                value=count_tokens(step.after),
                limit=limit,
            )
            yield "warning", warning
