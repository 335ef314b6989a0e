"""The thread that is on the page, kept between clicks so that it is not read again."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_VISITORS = 3
_holders: list[weakref.ref["Reading"]] = []
_lock = threading.Lock()


class Reading:
    """It ends with its session, or sooner when other visitors need the memory."""

    def __init__(self) -> None:
        self._results: dict[str, tuple[Hashable, Any]] = {}

    def result(self, name: str, key: Hashable | None, work: Callable[[], T]) -> T:
        """The last result of each name is kept, unless its `key` is `None`."""
        results = self._results
        if key is None or results.get(name, (None,))[0] != key:
            # Dropped first, so that the old and the new are never in memory together.
            results.pop(name, None)
            if key is None:
                return work()
            self._take_a_place()
            results[name] = (key, work())
        value: T = results[name][1]
        return value

    def forget(self) -> None:
        self._results = {}

    def _take_a_place(self) -> None:
        with _lock:
            _holders[:] = [held for held in _holders if held() not in (None, self)]
            _holders.append(weakref.ref(self))
            if len(_holders) > _MOST_VISITORS and (oldest := _holders.pop(0)()):
                oldest.forget()
