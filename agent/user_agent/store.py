"""The Store that the user's agent is given. What it writes never reaches the agent's database."""

import asyncio
from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore

_Place = tuple[tuple[str, ...], str]
_deleted: set[_Place] = set()
"""Of the agent's own Store, which still holds them."""
_undoing: dict[tuple[InMemoryStore, _Place], Item | None] = {}


def empty_store(ours: BaseStore) -> None:
    """Leave the agent with what its own Store held to begin with."""
    while items := ours.search((), limit=500):
        for item in items:
            ours.delete(item.namespace, item.key)
    _deleted.clear()
    while _undoing:
        (theirs, place), old = _undoing.popitem()
        theirs.batch([PutOp(*place, old.value if old else None)])


class LayeredStore(BaseStore):
    """Ours, over the agent's own if it has one."""

    supports_ttl = True

    def __init__(self, ours: BaseStore, theirs: BaseStore | None) -> None:
        self._ours, self._theirs = ours, theirs

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Any:
        if self._theirs is None:
            return self._ours.batch([op])[0]
        if isinstance(op, PutOp):
            (_deleted.add if op.value is None else _deleted.discard)(op[:2])
            # That one is no database, and its index serves searches by meaning.
            if isinstance(self._theirs, InMemoryStore):
                _undoing.setdefault((self._theirs, op[:2]), self._theirs.get(*op[:2]))
                self._theirs.batch([op])
            return self._ours.batch([op])[0]
        if isinstance(op, GetOp):
            ours, theirs = self._both(op._replace(refresh_ttl=False))
            return None if op[:2] in _deleted else ours or theirs
        page, op = (
            slice(op.offset, op.offset + op.limit),
            op._replace(offset=0, limit=op.offset + op.limit),
        )
        if not isinstance(op, SearchOp):
            return sorted({namespace for found in self._both(op) for namespace in found})[page]
        ours, theirs = self._both(op._replace(refresh_ttl=False))
        # A search by meaning keeps their order. Any other has the newest first, as ours are.
        places = [
            (i.namespace, i.key) for i in ([*theirs, *ours] if op.query else [*ours, *theirs])
        ]
        items = {(item.namespace, item.key): item for item in (*theirs, *ours)}
        return [items[place] for place in dict.fromkeys(places) if place not in _deleted][page]

    def _both(self, op: Op) -> list[Any]:
        return [store.batch([op])[0] for store in (self._ours, self._theirs) if store is not None]
