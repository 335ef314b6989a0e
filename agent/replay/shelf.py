"""Conversations on the disk, so that a comparison holds one at a time and its results none."""

import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

from ..values import Message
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
                pickle.dump(messages[at : at + _BATCH], self._file)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: Any) -> Any:
        messages: list[Message] = []
        with self._lock:
            name, length = self._heading(position)
            while len(messages) < length:
                messages += pickle.load(self._file)
        return Conversation(name, tuple(messages))

    def name(self, position: int) -> str:
        with self._lock:
            return self._heading(position)[0]

    def _heading(self, position: int) -> tuple[str, int]:
        self._file.seek(self._starts[position])
        heading: tuple[str, int] = pickle.load(self._file)
        return heading
