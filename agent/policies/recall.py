"""`recall`: the newest turns, and a quotation of the older messages that bear on them."""

from collections.abc import Iterator
from typing import Annotated

from ..middleware.recall.middleware import RecallMiddleware
from ..problems import Sentence
from .rule import MESSAGES, TOKENS, Call, Count, Option, Rule, shrinking


class Recall(Rule):
    kind = "recall"
    description = Sentence(
        "Sends the newest turns, and quotes the older messages that bear on the current one."
        " Use it in place of a trimmer. The stored history does not change."
    )
    position = 6
    triggers = sweep = ("tokens", "messages")
    bounds_history = True
    only_selects = True

    tokens: Annotated[Count | None, TOKENS] = 4000
    messages: Annotated[Count | None, MESSAGES] = None
    budget: Annotated[Count, Option(Sentence("Budget"))] = 1500

    def constructor(self) -> Call:
        return Call(RecallMiddleware, **self.options)

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:
        for size in shrinking(tokens):
            yield {"tokens": size, "messages": None}
