"""Keeping Claude's thinking blocks out of requests in which they no longer hold."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from .binding import binding, stale_thinking
from .messages import BINDING, compact_json, signature_of, to_message
from .turns import AnyKind, marked


class StaleThinkingMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Goes last, where it sees each request as it is sent, whatever policy made it so."""

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        sent = without_stale(request, trusted=0)
        return bound_response(handler(sent), sent)


def bound(
    reply: AnyKind, sent: Sequence[BaseMessage], tools: Sequence[Any] | None = None
) -> AnyKind:
    """The reply with a note of what its thinking follows. No model is sent the note."""
    if BINDING in reply.response_metadata or not _has_thinking(reply):
        return reply
    note = binding(map(to_message, sent))
    if tools is not None:
        note.append(_digest(tools))
    return marked(reply, BINDING, note)


def after_rewrite(before: Sequence[AnyMessage], after: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The rewritten history, without the thinking from its first change on."""
    same = unchanged(before, after)
    return [*after[:same], *map(_without_thinking, after[same:])]


def unchanged(before: Sequence[AnyMessage], after: Sequence[AnyMessage]) -> int:
    """How many leading messages the two lists share."""
    pairs = enumerate(zip(before, after, strict=False))
    differing = (at for at, (old, new) in pairs if old is not new and old != new)
    return next(differing, min(len(before), len(after)))


def without_stale(request: ModelRequest[Any], *, trusted: int) -> ModelRequest[Any]:
    """Thinking that `bound` never saw stays only in the first `trusted` messages."""
    if not any(map(_has_thinking, request.messages)):
        return request
    sent = _sent(request)
    system = len(sent) - len(request.messages)
    read = list(map(to_message, sent))
    stale = set(stale_thinking(read, trusted=trusted + system, tools=_digest(request.tools)))
    numbered = enumerate(request.messages, system)
    return request.override(
        messages=[
            _without_thinking(message) if at in stale else message for at, message in numbered
        ]
    )


def bound_response(response: ModelResponse[Any], request: ModelRequest[Any]) -> ModelResponse[Any]:
    response.result = [bound(message, _sent(request), request.tools) for message in response.result]
    return response


def _sent(request: ModelRequest[Any]) -> list[AnyMessage]:
    return (
        [request.system_message, *request.messages] if request.system_message else request.messages
    )


def _digest(tools: Sequence[Any]) -> str:
    schemas = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools]
    content = compact_json(schemas).encode(errors="surrogatepass")
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def _has_thinking(message: BaseMessage) -> bool:
    blocks = message.content if isinstance(message.content, list) else ()
    return any(signature_of(block, message.response_metadata) for block in blocks)


def _without_thinking(message: AnyKind) -> AnyKind:
    if not _has_thinking(message):
        return message
    rest = [
        block for block in message.content if not signature_of(block, message.response_metadata)
    ]
    return message.model_copy(update={"content": rest})
