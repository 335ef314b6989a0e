"""`naive-trim`: the trimmer that tutorials give."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from langchain_core.messages import AnyMessage, HumanMessage

from ..middleware.trim import HistoryRewriter
from ..problems import Sentence
from .rule import MESSAGES, Call, Count, Rule, shrinking


class NaiveTrim(Rule):
    kind = "naive-trim"
    description = Sentence(
        "The last N messages, from a user message on. Crashes on long tool turns."
    )
    position = 2
    triggers = sweep = ("messages",)
    bounds_history = True

    messages: Annotated[Count, MESSAGES] = 6

    def constructor(self) -> Call:
        return Call(NaiveTrimMiddleware, **self.options)

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:  # noqa: ARG002
        for count in shrinking(self.messages):
            yield {"messages": count}


class NaiveTrimMiddleware(HistoryRewriter):
    """Take the last N messages, then skip to a user message.

    It is here for teaching: it raises `IndexError` when one turn fills all N.

    Example:
        ```python
        from langchain.agents import create_agent

        def build_agent(model, tools):
            return create_agent(model, tools, middleware=[NaiveTrimMiddleware(messages=6)])
        ```

    Args:
        messages: How many of the last messages to take.
    """

    def __init__(self, *, messages: int = 6) -> None:
        self.messages = messages

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        if len(messages) <= self.messages:
            return None
        kept = messages[-self.messages :]
        while not isinstance(kept[0], HumanMessage):
            kept = kept[1:]
        return kept
