"""From messages as a file gives them to conversations that can be replayed."""

import re
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from ...problems import Problem
from ...values import Message, Role, ToolCall
from .conversation import Conversation, Transcript
from .notes import Notes, at_line, excerpt

MAX_MESSAGES = 200_000

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Entry:
    """A message whose ids may still be absent or reused."""

    line: int
    role: Role
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str = ""
    name: str = ""
    summary: Literal["summarization", "pin"] | None = None


@dataclass(slots=True)
class Draft:
    line: int
    name: str
    entries: list[Entry] = field(default_factory=list)


def too_many(line: int) -> Problem:
    cause = Problem("There are over {limit} messages. Split the file.", limit=MAX_MESSAGES)
    return at_line(line, cause)


class Assembly:
    """Collects what a reader finds."""

    def __init__(self, pause: Callable[[], None]) -> None:
        self.pause = pause
        self.notes = Notes()
        self.formats: dict[str, None] = {}
        self._drafts: list[Draft] = []
        self._size = 0

    def start(self, line: int, name: str = "") -> Draft:
        if len(self._drafts) == MAX_MESSAGES:
            raise too_many(line)
        self._drafts.append(Draft(line, name or str(len(self._drafts) + 1)))
        return self._drafts[-1]

    def add(self, draft: Draft, entry: Entry, *, continues: bool = False) -> None:
        """With `continues`, the entry holds calls that belong to the assistant message before."""
        self.pause()
        self._size += 1
        if self._size > MAX_MESSAGES:
            raise too_many(entry.line)
        if continues and draft.entries and draft.entries[-1].role == "assistant":
            draft.entries[-1].calls += entry.calls
        else:
            draft.entries.append(entry)

    def finish(self, default_format: str) -> Transcript:
        # A conversation with nothing to replay stays, so that the others keep their positions.
        conversations = tuple(map(self._conversation, self._drafts))
        if not any(conversation.messages for conversation in conversations):
            raise Problem("No messages were found.")
        found = ", ".join(self.formats) or default_format
        return Transcript(found, conversations, self.notes.problems())

    def _conversation(self, draft: Draft) -> Conversation:
        messages: list[Message] = []
        waiting = _Round([], 0, draft.line)
        for entry in draft.entries:
            self.pause()
            line, number = entry.line, len(messages) + 1
            calls: tuple[ToolCall, ...] = ()
            call_id = None
            if entry.calls:
                self._note_unanswered(waiting)
                waiting = _Round(entry.calls, number, line)
                calls = tuple(
                    ToolCall(*(self._clean(part, line) for part in (c.id, c.name, c.arguments)))
                    for c in waiting.calls
                )
            elif entry.role == "tool":
                if not (call := waiting.answer(entry)):
                    self.notes.add(line, Problem("A tool result with no call was left out."))
                    continue
                call_id = self._clean(call.id, line)
            elif not entry.text.strip():
                self.notes.add(line, Problem("A message is empty."))
            message = Message(
                id=f"m{number}",
                role=entry.role,
                text=self._clean(entry.text, line),
                tool_calls=calls,
                tool_call_id=call_id,
                name=self._clean(entry.name, line) or None,
                summary=entry.summary,
            )
            messages.append(message)
        if messages and not messages[-1].tool_calls:
            self._note_unanswered(waiting)
        if all(message.role != "assistant" for message in messages):
            self.notes.add(draft.line, Problem("A conversation has no assistant message."))
        return Conversation(excerpt(draft.name), tuple(messages))

    def _note_unanswered(self, waiting: "_Round") -> None:
        for _ in waiting.unanswered:
            self.notes.add(waiting.line, Problem("A tool call has no result."))

    def _clean(self, text: str, line: int) -> str:
        # Half of an emoji, as left by cutting a text short, cannot be stored or printed.
        text, replaced = _SURROGATE.subn("\ufffd", text)
        if replaced:
            self.notes.add(line, Problem("A broken character (a lone surrogate) was replaced."))
        return text


class _Round:
    """The calls of one assistant message, waiting for their results."""

    def __init__(self, recorded: list[ToolCall], number: int, line: int) -> None:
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
        self.calls = tuple(self.unanswered.values())

    def answer(self, result: Entry) -> ToolCall | None:
        """The first waiting call that the result can belong to."""
        by_id = [("id", result.call_id), ("id", "")]
        for key in by_id if result.call_id else [("name", result.name), ("any", "")]:
            queue = self._queues[key]
            while queue:
                if call := self.unanswered.pop(queue.popleft(), None):
                    return call
        return None
