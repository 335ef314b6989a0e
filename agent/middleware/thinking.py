"""Keeping Claude's thinking blocks out of the requests in which they have become stale.

Anthropic accepts a thinking block only after the very tools and messages that the block first
followed. Earlier thinking may be removed from the start or the end, but the blocks that are sent
must have no gap. Anthropic's docs call this preserved thinking.

So each reply with thinking gets a binding: a note of what the model had been sent. A later request
keeps the thinking only if the binding still holds.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .messages import BINDING, compact_json, signature_of, to_message
from .turns import MessageT, marked
from .values import Message

if TYPE_CHECKING:  # The commands check stored histories, and must not wait for LangChain's import.
    from langchain.agents.middleware import ModelRequest, ModelResponse
    from langchain_core.messages import AnyMessage, BaseMessage

_DIGEST_BYTES = 12


class _Prefix:
    """The messages of a request up to some point: their digest, and their last signature."""

    def __init__(self) -> None:
        self.hash = hashlib.blake2b(digest_size=_DIGEST_BYTES)
        self.last_signature = ""

    def add(self, message: Message, *, with_thinking: bool = True) -> None:
        said = compact_json([message.role, message.full_text, message.tool_call_id])
        self.hash.update(said.encode(errors="surrogatepass"))
        if message.thinking and with_thinking:
            self.last_signature = message.thinking.signature


def stale_thinking(
    sent: Sequence[Message], *, trusted: int, tools: str | None = None
) -> Iterator[int]:
    """Yield the positions of the messages whose thinking would get the request rejected.

    Thinking with no binding passes only among the first `trusted` messages. `tools` is a digest
    of the request's tools, if they are known.
    """
    if not any(message.thinking for message in sent):
        return
    prefix = _Prefix()
    for at, message in enumerate(sent):
        thinking = message.thinking
        if thinking is None:
            is_valid = True
        elif tools and thinking.tools and tools != thinking.tools:
            is_valid = False
        elif thinking.prefix is None:
            is_valid = at < trusted
        else:
            has_no_gap = prefix.last_signature in ("", thinking.previous)
            is_valid = has_no_gap and thinking.prefix == prefix.hash.hexdigest()
        if not is_valid:
            yield at
        prefix.add(message, with_thinking=is_valid)


def bound(
    reply: MessageT, sent: "Sequence[BaseMessage]", tools: Sequence[Any] | None = None
) -> MessageT:
    """Return the reply with a binding to the request, if the reply has thinking."""
    if BINDING in reply.response_metadata or not _has_thinking(reply):
        return reply
    prefix = _Prefix()
    for message in sent:
        prefix.add(to_message(message))
    binding = [prefix.hash.hexdigest(), prefix.last_signature]
    if tools is not None:
        binding.append(_tools_digest(tools))
    return marked(reply, BINDING, binding)


def bind_response(
    response: "ModelResponse[Any]", request: "ModelRequest[Any]"
) -> "ModelResponse[Any]":
    sent = _with_system_message(request)
    response.result = [bound(reply, sent, request.tools) for reply in response.result]
    return response


def without_stale_thinking(request: "ModelRequest[Any]", *, trusted: int) -> "ModelRequest[Any]":
    """Return a request that Anthropic accepts. `trusted` is as in `stale_thinking`."""
    if not any(map(_has_thinking, request.messages)):
        return request
    sent = [to_message(message) for message in _with_system_message(request)]
    offset = len(sent) - len(request.messages)
    messages = list(request.messages)
    for at in stale_thinking(sent, trusted=trusted + offset, tools=_tools_digest(request.tools)):
        if at >= offset:
            messages[at - offset] = without_thinking(messages[at - offset])
    return request.override(messages=messages)


def after_rewrite(
    before: "Sequence[AnyMessage]", after: "Sequence[AnyMessage]"
) -> "list[AnyMessage]":
    """Return the rewritten history, without any thinking from its first changed message on."""
    same = shared_length(before, after)
    return [*after[:same], *map(without_thinking, after[same:])]


def shared_length(before: "Sequence[AnyMessage]", after: "Sequence[AnyMessage]") -> int:
    """Count the leading messages that the two lists share."""
    for at, (old, new) in enumerate(zip(before, after, strict=False)):
        if old is not new and old != new:
            return at
    return min(len(before), len(after))


def without_thinking(message: MessageT) -> MessageT:
    if not _has_thinking(message):
        return message
    metadata = message.response_metadata
    rest = [block for block in message.content if not signature_of(block, metadata)]
    return message.model_copy(update={"content": rest})


def _has_thinking(message: "BaseMessage") -> bool:
    if isinstance(message.content, str):
        return False
    return any(signature_of(block, message.response_metadata) for block in message.content)


def _with_system_message(request: "ModelRequest[Any]") -> "list[AnyMessage]":
    if request.system_message:
        return [request.system_message, *request.messages]
    return request.messages


def _tools_digest(tools: Sequence[Any]) -> str:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    schemas = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools]
    content = compact_json(schemas).encode(errors="surrogatepass")
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).hexdigest()
