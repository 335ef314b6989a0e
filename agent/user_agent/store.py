"""The Store that the user's agent is given. What it writes never reaches the agent's database."""

import asyncio
import copy
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.config import get_store
from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore

from ..checkpoints.store_log import ERASED, ChosenAuthor, LoggedWrite
from ..workspace.database.store_entries import StoreEntries
from ..workspace.turns.workspace import Workspace

_ItemKey = tuple[tuple[str, ...], str]
"""An item's namespace and key."""
_Values = dict[_ItemKey, dict[str, Any]]

_hidden: set[_ItemKey] = set()
"""The items that the agent has deleted, and that its own Store may still hold."""
_originals: WeakKeyDictionary[InMemoryStore, _Values] = WeakKeyDictionary()
"""What each of the agent's own `InMemoryStore`s held before its first turn."""


def empty_store(workspace: Workspace) -> None:
    """Leave the agent with what its own Store held to begin with, and with no record of writes."""
    for memory in workspace.memories().values():
        memory.ledger.erase_store_writes()
    ours = workspace.database.agent_store
    while items := ours.search((), limit=500):
        for item in items:
            ours.delete(item.namespace, item.key)
    StoreEntries(workspace.database.sql).clear()
    _restore_own_stores()


@contextmanager
def own_stores_restored() -> Iterator[None]:
    """Undo what the block's turns do to the agent's own Stores."""
    hidden, originals = set(_hidden), dict(_originals)
    _originals.clear()
    try:
        yield
    finally:
        _restore_own_stores()
        _hidden.update(hidden)
        _originals.update(originals)


def _restore_own_stores() -> None:
    _hidden.clear()
    while _originals:
        theirs, original = _originals.popitem()
        now = _values_in(theirs)
        changed = [item for item in now | original if now.get(item) != original.get(item)]
        theirs.batch([PutOp(*item, original.get(item)) for item in changed])


def _values_in(store: InMemoryStore) -> _Values:
    # This Store hands out its own dicts, which a node may change in place.
    items = store.search((), limit=sys.maxsize)
    return {(item.namespace, item.key): copy.deepcopy(item.value) for item in items}


def erase_writes(workspace: Workspace, is_erased: ChosenAuthor) -> None:
    """Erase those authors' writes, and those built on them, from the Store and the records."""
    values: dict[_ItemKey, Any] = {}
    changed = set()
    for write in recorded_writes(workspace):
        item = tuple(write.namespace.split(".")), write.key
        # The item may have been in the agent's own Store to begin with.
        values.setdefault(item, None if write.before == ERASED else write.before)
        if workspace.forget_in_record(write, is_erased):
            values[item] = write.after
        else:
            changed.add(item)
    for item in changed:
        for store in (workspace.database.agent_store, *_originals):
            store.batch([PutOp(*item, values[item])])
        if values[item] is not None:
            _hidden.discard(item)
        else:
            StoreEntries(workspace.database.sql).remove(*item)


def recorded_writes(workspace: Workspace) -> list[LoggedWrite]:
    """Return the agent's writes, oldest first, in the form of the demo agent's log."""
    by_demo_agent = {write.id for write in workspace.store_log.writes()}
    found = []
    for kind, memory in workspace.memories().items():
        history = memory.history()
        for thread in memory.ledger.threads():
            user_id = str(history.configurable(thread).get("user_id"))
            for record in history.store_writes(thread):
                fields = asdict(record)
                had_read = fields.pop("had_read")
                if record.id not in by_demo_agent:
                    fields.update(store="", memory=kind, user_id=user_id, by_column=True)
                    found.append((LoggedWrite(**fields), had_read))
    writes = []
    last: dict[tuple[str, str], LoggedWrite] = {}
    for write, had_read in sorted(found, key=lambda pair: pair[0].id):
        previous = last.get(write.item)
        if previous and previous.id == write.id:
            writes.append(replace(previous, memory=write.memory, thread=write.thread))
            continue  # It is a copy, in a fork or an old run.
        read = previous.authors if previous and had_read and write.before is not None else ()
        last[write.item] = write.following(previous, read)
        writes.append(last[write.item])
    return writes


class LayeredStore(BaseStore):
    """Writes to our Store, and reads from both ours and the agent's own."""

    supports_ttl = True

    def __init__(self, ours: BaseStore, theirs: BaseStore | None) -> None:
        self._ours = ours
        self._theirs = theirs
        if isinstance(theirs, InMemoryStore) and theirs not in _originals:
            _originals[theirs] = _values_in(theirs)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Any:
        if self._theirs is None:
            return self._ours.batch([op])[0]
        if isinstance(op, PutOp):
            return self._put(op)
        if isinstance(op, GetOp):
            if (op.namespace, op.key) in _hidden:
                return None
            # Refreshing an item's time to live would be a write.
            ours, theirs = self._ask_both(op._replace(refresh_ttl=False))
            return ours or theirs
        if isinstance(op, SearchOp):
            return self._search(op)
        end = op.offset + op.limit
        ours, theirs = self._ask_both(op._replace(offset=0, limit=end))
        return sorted({*ours, *theirs})[op.offset : end]

    def _put(self, op: PutOp) -> None:
        key = (op.namespace, op.key)
        if op.value is None:
            _hidden.add(key)
        else:
            _hidden.discard(key)
        # An `InMemoryStore` is no database, and its index serves searches by meaning.
        if isinstance(self._theirs, InMemoryStore):
            self._theirs.batch([op])
        self._ours.batch([op])

    def _search(self, op: SearchOp) -> list[Item]:
        end = op.offset + op.limit
        ours, theirs = self._ask_both(op._replace(offset=0, limit=end, refresh_ttl=False))
        # A search by meaning keeps their order. Any other has the newest first, and those are ours.
        ranked = theirs + ours if op.query else ours + theirs
        items = {(item.namespace, item.key): item for item in ranked}
        items.update({(item.namespace, item.key): item for item in ours})
        visible = [item for key, item in items.items() if key not in _hidden]
        return visible[op.offset : end]

    def _ask_both(self, op: Op) -> tuple[Any, Any]:
        assert self._theirs is not None
        return self._ours.batch([op])[0], self._theirs.batch([op])[0]


class FactoryStore(BaseStore):
    """The `runtime.store` of a factory.

    A node that has kept it gets the running graph's Store instead, which records each write.
    """

    supports_ttl = True

    def __init__(self, outside_run: BaseStore) -> None:
        self._outside_run = outside_run

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        store = None
        with suppress(RuntimeError, KeyError):  # No graph is running.
            store = get_store()
        if store is None or store is self:
            store = self._outside_run
        return store.batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)
