"""Changing the log that a workspace's Store is kept as. `checkpoints/store_log.py` reads it."""

import json
from collections import defaultdict
from collections.abc import Callable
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
    replayed,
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
        limit = settings.limits().store_kb
        _count, size = self.version()
        if size + sum(len(_as_json(write)) for write in writes) > limit * 1_000:
            raise Problem(
                "Your Store has filled its {limit} KB, which includes its items' earlier values."
                " Reset a thread that wrote to it, or delete a user.",
                limit=limit,
            )

    def remove(self, is_chosen: Chosen, erase_record: OnWrite = lambda _write: None) -> None:
        """Remove those writes. `erase_record` is first given each, for its step's record."""
        for name, write in self._rows().items():
            if is_chosen(write):
                erase_record(write)
                self._ledger.delete_document(name)

    def shelve(self, is_chosen: Chosen, *, is_shelved: bool = True) -> None:
        """Take those writes out of their Store, or put them back."""
        for name, write in self._rows().items():
            if write.is_shelved != is_shelved and is_chosen(write):
                self._save(name, replace(write, is_shelved=is_shelved))

    def drop_traces(self, correct_record: OnWrite) -> None:
        """Rewrite each write without what it took over from writes that have been removed.

        `correct_record` is first given each write that changes, for its step's record.
        """
        groups: dict[object, dict[str, LoggedWrite]] = defaultdict(dict)
        originals: dict[tuple[str, str, str], str] = {}
        for name, write in self._rows().items():
            # A shelved thread may be brought back by itself.
            owner = (write.memory, write.thread) if write.is_shelved else None
            groups[write.store, owner][name] = write
            # A fork's Store has copies of other threads' writes, and no step made those.
            originals.setdefault((write.memory, write.thread, write.id), name)
        for rows in groups.values():
            by_id = {write.id: write for write in replayed(rows.values())}
            for name, old in rows.items():
                new = replace(old, before=by_id[old.id].before, after=by_id[old.id].after)
                if new == old:
                    continue
                if originals[old.memory, old.thread, old.id] == name:
                    correct_record(new)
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


def _as_json(write: LoggedWrite) -> str:
    return json.dumps({name: getattr(write, name) for name in LoggedWrite.__slots__})
