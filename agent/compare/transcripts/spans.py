"""A run, an observation or a span of a tracing service, in the one shape that they all have."""

import json
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from .conversation import Definitions
from .names import RecordFields, field_names, spellings
from .payloads import data_in, messages_in, parsed, request_in

_DEEPEST_TRACE = 50
# Any program has a `text`, a `query` or a `result`, but only a chat has these.
_CHAT_KEYS = spellings("question answer reply user_message user_input prompt completion")

Kind = Literal["model", "tool", "side", "other"]
"""`side` is a model call that says that it is no part of the chat, as a summarizer's does."""


class RawSpan(NamedTuple):
    """What `trace_formats.py` finds in a record. An id that the record lacks is "".

    A span that names no trace has its own id as `trace`.
    """

    trace: str
    id: str
    parent: str
    session: str
    time: float
    kind: Kind
    name: str
    input: Any
    output: Any
    attributes: Collection[str] = ()
    """The names of what else it holds, for a refusal to give."""
    tools: Definitions = ()


class Span(NamedTuple):
    line: int
    id: str
    parent: str
    session: str
    time: float
    kind: Kind
    name: str
    input: tuple[str, ...]
    output: tuple[str, ...]
    """Each message is still JSON. Most spans only repeat others, and are never read further."""
    is_bare: bool
    """Whether the input is only a text, with no role to show that a user said it."""
    data: str | None
    """An output that holds no message, as JSON. None stands for one that cannot be read."""
    shows_chat: bool
    """Whether anything tells it from the span of a query or a build, which has two texts too."""
    tools: Definitions


class SpanStore:
    """Holds a file's spans until its end, because they may come in any order."""

    def __init__(self) -> None:
        self._traces: dict[str, list[Span]] = {}
        self.count = 0
        self.first_fields = ""
        """The fields of the first input and output that are objects, for a refusal to name."""
        self._messages: dict[str, str] = {}

    def add(self, raw: RawSpan, line: int) -> None:
        self.count += 1
        given, returned = parsed(raw.input), parsed(raw.output)
        if not self.first_fields:
            objects = [value for value in (given, returned) if isinstance(value, dict)]
            names = [name for value in objects for name in value]
            self.first_fields = field_names(names or raw.attributes)
        sent, answer = request_in(given, returned), messages_in(returned, "assistant")
        has_roles = not all(isinstance(message, tuple) for message in sent + answer)
        has_chat_keys = any(RecordFields(value).has(*_CHAT_KEYS) for value in (given, returned))
        span = Span(
            line=line,
            id=raw.id,
            parent=raw.parent,
            session=raw.session,
            time=raw.time,
            kind=raw.kind,
            name=raw.name,
            input=self._shared(sent),
            output=self._shared(answer),
            is_bare=all(isinstance(message, tuple) for message in sent),
            data=data_in(raw.output) if sent and not answer and raw.kind != "tool" else "",
            shows_chat=bool(raw.session) or raw.kind == "model" or has_roles or has_chat_keys,
            tools=raw.tools,
        )
        self._traces.setdefault(raw.trace or str(self.count), []).append(span)

    def by_trace(self) -> dict[str, list[Span]]:
        """Return each trace's spans. A span that names no trace belongs to that of its parent."""
        parents = {
            trace: spans[0].parent
            for trace, spans in self._traces.items()
            if spans[0].id == trace and spans[0].parent
        }
        traces: dict[str, list[Span]] = {}
        for trace, spans in self._traces.items():
            root = trace
            for _ in range(_DEEPEST_TRACE):
                root = parents.get(root, root)
            traces.setdefault(root, []).extend(spans)
        return traces

    def _shared(self, messages: list[Any]) -> tuple[str, ...]:
        """Keep one copy of each message, however many calls were sent it."""
        texts = (json.dumps(message, ensure_ascii=False) for message in messages)
        return tuple(self._messages.setdefault(text, text) for text in texts)
