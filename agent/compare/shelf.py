"""Values on the disk, so that a comparison holds one at a time and its results none."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from ..middleware.values import Message, ToolCall
from .pausing import Pause, go_on

T = TypeVar("T")


class Shelf(Sequence[T]):
    """Its file has no name, and goes when the shelf does. Nothing else can write those pickles."""

    def __init__(self, values: Iterable[T], pause: Pause = go_on) -> None:
        def by_fields(value: Any) -> tuple[Any, ...]:
            pause()
            return type(value), tuple(getattr(value, name) for name in value.__slots__)

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts: list[int] = []
        self._lock = threading.Lock()
        pickler = pickle.Pickler(self._file)
        pickler.fast = True  # Or it holds on to all that it has written.
        pickler.dispatch_table = {Message: by_fields, ToolCall: by_fields}
        for value in values:
            self._starts.append(self._file.tell())
            pickler.dump(value)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: Any) -> Any:
        with self._lock:
            self._file.seek(self._starts[position])
            return pickle.load(self._file)
