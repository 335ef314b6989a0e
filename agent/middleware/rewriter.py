"""The base of our middleware that replaces the stored list."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.messages import AnyMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime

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
