"""The Store as one user has it: what their threads wrote, and the items that seem to be theirs."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from weakref import WeakKeyDictionary, finalize

from ..checkpoints.backends import StoreItem
from ..checkpoints.reader import History
from ..values import UPDATE_NODE, Step, StoreWrite
from .fields import mentioned_in, texts_of
from .matching import IndexedText
from .reasons import Place
from .search import Search

_MOST_LISTED_ITEMS = 20
_MOST_SHARED_ITEMS = 1_000


def store_items_with(history: History, fact: str) -> list[StoreItem]:
    """Return the first few items of the Store that hold the fact, whoever they belong to."""
    found = (item for item in history.backend.store_items() if mentioned_in(item.value, fact))
    return list(islice(found, _MOST_LISTED_ITEMS))


def has_unrecorded_store(history: History, line: Sequence[Step]) -> bool:
    """Return whether there is a Store, and these steps may have written to it unrecorded."""
    runs = (step for step in line if step.nodes not in ((), (UPDATE_NODE,)))
    return history.has_store and not all(step.records_store for step in runs)


class UserStore:
    """The Store for a thread, and for the other threads with its `user_id`."""

    def __init__(self, history: History, thread: str) -> None:
        self._history = history
        self._thread = thread

    @cached_property
    def threads(self) -> list[str]:
        return self._history.threads_of_user(self._thread)

    @cached_property
    def writes(self) -> list[StoreWrite]:
        """The recorded writes, oldest first."""
        if not self._history.records_store:
            return []
        # A fork has copies of its origin's writes. This thread comes last, so its own copy stays.
        threads = [*(thread for thread in self.threads if thread != self._thread), self._thread]
        writes = {w.id: w for thread in threads for w in self._history.store_writes(thread)}
        return [writes[name] for name in sorted(writes)]

    def erasures(self, search: Search) -> dict[str, StoreWrite]:
        """Return the last write that took each fact out of an item, unless an item has it now."""
        erasures: dict[str, StoreWrite] = {}
        held: dict[tuple[str, str], set[str]] = {}
        for write in self.writes:
            after = held[write.namespace, write.key] = search.in_value(write.after)
            erasures.update(dict.fromkeys(search.in_value(write.before) - after, write))
        still_held = set().union(*held.values())
        return {fact: write for fact, write in erasures.items() if fact not in still_held}

    def ever_held(self, search: Search) -> set[str]:
        facts = search.in_value([write.after for write in self.writes])
        if not self._history.has_store:
            return facts
        if self._history not in _indexes:
            _indexes[self._history] = _OwnerIndex(self._history)
        index = _indexes[self._history]
        settings = self._history.configurable(self._thread)
        owners = [settings["user_id"]] if "user_id" in settings else list(settings.values())
        texts = list(index.texts_of_owners([self._thread, *map(str, owners)]))
        if texts or "user_id" in settings:
            return facts | search.in_value(texts)
        # No checkpoint holds a run's context, so nothing tells which items are this user's.
        return facts | search.in_indexed(index.shared)

    def place_of(self, write: StoreWrite, steps: Sequence[Step]) -> Place | None:
        """Return the step that made a write. `steps` are those of this thread."""
        other_thread = write.thread if write.thread != self._thread else ""
        if other_thread:
            steps = self._history.steps(other_thread)
        for step in steps:
            if any(
                each.id == write.id for each in step.store_writes + step.unfinished_store_writes
            ):
                return Place(step.turn, write.node, step.checkpoint, other_thread)
        return None


class _OwnerIndex:
    """Finds a Store's items by any part of their namespace, or by their key.

    It is a temporary database, so that a Store of any size is read once and takes no memory.
    """

    def __init__(self, history: History) -> None:
        self.shared: list[IndexedText] = []
        """The first items that name no thread."""
        self._database = sqlite3.connect("", check_same_thread=False)
        finalize(self, self._database.close)
        self._fill(history)

    def texts_of_owners(self, owners: Iterable[str]) -> Iterator[str]:
        query = "SELECT text FROM parts JOIN texts USING (item) WHERE part = ?"
        for owner in owners:
            yield from (text.decode() for (text,) in self._database.execute(query, (_raw(owner),)))

    def _fill(self, history: History) -> None:
        run = self._database.execute
        run("CREATE TABLE texts (item INTEGER PRIMARY KEY, text)")
        run("CREATE TABLE parts (part, item, PRIMARY KEY (part, item))")
        threads = history.heads()
        shared: list[str] = []
        for number, item in enumerate(history.backend.store_items()):
            parts, text = {*item.namespace.split("."), item.key}, "\n".join(texts_of(item.value))
            run("INSERT INTO texts VALUES (?, ?)", (number, _raw(text)))
            for part in parts:
                run("INSERT OR IGNORE INTO parts VALUES (?, ?)", (_raw(part), number))
            if len(shared) < _MOST_SHARED_ITEMS and threads.keys().isdisjoint(parts):
                shared.append(text)
        self.shared = [IndexedText(text) for text in texts_of(shared)]


_indexes: WeakKeyDictionary[History, _OwnerIndex] = WeakKeyDictionary()


def _raw(text: str) -> bytes:
    return text.encode(errors="replace")
