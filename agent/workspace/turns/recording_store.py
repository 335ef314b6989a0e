"""The Store of a user's own agent. It reports each write, with the value before it."""

import asyncio
import copy
import threading
from collections.abc import Callable, Container, Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp

from ...middleware.recorder.table import RecordedWrite, new_order
from ...middleware.recorder.task import location_of, running_configurable
from .queue import Stop

_writing = threading.Lock()
"""No other write of this process may come between reading an item and replacing it."""


class RecordingStore(BaseStore):
    def __init__(self, store: BaseStore, save: Callable[[RecordedWrite], None], stop: Stop) -> None:
        self._store = store
        self._save = save
        self._stop = stop
        self.supports_ttl = store.supports_ttl
        self.ttl_config = store.ttl_config
        self._read: set[tuple[str, str]] = set()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Result:
        # An `InMemoryStore` shares its values. An agent that edits one and puts it back would
        # have changed the value before, so values are copied in both directions.
        if isinstance(op, PutOp):
            self._put(op._replace(value=copy.deepcopy(op.value)))
            return None
        [result] = self._store.batch([op])
        self._read.update(items_read(op, result))
        return copy.deepcopy(result)

    def _put(self, op: PutOp) -> None:
        with _writing:
            self._stop.check()
            item = self._store.get(op.namespace, op.key, refresh_ttl=False)
            self._store.batch([op])
            write = recorded_write(op, item, self._read)
        if item is not None or op.value is not None:  # Otherwise there was nothing to delete.
            self._save(write)


def items_read(op: Op, result: Any) -> list[tuple[str, str]]:
    """Return the namespace and key of each item whose value is in an operation's result."""
    items = []
    if isinstance(op, SearchOp):
        items = result
    elif isinstance(op, GetOp) and result is not None:
        items = [result]
    return [(".".join(item.namespace), item.key) for item in items]


def recorded_write(
    op: PutOp, replaced: Item | None, read: Container[tuple[str, str]]
) -> RecordedWrite:
    """Return the record of a write that the running node is making, after reading those items."""
    location = location_of(running_configurable())
    namespace = ".".join(op.namespace)
    return RecordedWrite(
        parents=location.parents,
        order=new_order(),
        node=location.node,
        namespace=namespace,
        key=op.key,
        before=replaced.value if replaced else None,
        after=op.value,
        had_read=(namespace, op.key) in read,
    )
