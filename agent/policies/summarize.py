"""LangChain's summarizer, made to fail rather than trade a history for half a summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents import middleware
from langchain.agents.middleware import AgentState
from langchain_core.messages import BaseMessage
from langgraph.runtime import Runtime

from ..problems import Problem
from ..replies import EMPTY, UnusableReply, checked
from .thinking import after_rewrite

Update = dict[str, Any] | None


class SummarizationMiddleware(middleware.SummarizationMiddleware):
    """It also drops Claude's thinking from the messages that it keeps: a summary makes it stale."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Exported code passes a model of the user's own, which checks nothing.
        self._summary_model: Any = self._summary_model | _checked_summary

    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> Update:
        with _as_summary():
            return _with_valid_thinking(super().before_model(state, runtime))

    async def abefore_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> Update:
        with _as_summary():
            return _with_valid_thinking(await super().abefore_model(state, runtime))


def _checked_summary(reply: BaseMessage) -> BaseMessage:
    # A reply of only tool calls is whole, but LangChain would take its text for the summary.
    if not checked(reply).text.strip():
        raise UnusableReply.of(EMPTY)
    return reply


@contextmanager
def _as_summary() -> Iterator[None]:
    try:
        yield
    except UnusableReply as fault:
        if fault.template == EMPTY.template:
            raise Problem("The summarizer returned nothing.") from fault
        raise Problem("The summary was not used. {cause}", cause=fault) from fault


def _with_valid_thinking(update: Update) -> Update:
    return update and update | {"messages": after_rewrite([], update["messages"])}
