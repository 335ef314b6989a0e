"""What `recall` and `pin` share. Both compute a shorter request, and leave the state alone."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

import ormsgpack
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, HumanMessage, convert_to_messages
from langchain_core.tools import BaseTool

from .messages import has_attachment, text_of, to_message
from .recorder.task import SelectedMessages, note_selection
from .thinking import after_rewrite, bind_response, shared_length, without_stale_thinking
from .tokens import is_estimated, message_tokens
from .turns import ENDS_TURN, marked
from .values import Role
from .wording import wording_for

T = TypeVar("T")

_MAX_KNOWN = 100_000
_PACKING = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_BIG_INT


class RequestSelector(AgentMiddleware[Any, Any]):
    """The base of a `wrap_model_call` hook, sync and async, that sends what `select` returns."""

    selector: ClassVar[str]
    """The name by which the record of a call says who chose its messages."""

    def select(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        """Return what to send. It depends on nothing but the messages, and changes none."""
        raise NotImplementedError

    def shorten(self, messages: Iterable[Any]) -> list[AnyMessage]:
        """Return the list that the model would be sent, for a node of a plain `StateGraph`."""
        given = cast(list[AnyMessage], convert_to_messages(messages))
        selected = after_rewrite(given, self.select(given))
        note_selection(SelectedMessages(self.selector, selected))
        return selected

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        sent = self._shorten_request(request)
        return bind_response(handler(sent), sent)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        # The first call on a long thread reads all of it, which must not hold up the event loop.
        sent = await asyncio.to_thread(self._shorten_request, request)
        return bind_response(await handler(sent), sent)

    def _shorten_request(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        # An earlier hook may have handed on dicts or pairs.
        given = cast(list[AnyMessage], convert_to_messages(request.messages))
        _mark_endings(given, request.tools)
        selected = self.select(given)
        shortened = request.override(messages=selected)
        shortened = without_stale_thinking(shortened, trusted=shared_length(given, selected))
        is_from_state = request.messages == request.state.get("messages")
        note_selection(SelectedMessages(self.selector, shortened.messages, is_from_state))
        return shortened


def _mark_endings(messages: list[AnyMessage], tools: Iterable[Any]) -> None:
    """Mark the results of `return_direct` tools. Nothing else would show that they end a turn."""
    names = {tool.name for tool in tools if isinstance(tool, BaseTool) and tool.return_direct}
    if not names:
        return
    for at, message in enumerate(messages):
        if message.type == "tool" and message.name in names:
            messages[at] = marked(message, ENDS_TURN)


class Outline(NamedTuple):
    """What is known of a message without reading its text again."""

    digest: int
    """The digest is equal for messages that read the same and were counted the same way."""
    role: Role
    tokens: int
    is_summary: bool
    has_attachment: bool


_known: dict[int, Outline] = {}


def outlines_of(messages: Sequence[AnyMessage]) -> list[Outline]:
    """Return each message's outline. A message is parsed and counted only when it is new."""
    outlines = []
    estimated = is_estimated()
    for message in messages:
        digest = hash((_pack(message), estimated))
        outlines.append(_known.get(digest) or _new_outline(message, digest))
    if estimated != is_estimated():
        # The vocabulary has loaded meanwhile, so some messages were counted without it.
        _known.clear()
        return outlines_of(messages)
    return outlines


def _pack(message: AnyMessage) -> bytes | str:
    """Serialize every field that `to_message` takes a role, a name or a text from."""
    fields = vars(message)
    content = (
        fields["type"],
        fields["name"],
        fields["content"],
        fields["additional_kwargs"],
        fields.get("role"),
        fields.get("tool_calls"),
        fields.get("invalid_tool_calls"),
    )
    try:
        return ormsgpack.packb(content, default=str, option=_PACKING)
    except TypeError:
        # MessagePack refuses half of a surrogate pair, and very deep nesting.
        return repr(content)


def _new_outline(message: AnyMessage, digest: int) -> Outline:
    if len(_known) >= _MAX_KNOWN:
        _known.clear()
    parsed = to_message(message)
    tokens, is_summary = message_tokens(parsed), bool(parsed.summary)
    outline = Outline(digest, parsed.role, tokens, is_summary, has_attachment(message.content))
    _known[digest] = outline
    return outline


def added_message(content: str | list[Any], source: str) -> AnyMessage:
    """Build a message with no id, since LangChain would make up another id for each request."""
    return HumanMessage(content, id=None, additional_kwargs={"lc_source": source})


def newest_attachment(outlines: Sequence[Outline]) -> int | None:
    """Return the position of the last picture or file from a user or a tool."""
    for at in reversed(range(len(outlines))):
        if outlines[at].has_attachment and outlines[at].role in ("user", "tool"):
            return at
    return None


def attachments_alone(message: AnyMessage, source: str) -> AnyMessage:
    """Return a message that has only the attachments. No text could stand in for a picture."""
    blocks = [block for block in message.content if has_attachment([block])]
    caption = {"type": "text", "text": wording_for([text_of(message.content)]).attachment}
    return added_message([caption, *blocks], source)


class LruCache(Generic[T]):
    """A cache that drops its least recently used values once their sizes together pass `limit`.

    A key must be a digest of all that its value was computed from. A value then cannot outlive
    the deletion or the redaction of a message.
    """

    def __init__(self, limit: int, size_of: Callable[[T], int]) -> None:
        self._limit = limit
        self._size_of = size_of
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: Hashable, value: T) -> T:
        with self._lock:
            if key not in self._values:
                self._values[key] = value
                self._size += self._size_of(value)
            while self._size > self._limit:
                _, oldest = self._values.popitem(last=False)
                self._size -= self._size_of(oldest)
        return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self._size = 0
