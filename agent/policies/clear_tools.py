"""LangChain's request editor, made to drop the thinking that its edits leave stale."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents import middleware
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from .thinking import bound_response, unchanged, without_stale


class ContextEditingMiddleware(middleware.ContextEditingMiddleware[Any, Any]):
    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        def call(edited: ModelRequest[Any]) -> ModelResponse[Any]:
            sent = without_stale(edited, trusted=unchanged(request.messages, edited.messages))
            return bound_response(handler(sent), sent)

        return super().wrap_model_call(request, call)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | AIMessage:
        async def call(edited: ModelRequest[Any]) -> ModelResponse[Any]:
            sent = without_stale(edited, trusted=unchanged(request.messages, edited.messages))
            return bound_response(await handler(sent), sent)

        return await super().awrap_model_call(request, call)
