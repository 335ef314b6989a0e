"""The Store of the demo agent's turn: LangGraph's `InMemoryStore`, filled from the log.

It holds only this workspace's items, so no namespace or wildcard can reach anybody else's.
"""

import asyncio
import copy
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from langgraph.store.base import (
    BaseStore,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    validate_op_namespace,
)
from langgraph.store.memory import InMemoryStore

from ...checkpoints.store_log import Author, LoggedWrite, last_writes
from ...middleware.recorder.table import RecordedWrite
from ...problems import Problem
from ..database.store_log import StoreLog, Version
from .queue import Stop
from .recording_store import items_read, recorded_write
from .request import Request


class LoggedStore(BaseStore):
    """It reads nothing until a hook uses it."""

    def __init__(
        self, log: StoreLog, request: Request, record: Callable[[RecordedWrite], None], stop: Stop
    ) -> None:
        self._log = log
        self._request = request
        self._record = record
        self._stop = stop
        self._lock = threading.Lock()
        self._items = InMemoryStore()
        self._version: Version = (0, 0)
        self._last: dict[tuple[str, str], LoggedWrite] = {}
        self._read: dict[tuple[str, str], set[Author]] = defaultdict(set)
        """For each item, the authors of the values that this turn has read."""

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with self._lock:
            return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Result:
        validate_op_namespace(op)
        version = self._log.version()
        # An `InMemoryStore` would also list the empty namespaces that it was asked about.
        if version != self._version or isinstance(op, ListNamespacesOp):
            writes = self._log.writes(self._request.store)
            self._items, self._last, self._version = _filled(writes), last_writes(writes), version
        if isinstance(op, PutOp):
            self._stop.guard(self._put)(op._replace(value=_as_stored(op.value)))
            return None
        [result] = self._items.batch([op])
        for item in items_read(op, result):
            self._read[item] |= self._last[item].authors
        return copy.deepcopy(result)

    def _put(self, op: PutOp) -> None:
        item = self._items.get(op.namespace, op.key)
        if item is None and op.value is None:
            return  # There is nothing to delete.
        recorded = recorded_write(op, item, self._read)
        write = LoggedWrite(
            id=recorded.order.hex(),
            store=self._request.store,
            memory=self._request.memory,
            thread=self._request.thread,
            user_id=str(self._request.whole_context["user_id"]),
            by_column=bool(self._request.speaker),
            node=recorded.node,
            namespace=recorded.namespace,
            key=recorded.key,
            before=recorded.before,
            after=recorded.after,
        )
        write = write.following(self._last.get(write.item), self._read.get(write.item, ()))
        self._log.check_room(write)
        self._record(recorded)
        count, size = self._version
        self._version = count + 1, size + self._log.add(write)
        self._items.batch([op])
        self._last[write.item] = write


def _as_stored(value: object) -> dict[str, object] | None:
    """Return the value as a database would give it back."""
    try:
        stored = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise Problem("A Store's value must be JSON: {cause}", cause=str(error)) from None
    if stored is not None and not isinstance(stored, dict):
        raise Problem("A Store's value is a dict, such as {example}.", example='{"text": "Hello"}')
    return stored


def _filled(writes: Iterable[LoggedWrite]) -> InMemoryStore:
    histories: dict[tuple[str, str], list[LoggedWrite]] = {}
    for write in sorted(writes, key=lambda write: write.id):
        if write.after is None:
            histories.pop(write.item, None)
        else:
            histories.setdefault(write.item, []).append(write)
    store = InMemoryStore()
    for (name, key), history in histories.items():
        namespace = tuple(name.split("."))
        store.put(namespace, key, history[-1].after)
        item = store.get(namespace, key)
        assert item is not None
        item.created_at, item.updated_at = _time_of(history[0]), _time_of(history[-1])
    return store


def _time_of(write: LoggedWrite) -> datetime:
    return datetime.fromtimestamp(int(write.id[:16], 16) / 1e9, UTC)
