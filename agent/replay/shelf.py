"""Conversations on the disk, so that a comparison holds one at a time and its results none."""

import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import Any

from ..values import Message, Thinking, ToolCall
from .pausing import Pause, go_on
from .transcripts.conversation import Conversation

_BATCH = 500


class Shelf(Sequence[Conversation]):
    """Its file has no name, and goes when the shelf does. Nothing else can write those pickles."""

    def __init__(self, conversations: Iterable[Conversation], pause: Pause = go_on) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts = array("Q")
        self._lock = threading.Lock()
        for conversation in conversations:
            self._starts.append(self._file.seek(0, os.SEEK_END))
            messages = conversation.messages
            pickle.dump((conversation.name, len(messages)), self._file)
            for at in range(0, len(messages), _BATCH):
                pause()
                pickle.dump(list(map(_row, messages[at : at + _BATCH])), self._file)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: Any) -> Any:
        messages: list[Message] = []
        with self._lock:
            name, length = self._heading(position)
            while len(messages) < length:
                messages += map(_message, pickle.load(self._file))
        return Conversation(name, tuple(messages))

    def name(self, position: int) -> str:
        with self._lock:
            return self._heading(position)[0]

    def _heading(self, position: int) -> tuple[str, int]:
        self._file.seek(self._starts[position])
        heading: tuple[str, int] = pickle.load(self._file)
        return heading


def _row(message: Message) -> tuple[Any, ...]:
    """What a replay uses. Plain tuples load faster than objects, and leave nothing in memory."""
    calls = [(call.id, call.name, call.arguments) for call in message.tool_calls]
    rest = (message.tool_call_id, message.name, message.summary)
    thinking = message.thinking and astuple(message.thinking)
    return message.id, message.role, message.text, calls, rest, thinking


def _message(row: tuple[Any, ...]) -> Message:
    id_, role, text, calls, (call_id, name, summary), thinking = row
    made = tuple(ToolCall(*call) for call in calls)
    thinking = thinking and Thinking(*thinking)
    return Message(id_, role, text, made, call_id, name, summary, thinking=thinking)
