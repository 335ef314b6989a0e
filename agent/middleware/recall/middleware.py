"""Middleware that sends the newest turns, and quotes the older messages that bear on them."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage

from ..selector import RequestSelector
from ..values import ARCHIVE_FIELD
from .migration import Migration, StateWithArchive
from .selection import Selection

_NEEDS_A_LIMIT = (
    "RecallMiddleware needs a limit, and now does the trimming itself. Remove the trimmer or"
    " summarizer before it, and write RecallMiddleware(tokens=2000) or"
    " RecallMiddleware(messages=6). Whatever a trimmer removes can no longer be recalled."
)


class RecallMiddleware(RequestSelector):
    """Send the newest turns, and a quotation of the older messages that bear on the current one.

    The stored messages do not change. It can recall only what is in the list that it is handed,
    so use it in place of a trimmer, and put it after any middleware that redacts a request.

    Example:
        agent = create_agent(model, tools, middleware=[RecallMiddleware(tokens=4000)])

    Args:
        tokens: The most tokens in a call, apart from the system prompt. Only the current input
            and the newest tool round may pass it.
        messages: The most messages in the newest turns. The current turn stays whole.
        budget: The most tokens in one quotation.
    """

    state_schema = StateWithArchive

    def __init__(
        self, *, tokens: int | None = None, messages: int | None = None, budget: int = 1500
    ) -> None:
        if tokens is None and messages is None:
            raise ValueError(_NEEDS_A_LIMIT)
        if any(limit is not None and limit < 1 for limit in (tokens, messages, budget)):
            raise ValueError("tokens, messages and budget must be at least 1")
        self.tokens, self.messages, self.budget = tokens, messages, budget

    def select(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        return Selection(messages, self.tokens, self.messages, self.budget).request()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if not request.state.get(ARCHIVE_FIELD):
            return super().wrap_model_call(request, handler)
        migration = Migration(request)
        migration.read()
        response = super().wrap_model_call(migration.request(), handler)
        migration.save()
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        if not request.state.get(ARCHIVE_FIELD):
            return await super().awrap_model_call(request, handler)
        migration = Migration(request)
        await migration.aread()
        response = await super().awrap_model_call(migration.request(), handler)
        migration.save()
        return response
