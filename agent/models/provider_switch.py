"""Letting one provider's model go on with a thread that another's began."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage

from ..middleware.messages import text_of


class ProviderSwitchMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Sends another provider's replies as text and calls: its other blocks would be rejected."""

    def __init__(self, provider: str) -> None:
        self._provider = provider

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(request.override(messages=list(map(self._readable, request.messages))))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(request.override(messages=list(map(self._readable, request.messages))))

    def _readable(self, message: AnyMessage) -> AnyMessage:
        writer = message.response_metadata.get("model_provider", self._provider)
        if writer == self._provider or not isinstance(message, AIMessage):
            return message
        return AIMessage(
            text_of(message.content),
            id=message.id,
            name=message.name,
            tool_calls=message.tool_calls,
        )
