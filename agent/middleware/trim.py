"""Middleware that drops the oldest turns from the stored list."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AnyMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime
from langgraph.types import Command

from .messages import role_of
from .thinking import after_rewrite
from .tokens import count_tokens
from .turns import ENDS_TURN, IN_TURN, current_turn, marked, prompt_length, turn_starts

ToolResult = ToolMessage | Command[Any]


class HistoryRewriter(AgentMiddleware[AgentState[Any], Any]):
    """The base of a `before_model` hook, sync and async, that replaces the stored list."""

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        """Return the new list, or `None` to leave the list alone."""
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
    """Keep the newest whole turns that fit the limits, and remove the others from the state.

    A cut falls only between turns, so a tool call stays with its result. The current turn and
    the leading system messages always stay, even over a limit.

    A cut changes how the request starts, and so loses the provider's prompt cache. At its limit,
    a plain trimmer cuts at nearly every turn. With `keep_tokens` it cuts further, and seldom.

    Example:
        ```python
        from langchain.agents import create_agent

        def build_agent(model, tools):
            trimmer = TrimMiddleware(tokens=2000, keep_tokens=1000)
            return create_agent(model, tools, middleware=[trimmer])
        ```

    Args:
        messages: The most messages to keep. With neither limit, it is 6.
        tokens: The most tokens to keep.
        keep_tokens: Once `tokens` is passed, cut to this many. It needs `tokens`, may not be
            more than that, and does not go with `messages`.
    """

    def __init__(
        self,
        *,
        messages: int | None = None,
        tokens: int | None = None,
        keep_tokens: int | None = None,
    ) -> None:
        if keep_tokens is not None:
            if tokens is None or not 1 <= keep_tokens <= tokens:
                raise ValueError("keep_tokens needs tokens, and must be from 1 to that number")
            if messages is not None:
                raise ValueError("keep_tokens does not go with messages, which cuts at every turn")
        if messages is None and tokens is None:
            messages = 6
        if any(limit is not None and limit < 1 for limit in (messages, tokens)):
            raise ValueError("messages and tokens must be at least 1")
        self.messages = messages
        self.tokens = tokens
        self.keep_tokens = keep_tokens

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        if self.keep_tokens and self._fits(len(messages), count_tokens(messages)):
            return None
        starts = turn_starts(messages)
        if not starts:
            return None
        prompt = prompt_length(messages)
        cut, task = current_turn(messages, starts)

        # Begin with what must stay.
        required = [*messages[:prompt], *messages[task.start : task.stop], *messages[cut:]]
        size, tokens = len(required), self._count(required)
        is_over_limit = not self._fits(size, tokens)

        # Add earlier turns, the newest first, for as long as they fit.
        boundaries = [prompt, *(start for start in starts if prompt < start <= cut)]
        for start, end in reversed(list(pairwise(boundaries))):
            if start not in task:
                size += end - start
                tokens += self._count(messages[start:end])
            if not self._fits(size, tokens) or (self.keep_tokens and tokens > self.keep_tokens):
                break
            cut = start

        kept = [messages[at] for at in task if at < cut] + messages[cut:]
        if role_of(kept[0]) == "system":
            # Without the mark, this message would pass for a part of the system prompt.
            kept[0] = marked(kept[0], IN_TURN)
        if is_over_limit and role_of(kept[-1]) == "user":
            # If this call fails for its size, the next message must not join this input.
            kept[-1] = marked(kept[-1], ENDS_TURN)
        kept = messages[:prompt] + kept
        return None if kept == messages else kept

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return _with_ending_marked(handler(request), request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return _with_ending_marked(await handler(request), request)

    def _count(self, messages: Sequence[AnyMessage]) -> int:
        """Count tokens only under a token limit, since counting loads the vocabulary."""
        return 0 if self.tokens is None else count_tokens(messages)

    def _fits(self, size: int, tokens: int) -> bool:
        if self.messages is not None and size > self.messages:
            return False
        return self.tokens is None or tokens <= self.tokens


def _with_ending_marked(result: ToolResult, request: ToolCallRequest) -> ToolResult:
    """Mark a `return_direct` tool's result. Nothing else would show that it ends its turn."""
    if isinstance(result, ToolMessage) and request.tool and request.tool.return_direct:
        return marked(result, ENDS_TURN)
    return result
