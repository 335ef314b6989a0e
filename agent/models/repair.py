"""Middleware that repairs each request of a column, so that the provider accepts it.

A column's model and policy can change in the middle of a thread, and the history that the earlier
ones left can break the provider's rules.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage

from ..middleware.messages import to_message
from ..middleware.thinking import bind_response, without_stale_thinking
from ..to_langchain import to_langchain


class ProviderSwitchMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Send another provider's replies as text and calls. Their other blocks would be rejected."""

    def __init__(self, provider: str) -> None:
        self._provider = provider

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._repair(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(self._repair(request))

    def _repair(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        return request.override(messages=[self._readable(message) for message in request.messages])

    def _readable(self, message: AnyMessage) -> AnyMessage:
        author = message.response_metadata.get("model_provider", self._provider)
        if author == self._provider or not isinstance(message, AIMessage):
            return message
        return to_langchain(replace(to_message(message), thinking=None))


class StaleThinkingMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Drop the thinking of Claude's that has become stale, whichever middleware made it so."""

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        sent = without_stale_thinking(request, trusted=0)
        return bind_response(handler(sent), sent)
