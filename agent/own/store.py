"""The Store that the user's agent is given. What it writes never reaches the agent's database."""

import asyncio
from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore


class LayeredStore(BaseStore):
    """Ours, over the agent's own if it has one."""

    supports_ttl = True

    def __init__(self, ours: BaseStore, theirs: BaseStore | None, deleted: set[Any]) -> None:
        self._ours, self._theirs, self._deleted = ours, theirs, deleted

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Any:
        if self._theirs is None:
            return self._ours.batch([op])[0]
        if isinstance(op, PutOp):
            (self._deleted.add if op.value is None else self._deleted.discard)(op[:2])
            # That one is no database, and its index serves searches by meaning.
            if isinstance(self._theirs, InMemoryStore):
                self._theirs.batch([op])
            return self._ours.batch([op])[0]
        if isinstance(op, GetOp):
            ours, theirs = self._both(op._replace(refresh_ttl=False))
            return None if op[:2] in self._deleted else ours or theirs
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
        return [items[place] for place in dict.fromkeys(places) if place not in self._deleted][page]

    def _both(self, op: Op) -> list[Any]:
        return [store.batch([op])[0] for store in (self._ours, self._theirs) if store is not None]
