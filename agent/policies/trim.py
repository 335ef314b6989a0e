"""Middleware that drops the oldest messages before each model call."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime

from ..messages import SUMMARY_SOURCES
from ..tokens import count_tokens
from .thinking import after_rewrite


class HistoryRewriter(AgentMiddleware[AgentState[Any], Any]):
    """A `before_model` hook, sync and async, that replaces the stored list."""

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        """The new list, or `None` to leave it alone."""
        raise NotImplementedError

    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:  # noqa: ARG002
        stored = state["messages"]
        kept = self.rewrite(stored)
        if kept is None:
            return None
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *after_rewrite(stored, kept)]}

    async def abefore_model(
        self, state: AgentState[Any], runtime: Runtime[Any]
    ) -> dict[str, Any] | None:
        return self.before_model(state, runtime)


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
        system = leading_system(messages)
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


class NaiveTrimMiddleware(HistoryRewriter):
    """Take the last N messages, then skip to a user message.

    Kept for teaching: it raises `IndexError` when one turn fills all N.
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


def leading_system(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    count = next((at for at, m in enumerate(messages) if not isinstance(m, SystemMessage)), None)
    return list(messages[:count])


def turn_starts(messages: Sequence[AnyMessage]) -> list[int]:
    """The positions of user messages. A summary has that role, but starts no turn."""
    return [
        at
        for at, message in enumerate(messages)
        if isinstance(message, HumanMessage)
        and message.additional_kwargs.get("lc_source") not in SUMMARY_SOURCES
    ]
