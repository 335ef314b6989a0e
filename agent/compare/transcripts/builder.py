"""Turn messages as a file gives them into conversations that can be replayed.

The parts of one reply are joined, every message and call gets an id, and results find their calls.
"""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from ...analysis.probes import Probe
from ...middleware.values import Message, ToolCall
from ...problems import Problem
from .conversation import Conversation, Definitions, Transcript
from .definitions import traced_definitions
from .notes import Notes, excerpt
from .spans import RawSpan, SpanStore

_SURROGATE = re.compile("[\ud800-\udfff]")


class DraftMessage(NamedTuple):
    line: int
    parts: list[Message]
    """A log may give one reply in several parts. The ids of calls may be absent or reused."""


@dataclass(slots=True)
class DraftConversation:
    line: int
    name: str
    messages: list[DraftMessage] = field(default_factory=list)
    open_reply: DraftMessage | None = None
    """The assistant's last message, while only tool results have followed it."""
    probes: list[Probe] = field(default_factory=list)
    tools: Definitions = ()

    @property
    def last_role(self) -> str | None:
        return self.messages[-1].parts[0].role if self.messages else None


class TranscriptBuilder:
    """Collects what a reader finds, up to a limit on messages."""

    def __init__(self, max_messages: int, notes: Notes | None = None) -> None:
        self.notes = notes or Notes()
        self.spans = SpanStore()
        self._max_messages = max_messages
        self._drafts: list[DraftConversation] = []
        self._message_count = 0
        self._definitions: dict[str, Definitions] = {}

    def scratch(self) -> "TranscriptBuilder":
        """Return a builder with the same notes, for messages that may never join a conversation."""
        return TranscriptBuilder(self._max_messages, self.notes)

    def add_spans(self, spans: list[RawSpan]) -> None:
        """Keep a tracing service's spans, which `sessions.py` turns into conversations."""
        self.check_count(self.spans.count + len(spans))
        for span in spans:
            tools = span.tools or traced_definitions(span.input)
            self.spans.add(span._replace(tools=self.shared(tools)), self.notes.line)

    def shared(self, tools: Definitions) -> Definitions:
        """Keep one copy of a list of definitions, however many requests have it."""
        return self._definitions.setdefault(repr(tools), tools)

    def start(self, name: str = "") -> DraftConversation:
        """Start a conversation. One without a name is called by its number."""
        number = len(self._drafts) + 1
        self.check_count(number)
        draft = DraftConversation(self.notes.line, name or str(number))
        self._drafts.append(draft)
        return draft

    def add(self, draft: DraftConversation, message: Message, *, joins: bool = False) -> None:
        """Add a message. It joins the open reply if `joins` is set, or if their ids are equal."""
        self.count(len(message.tool_calls) or 1)
        reply = draft.open_reply
        has_same_id = reply and message.id and message.id == reply.parts[0].id
        if reply and message.role == "assistant" and (joins or has_same_id):
            reply.parts.append(message)
            return
        added = DraftMessage(self.notes.line, [message])
        draft.messages.append(added)
        if message.role == "assistant":
            draft.open_reply = added
        elif message.role != "tool":
            draft.open_reply = None

    def count(self, messages: int) -> None:
        self._message_count += messages
        self.check_count(self._message_count)

    def check_count(self, count: int) -> None:
        """Refuse the file if this many messages would be over the limit."""
        if count > self._max_messages:
            raise Problem(
                "There are over {limit} messages. Split the file.", limit=self._max_messages
            )

    def finish(self) -> Transcript:
        # A conversation with nothing to replay stays, so that the others keep their positions.
        conversations = tuple(_conversation(draft, self.notes) for draft in self._drafts)
        if not any(conversation.messages for conversation in conversations):
            raise Problem("No messages were found.")
        return Transcript(conversations, self.notes.problems())


def _conversation(draft: DraftConversation, notes: Notes) -> Conversation:
    messages: list[Message] = []
    pending = _PendingCalls((), 0, draft.line)
    for line, parts in draft.messages:
        notes.line = line
        message = _joined(parts)
        number = len(messages) + 1
        if message.tool_calls:
            pending.note_unanswered(notes)
            pending = _PendingCalls(message.tool_calls, number, line)
            message = replace(message, tool_calls=tuple(pending.calls.values()))
        elif message.role == "tool":
            call = pending.pop_call_of(message)
            if call is None:
                notes.add(Problem("A tool result with no call was left out."))
                continue
            message = replace(message, tool_call_id=call.id)
        elif not message.text.strip():
            if message.thinking:
                continue  # This is reasoning that no other part of its reply joined.
            notes.add(Problem("A message is empty."))
        messages.append(_storable(message, f"m{number}", notes))
    draft.messages.clear()  # Otherwise every message of the file would be held twice.

    # A recording may well end on a call, before its result came.
    if messages and not messages[-1].tool_calls:
        pending.note_unanswered(notes)
    if all(message.role != "assistant" for message in messages):
        notes.add(Problem("A conversation has no assistant message."), draft.line)
    return Conversation(excerpt(draft.name), tuple(messages), tuple(draft.probes), draft.tools)


def _joined(parts: list[Message]) -> Message:
    """Join the parts of one reply. A log of a streamed reply may repeat what came before."""
    if len(parts) == 1:
        return parts[0]
    texts = [part.text for part in parts if part.text]
    unrepeated = [text for text, later in pairwise([*texts, ""]) if not later.startswith(text)]
    thinking = next((part.thinking for part in reversed(parts) if part.thinking), None)
    calls = [call for part in parts for call in part.tool_calls]
    # Two equal calls without an id may be two calls.
    distinct = {call if call.id else position: call for position, call in enumerate(calls)}
    text = "\n".join(unrepeated)
    return replace(parts[0], text=text, tool_calls=tuple(distinct.values()), thinking=thinking)


def _storable(message: Message, message_id: str, notes: Notes) -> Message:
    """Give the message its id, and replace each half of an emoji that a cut text has left."""

    def clean(text: str | None) -> str:
        if text and not text.isascii() and _SURROGATE.search(text):
            notes.add(Problem("A broken character (a lone surrogate) was replaced."))
            return _SURROGATE.sub("\ufffd", text)
        return text or ""

    calls = tuple(
        ToolCall(clean(call.id), clean(call.name), clean(call.arguments))
        for call in message.tool_calls
    )
    return replace(
        message,
        id=message_id,
        text=clean(message.text),
        tool_calls=calls,
        tool_call_id=clean(message.tool_call_id) or None,
        name=clean(message.name) or None,
    )


class _PendingCalls:
    """The calls of one reply that have no result yet. Each gets an id that no other has."""

    def __init__(self, recorded: tuple[ToolCall, ...], message_number: int, line: int) -> None:
        self.calls: dict[str, ToolCall] = {}
        self._line = line
        # The new ids, in order, under each thing by which a result may find its call.
        self._queues: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
        for position, call in enumerate(recorded, 1):
            call_id = call.id or f"call_{message_number}_{position}"
            while call_id in self.calls:
                call_id += f"_{position}"
            self.calls[call_id] = replace(call, id=call_id)
            for key in (("id", call.id), ("name", call.name), ("any", "")):
                self._queues[key].append(call_id)

    def pop_call_of(self, result: Message) -> ToolCall | None:
        """Remove and return the first call that the result can belong to."""
        if result.tool_call_id:
            keys = [("id", result.tool_call_id), ("id", "")]
        else:
            keys = [("name", result.name or ""), ("any", "")]
        for key in keys:
            queue = self._queues[key]
            while queue:
                call_id = queue.popleft()
                if call_id in self.calls:
                    return self.calls.pop(call_id)
        return None

    def note_unanswered(self, notes: Notes) -> None:
        for _ in self.calls:
            notes.add(Problem("A tool call has no result."), self._line)
