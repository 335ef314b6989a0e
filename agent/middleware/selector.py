"""The base of our middleware that computes a shorter request and leaves the state alone."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import (
    AnyMessage,
    HumanMessage,
    MessageLikeRepresentation,
    convert_to_messages,
)
from langchain_core.tools import BaseTool

from .messages import has_attachment
from .outline import Outline
from .thinking import after_rewrite, bound_response, unchanged, without_stale
from .turns import ENDS_TURN, marked

_ATTACHMENT_CAPTION = "The newest attachment, from an earlier message:"


class RequestSelector(AgentMiddleware[Any, Any]):
    def select(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        """Return what to send. It depends on nothing but the messages, and changes none."""
        raise NotImplementedError

    def shorten(self, messages: Iterable[MessageLikeRepresentation]) -> list[AnyMessage]:
        """Return the list that the model would be sent, for a node of a plain `StateGraph`."""
        given = _as_messages(messages)
        return after_rewrite(given, self.select(given))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        sent = self._shortened(request)
        return bound_response(handler(sent), sent)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        # The first call on a long thread reads all of it, which must not hold up the event loop.
        sent = await asyncio.to_thread(self._shortened, request)
        return bound_response(await handler(sent), sent)

    def _shortened(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        given = _as_messages(request.messages)
        # Nothing in the messages would show that these tools end their turns.
        if ending := {t.name for t in request.tools if isinstance(t, BaseTool) and t.return_direct}:
            given = [
                marked(m, ENDS_TURN) if m.type == "tool" and m.name in ending else m for m in given
            ]
        selected = self.select(given)
        return without_stale(
            request.override(messages=selected), trusted=unchanged(given, selected)
        )


def _as_messages(given: Iterable[MessageLikeRepresentation]) -> list[AnyMessage]:
    """Convert the dicts and pairs that an earlier hook, or a graph with a plain list, hands on."""
    return cast(list[AnyMessage], convert_to_messages(given))


def added_message(content: str | list[Any], source: str) -> AnyMessage:
    """Build a message with no id, since LangChain would make up another for each request."""
    return HumanMessage(content, id=None, additional_kwargs={"lc_source": source})


def newest_attachment(outlines: Sequence[Outline]) -> int | None:
    """Return the position of the last picture or file from a user or a tool."""
    for at in reversed(range(len(outlines))):
        if outlines[at].has_attachment and outlines[at].role in ("user", "tool"):
            return at
    return None


def attachments_alone(message: AnyMessage, source: str) -> AnyMessage:
    """No text can stand in for a picture, so it is sent on without the rest of its message."""
    blocks = [block for block in message.content if has_attachment([block])]
    caption = {"type": "text", "text": _ATTACHMENT_CAPTION}
    return added_message([caption, *blocks], source)
