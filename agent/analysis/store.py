"""The Store as one user has it: what their threads wrote, and the items that seem to be theirs."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from weakref import WeakKeyDictionary, finalize

from cachetools import LRUCache

from ..checkpoints.backends import StoreItem
from ..checkpoints.reader import History
from ..checkpoints.store_log import LoggedWrite
from ..values import UPDATE_NODE, Step, StoreWrite
from .fields import mentioned_in, texts_of
from .matching import IndexedText
from .reasons import Place
from .search import Search

_MOST_LISTED_ITEMS = 20
_MOST_SHARED_ITEMS = 1_000
_CACHED_USERS = 20


def store_items_with(history: History, thread: str, fact: str) -> list[StoreItem]:
    """Return the first few items of a thread's Store that hold the fact, whoever they belong to."""
    found = (item for item in history.store_items(thread) if mentioned_in(item.value, fact))
    return list(islice(found, _MOST_LISTED_ITEMS))


def has_unrecorded_store(history: History, line: Sequence[Step]) -> bool:
    """Return whether there is a Store, and these steps may have written to it unrecorded."""
    runs = (step for step in line if step.nodes not in ((), (UPDATE_NODE,)))
    return history.has_store and not all(step.records_store for step in runs)


class UserWrites:
    """The recorded writes of the threads that have one `user_id`, and others' to the same items."""

    def __init__(self, own: Iterable[StoreWrite], others: Iterable[StoreWrite]) -> None:
        # A fork has copies of its origin's writes, under the same ids.
        self._own = {write.id: write for write in own}
        items = {_item(write) for write in self._own.values()}
        by_id = {write.id: write for write in others if _item(write) in items} | self._own
        self.all = [by_id[name] for name in sorted(by_id)]
        self._last_erasures: dict[str, StoreWrite | None] = {}

    @classmethod
    def of_threads(cls, history: History, threads: Sequence[str]) -> "UserWrites":
        own = [write for thread in reversed(threads) for write in history.store_writes(thread)]
        writers = {name for write in own for name in history.store_writers.get(_item(write), ())}
        others = writers.difference(threads)
        return cls(own, (write for thread in others for write in history.store_writes(thread)))

    @classmethod
    def of_log(cls, log: Iterable[LoggedWrite], user_id: str) -> "UserWrites":
        own: list[StoreWrite] = []
        others: list[StoreWrite] = []
        for w in log:
            write = StoreWrite(w.id, w.thread, w.node, w.namespace, w.key, w.before, w.after)
            (own if w.user_id == user_id else others).append(write)
        return cls(own, others)

    @cached_property
    def other_authors(self) -> dict[str, str]:
        """For each write that replaced what another user had written, that user's thread."""
        authors = {}
        last: dict[tuple[str, str], StoreWrite] = {}
        for write in self.all:
            earlier, last[_item(write)] = last.get(_item(write)), write
            if earlier and earlier.id not in self._own:
                authors[write.id] = earlier.thread
        return authors

    @cached_property
    def ever_written(self) -> list[IndexedText]:
        return _indexed([write.after for write in self.all])

    @cached_property
    def current(self) -> list[IndexedText]:
        return _indexed(list({_item(write): write.after for write in self.all}.values()))

    def last_erasure(self, fact: str) -> StoreWrite | None:
        """Return the last write that took the fact out of an item, unless an item has it now."""
        if fact not in self._last_erasures:
            search = Search.for_one(fact)
            write = erasures(search, self.all).get(fact)
            if write and (search.in_indexed(self.current) or not self._is_ours(write, search)):
                write = None
            self._last_erasures[fact] = write
        return self._last_erasures[fact]

    def _is_ours(self, erasure: StoreWrite, search: Search) -> bool:
        """Return whether this user erased the fact, or had written it."""
        if erasure.id in self._own:
            return True
        return bool(search.in_value([write.after for write in self._own.values()]))


def erasures(search: Search, writes: Iterable[StoreWrite]) -> dict[str, StoreWrite]:
    """Return, for each fact, the last of these writes that took it out of an item."""
    found: dict[str, StoreWrite] = {}
    for write in writes:
        for fact in search.in_value(write.before) - search.in_value(write.after):
            found[fact] = write
    return found


def writes_of_user(history: History, thread: str) -> UserWrites:
    """Return the writes of the thread's user. They are read once for all that user's threads."""
    if not history.records_store:
        return UserWrites((), ())
    cached = _writes.setdefault(history, LRUCache(_CACHED_USERS))
    if thread in cached:
        return cached[thread]
    if (log := history.logged_writes(thread)) is not None:
        user_id = str(history.configurable(thread).get("user_id")) if log else ""
        cached[thread] = UserWrites.of_log(log, user_id)
        return cached[thread]
    threads = history.threads_of_user(thread)
    key = threads[0], len(threads)
    if key not in cached:
        cached[key] = UserWrites.of_threads(history, threads)
    return cached[key]


def place_of_write(history: History, write: StoreWrite, steps: Sequence[Step]) -> Place | None:
    """Return the step that made a write: one of a thread's own `steps`, or another thread's."""
    if step := _step_that_made(write, steps):
        return Place(step.turn, write.node, step.checkpoint)
    if step := _step_that_made(write, history.steps(write.thread)):
        return Place(step.turn, write.node, step.checkpoint, other_thread=write.thread)
    return None


def _step_that_made(write: StoreWrite, steps: Sequence[Step]) -> Step | None:
    for step in steps:
        if any(each.id == write.id for each in step.store_writes + step.unfinished_store_writes):
            return step
    return None


def ever_in_store(history: History, thread: str, search: Search) -> set[str]:
    """Return the facts that the Store holds for the thread's user, or is known to have held."""
    writes = writes_of_user(history, thread)
    facts = search.in_indexed(writes.ever_written)
    if writes.all or not history.has_store:
        return facts
    if history not in _indexes:
        _indexes[history] = _OwnerIndex(history)
    settings = history.configurable(thread)
    owners = [settings["user_id"]] if "user_id" in settings else list(settings.values())
    texts = list(_indexes[history].texts_of([thread, *map(str, owners)]))
    if texts or "user_id" in settings:
        return facts | search.in_value(texts)
    # No checkpoint holds a run's context, so nothing tells which items are this user's.
    return facts | search.in_indexed(_indexes[history].shared)


class _OwnerIndex:
    """Finds a Store's items by any part of their namespace, or by their key.

    It is a temporary database, so that a Store of any size is read once and takes no memory.
    """

    def __init__(self, history: History) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        finalize(self, self._database.close)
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
            if len(shared) < _MOST_SHARED_ITEMS and not any(part in threads for part in parts):
                shared.append(text)
        self._shared = shared

    @cached_property
    def shared(self) -> list[IndexedText]:
        """The first items that name no thread."""
        return _indexed(self._shared)

    def texts_of(self, owners: Iterable[str]) -> Iterator[str]:
        query = "SELECT text FROM parts JOIN texts USING (item) WHERE part = ?"
        for owner in owners:
            yield from (text.decode() for (text,) in self._database.execute(query, (_raw(owner),)))


# These last as long as their reader, which makes one pass over a database.
_writes: WeakKeyDictionary[History, LRUCache[object, UserWrites]] = WeakKeyDictionary()
_indexes: WeakKeyDictionary[History, _OwnerIndex] = WeakKeyDictionary()


def _item(write: StoreWrite) -> tuple[str, str]:
    return write.namespace, write.key


def _indexed(values: Sequence[object]) -> list[IndexedText]:
    return [IndexedText(text) for text in texts_of(values)]


def _raw(text: str) -> bytes:
    return text.encode(errors="replace")
