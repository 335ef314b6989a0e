"""Middleware that drops the oldest turns from the stored list."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AnyMessage, ToolMessage
from langgraph.types import Command

from .rewriter import HistoryRewriter
from .tokens import count_tokens
from .turns import ENDS_TURN, IN_TURN, current_turn, marked, prompt_length, role_of, turn_starts

ToolResult = ToolMessage | Command[Any]


class TrimMiddleware(HistoryRewriter):
    """Keep the newest whole turns that fit the limits, and remove the others from the state.

    A cut falls only between turns, so a tool call stays with its result. The current turn and
    the leading system messages always stay, even over a limit.

    Example:
        agent = create_agent(model, tools, middleware=[TrimMiddleware(tokens=2000)])

    Args:
        messages: The most messages to keep. With neither limit, it is 6.
        tokens: The most tokens to keep.
    """

    def __init__(self, *, messages: int | None = None, tokens: int | None = None) -> None:
        limits = [limit for limit in (messages, tokens) if limit is not None]
        if any(limit < 1 for limit in limits):
            raise ValueError("messages and tokens must be at least 1")
        self.messages = messages if limits else 6
        self.tokens = tokens

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        starts = turn_starts(messages)
        if not starts:
            return None
        prompt = prompt_length(messages)
        cut, task = current_turn(messages, starts)
        staying = [*messages[:prompt], *messages[task.start : task.stop], *messages[cut:]]
        size, tokens = len(staying), self._tokens(staying)
        is_over = not self._fits(size, tokens)
        earlier = [prompt, *(start for start in starts if prompt < start <= cut)]
        for start, end in reversed(list(pairwise(earlier))):
            if start not in task:
                size += end - start
                tokens += self._tokens(messages[start:end])
            if not self._fits(size, tokens):
                break
            cut = start
        kept = [*(messages[at] for at in task if at < cut), *messages[cut:]]
        if role_of(kept[0]) == "system":
            kept[0] = marked(kept[0], IN_TURN)
        if is_over and role_of(kept[-1]) == "user":
            # If this call fails for its size, the next message must not join this input.
            kept[-1] = marked(kept[-1], ENDS_TURN)
        kept = [*messages[:prompt], *kept]
        return None if kept == messages else kept

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return _with_ending_marked(handler(request), request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return _with_ending_marked(await handler(request), request)

    def _tokens(self, messages: Sequence[AnyMessage]) -> int:
        return 0 if self.tokens is None else count_tokens(messages)

    def _fits(self, size: int, tokens: int) -> bool:
        return size <= (self.messages or size) and tokens <= (self.tokens or tokens)


def _with_ending_marked(result: ToolResult, request: ToolCallRequest) -> ToolResult:
    """Mark a `return_direct` tool's result. Nothing else would show that it ends its turn."""
    if isinstance(result, ToolMessage) and request.tool and request.tool.return_direct:
        return marked(result, ENDS_TURN)
    return result
