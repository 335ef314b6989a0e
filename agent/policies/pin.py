"""`pin`: notes of the older turns' facts, sent in their place."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import model_validator

from ..middleware.pin.middleware import (
    BUDGET,
    TOKENS_ALONE,
    TOKENS_BESIDE_A_BUDGET,
    PinFactsMiddleware,
)
from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Sentence
from .rule import TOKENS, Call, Count, Option, Rule, shrinking


class Pin(Rule):
    kind = "pin"
    description = Sentence(
        "Past that many tokens, the model is sent notes of the older turns' facts in their place."
        " No model call. The stored history does not change."
    )
    position = 5
    sweep = ("budget",)
    bounds_history = True
    only_selects = True

    tokens: Annotated[Count, TOKENS] = TOKENS_ALONE
    budget: Annotated[Count, Option(Sentence("Budget"))] = BUDGET

    @model_validator(mode="before")
    @classmethod
    def _default_tokens(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Give `tokens` the default that `PinFactsMiddleware` gives it beside a budget."""
        if "budget" in given:
            return {"tokens": TOKENS_BESIDE_A_BUDGET} | given
        return given

    def constructor(self) -> Call:
        return Call(PinFactsMiddleware, **self.options)

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:
        # The notes and the turns that wait to become notes share what the current turn leaves.
        for third in (*shrinking(tokens * 3 // 10), max(1, tokens // 100)):
            yield {"tokens": third, "budget": 2 * third}

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        starts = [at for at, m in enumerate(seen) if m.role == "user" and not m.summary]
        finished = seen[: max(starts, default=0)]
        finished = finished[:-1]  # The last reply stays whole, and so does not count.
        tokens = count_tokens(m for m in finished if m.role != "system" and not m.summary)
        if tokens > self.tokens:
            return None
        return Sentence(
            "tokens in finished turns: {value}, and it waits for over {limit}",
            value=tokens,
            limit=self.tokens,
        )
