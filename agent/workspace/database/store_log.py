"""Changing the log that a workspace's Store is kept as. `checkpoints/store_log.py` reads it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace

from ... import settings
from ...checkpoints.backends import StoreItem
from ...checkpoints.store_log import (
    ROW_PREFIX,
    ROWS,
    LoggedWrite,
    in_force,
    items_of,
    read_log,
)
from ...middleware.recorder.table import new_order
from ...problems import Problem
from .base import Database
from .faults import decoding
from .ledger import Ledger

Chosen = Callable[[LoggedWrite], bool]
OnWrite = Callable[[LoggedWrite], None]
Version = tuple[int, int]
"""The log's number of writes and its size. A running turn tells a change by them."""


class StoreLog:
    """The writes of one scope. They are in its lasting database, whichever memory a thread has."""

    def __init__(self, database: Database, scope: str) -> None:
        self._database = database
        self.scope = scope

    @property
    def _ledger(self) -> Ledger:
        return Ledger(self._database, self.scope)  # The database may have been opened again.

    def writes(self, store: str | None = None) -> list[LoggedWrite]:
        """Return the writes that make up that Store, or else all the writes in the log."""
        writes = list(self._rows().values())
        return writes if store is None else in_force(writes, store)

    def items(self, store: str = "") -> list[StoreItem]:
        return items_of(self.writes(store))

    def version(self) -> Version:
        query = f"SELECT count(*), coalesce(sum(length(data)), 0) {ROWS}"
        [(count, size)] = self._database.sql(query, (self.scope,))
        return count, size

    def add(self, write: LoggedWrite) -> int:
        """Add a write, and return its size."""
        return self._save(ROW_PREFIX + new_order().hex(), write)

    def check_room(self, *writes: LoggedWrite) -> None:
        """Refuse these new writes to one Store, if it or the log would grow past its limit."""
        limits = settings.limits()
        room = limits.store_kb * 1_000
        _count, size = self.version()
        size += _size(writes)
        if not writes or size <= room:
            return
        # Only the items that are there count, so an empty Store is never full.
        history = [*self.writes(writes[0].store), *writes]
        held = {(item.namespace, item.key) for item in items_of(history)}
        if _size(write for write in history if write.item in held) > room:
            raise Problem(
                "This write would take your Store past its {limit} KB, which includes its items'"
                " earlier values. Store less, or press Reset to empty it.",
                limit=limits.store_kb,
            )
        if size > room + limits.memory_mb * settings.MB:
            raise Problem(
                "Your threads keep over {limit} MB of earlier writes to the Store."
                " Delete a thread in Inspect, or delete a user.",
                limit=limits.memory_mb,
            )

    def remove(self, is_chosen: Chosen, erase_record: OnWrite = lambda _write: None) -> None:
        """Remove those writes. `erase_record` is first given each, for its step's record."""
        for name, write in self._rows().items():
            if is_chosen(write):
                erase_record(write)
                self._ledger.delete_document(name)

    def shelve(self, is_chosen: Chosen, *, is_shelved: bool = True) -> None:
        """Take those writes out of their Store, or put them back."""
        self.change(lambda w: replace(w, is_shelved=is_shelved) if is_chosen(w) else w)

    def change(self, changed: Callable[[LoggedWrite], LoggedWrite | None]) -> None:
        """Replace each write with what `changed` makes of it. None removes it."""
        for name, write in self._rows().items():
            new = changed(write)
            if new is None:
                self._ledger.delete_document(name)
            elif new != write:
                self._save(name, new)

    def drop_exported_items(self) -> None:
        """In a downloaded workspace, delete the copies of the items from LangGraph's table."""
        logged = {(write.namespace, write.key, repr(write.after)) for write in self.writes()}
        if not logged or self.scope:
            return
        for item in list(self._database.backend().store_items()):
            if (item.namespace, item.key, repr(item.value)) in logged:
                self._database.agent_store.delete(tuple(item.namespace.split(".")), item.key)

    def _rows(self) -> dict[str, LoggedWrite]:
        with decoding("threadglass_documents"):
            return read_log(self._database.sql, self.scope)

    def _save(self, name: str, write: LoggedWrite) -> int:
        text = _as_json(write)
        self._ledger.save_document(name, text)
        return len(text)


def made_in(memory: str, thread: str) -> Chosen:
    return lambda write: (write.memory, write.thread) == (memory, thread)


def _size(writes: Iterable[LoggedWrite]) -> int:
    return sum(len(_as_json(write)) for write in writes)


def _as_json(write: LoggedWrite) -> str:
    return json.dumps({name: getattr(write, name) for name in LoggedWrite.__slots__})
