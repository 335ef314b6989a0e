"""From messages as a file gives them to conversations that can be replayed."""

import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

from ...middleware.values import Message, ToolCall
from ...problems import Problem
from .conversation import Conversation, Probe, Transcript
from .notes import Notes, at_line, excerpt

T = TypeVar("T")

MAX_MESSAGES, PUBLIC_MESSAGES = 200_000, 100_000
# A record of tiny values, such as `[],[],`, takes thirty times its size to hold.
MAX_MARKS, PUBLIC_MARKS = 3_000_000, 500_000
PUBLIC_MESSAGE_MB = 4

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Draft:
    line: int
    name: str
    entries: list[tuple[int, list[Message]]] = field(default_factory=list)
    """Each message's line and parts. The ids of calls may still be absent or reused."""
    reply: list[Message] | None = None
    """The parts of the assistant's message, while only tool results have followed it."""
    probes: tuple[Probe, ...] = ()

    @property
    def last_role(self) -> str | None:
        return self.entries[-1][1][0].role if self.entries else None


def drained(items: list[T]) -> Iterator[T]:
    """Empties the list on the way, so that what is made of it can take its room."""
    items.reverse()
    while items:
        yield items.pop()


class Assembly:
    """Collects what a reader finds, within the limits."""

    def __init__(self, *, public: bool) -> None:
        self.notes = Notes()
        self.max_marks = PUBLIC_MARKS if public else MAX_MARKS
        self._max_messages = PUBLIC_MESSAGES if public else MAX_MESSAGES
        self._max_length = PUBLIC_MESSAGE_MB * 1_000_000 if public else sys.maxsize
        self._drafts: list[Draft] = []
        self._size = 0

    def check_count(self, line: int, count: int) -> None:
        if count > (limit := self._max_messages):
            cause = Problem("There are over {limit} messages. Split the file.", limit=limit)
            raise at_line(line, cause)

    def check_length(self, line: int, length: int) -> None:
        if length > self._max_length:
            raise at_line(line, Problem("A message is over {limit} MB.", limit=PUBLIC_MESSAGE_MB))

    def count(self, line: int, text: str, parts: int) -> None:
        """A message or a probe, towards the limits."""
        self._size += max(1, parts)
        self.check_count(line, self._size)
        self.check_length(line, len(text))

    def start(self, line: int, name: str = "") -> Draft:
        self.check_count(line, len(self._drafts) + 1)
        self._drafts.append(Draft(line, name or str(len(self._drafts) + 1)))
        return self._drafts[-1]

    def add(self, draft: Draft, line: int, message: Message, *, joins: bool = False) -> None:
        """With `joins`, or with the same id, it is one more part of the assistant's message."""
        self.count(line, message.text, len(message.tool_calls))
        joins |= bool(draft.reply and message.id and message.id == draft.reply[0].id)
        if joins and draft.reply and message.role == "assistant":
            draft.reply.append(message)
            return
        draft.entries.append((line, parts := [message]))
        if message.role != "tool":
            draft.reply = parts if message.role == "assistant" else None

    def finish(self) -> Transcript:
        # A conversation with nothing to replay stays, so that the others keep their positions.
        conversations = tuple(map(self._conversation, drained(self._drafts)))
        if not any(conversation.messages for conversation in conversations):
            raise Problem("No messages were found.")
        return Transcript(conversations, self.notes.problems())

    def _conversation(self, draft: Draft) -> Conversation:
        messages: list[Message] = []
        waiting = _Round((), 0, draft.line)
        for line, parts in drained(draft.entries):
            entry, number = _joined(parts), len(messages) + 1
            if entry.tool_calls:
                waiting.note_unanswered(self.notes)
                waiting = _Round(entry.tool_calls, number, line)
                entry = replace(entry, tool_calls=tuple(waiting.unanswered.values()))
            elif entry.role == "tool":
                if not (call := waiting.answer(entry)):
                    self.notes.add(line, Problem("A tool result with no call was left out."))
                    continue
                entry = replace(entry, tool_call_id=call.id)
            elif not entry.text.strip():
                if entry.thinking:
                    continue  # Reasoning that no other part of its reply joined.
                self.notes.add(line, Problem("A message is empty."))
            messages.append(self._finished(entry, number, line))
        if messages and not messages[-1].tool_calls:
            waiting.note_unanswered(self.notes)
        if all(message.role != "assistant" for message in messages):
            self.notes.add(draft.line, Problem("A conversation has no assistant message."))
        return Conversation(excerpt(draft.name), tuple(messages), draft.probes)

    def _finished(self, message: Message, number: int, line: int) -> Message:
        def clean(text: str | None) -> str:
            # Half of an emoji, as left by cutting a text short, cannot be stored or printed.
            if text and not text.isascii() and _SURROGATE.search(text):
                self.notes.add(line, Problem("A broken character (a lone surrogate) was replaced."))
                return _SURROGATE.sub("\ufffd", text)
            return text or ""

        calls = (ToolCall(*map(clean, (c.id, c.name, c.arguments))) for c in message.tool_calls)
        return replace(
            message,
            id=f"m{number}",
            text=clean(message.text),
            tool_calls=tuple(calls),
            tool_call_id=clean(message.tool_call_id) or None,
            name=clean(message.name) or None,
        )


def _joined(parts: list[Message]) -> Message:
    if len(parts) == 1:
        return parts[0]
    # A log of a streamed reply may repeat on each line what came before.
    texts = [*filter(None, (part.text for part in parts)), ""]
    text = "\n".join(this for this, later in pairwise(texts) if not later.startswith(this))
    calls = {call if call.id else id(call): call for part in parts for call in part.tool_calls}
    thinking = next((part.thinking for part in reversed(parts) if part.thinking), None)
    return replace(parts[0], text=text, tool_calls=tuple(calls.values()), thinking=thinking)


class _Round:
    """The calls of one assistant message, waiting for their results."""

    def __init__(self, recorded: tuple[ToolCall, ...], number: int, line: int) -> None:
        self.line = line
        self.unanswered: dict[str, ToolCall] = {}
        self._queues: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
        for place, call in enumerate(recorded, 1):
            call_id = call.id or f"call_{number}_{place}"
            while call_id in self.unanswered:
                call_id += f"_{place}"
            self.unanswered[call_id] = replace(call, id=call_id)
            for key in (("id", call.id), ("name", call.name), ("any", "")):
                self._queues[key].append(call_id)

    def note_unanswered(self, notes: Notes) -> None:
        for _ in self.unanswered:
            notes.add(self.line, Problem("A tool call has no result."))

    def answer(self, result: Message) -> ToolCall | None:
        """The first waiting call that the result can belong to."""
        by_id = [("id", result.tool_call_id or ""), ("id", "")]
        for key in by_id if result.tool_call_id else [("name", result.name or ""), ("any", "")]:
            queue = self._queues[key]
            while queue:
                if call := self.unanswered.pop(queue.popleft(), None):
                    return call
        return None
