"""Reading stored checkpoints: one interface, and a class for each of LangGraph's savers."""

import copy
import sqlite3
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from ..middleware.sql import Rows, Sql, postgres_sql, sqlite_sql
from .decode import UNDECODABLE, DataOnlySerializer
from .store_items import StoreItem, items_in

_PULLED = "~__pregel_pull, "
"""Starts the stored path of a task that an edge led to. Its node's name follows."""
_IN_NAMESPACE = "WHERE thread_id = ? AND checkpoint_ns = ?"
_AT_CHECKPOINT = f"{_IN_NAMESPACE} AND checkpoint_id = ?"


class Address(NamedTuple):
    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str


class Row(NamedTuple):
    """With no `checkpoint`, it stands for one that is missing or damaged."""

    parent: str | None = None
    metadata: Any = None
    checkpoint: Any = None
    writes: tuple[tuple[str, str, Any], ...] = ()
    """What the next step's tasks returned: task, field, value."""

    @property
    def source(self) -> str | None:
        source = self.metadata.get("source") if isinstance(self.metadata, dict) else None
        return source if isinstance(source, str) else None

    @property
    def lacks_messages(self) -> bool:
        """Whether its list may be a `DeltaChannel`'s, of which it holds no snapshot."""
        match self.metadata, self.checkpoint:
            case {"counters_since_delta_snapshot": dict(deltas)}, {"channel_values": dict(values)}:
                return bool(deltas) and "messages" not in values
        return False

    @property
    def number(self) -> int | None:
        """LangGraph counts a thread's steps from -1, also those that it does not store."""
        number = self.metadata.get("step") if isinstance(self.metadata, dict) else None
        return number if isinstance(number, int) else None


class Backend(ABC):
    """Only `fetch` decodes anything."""

    saver: Any

    @abstractmethod
    def heads(self) -> dict[str, str]:
        """Each thread's newest checkpoint."""

    @abstractmethod
    def head(self, thread: str) -> str | None: ...

    @abstractmethod
    def parents(self, thread: str, namespace: str) -> dict[str, str | None]: ...

    @abstractmethod
    def subgraphs(self, thread: str) -> list[str]: ...

    @abstractmethod
    def task_nodes(self, address: Address) -> dict[str, str]:
        """Which node each task ran, where the layout is new enough to say."""

    def checkpoints(self, thread: str, namespace: str) -> list[str]:
        return list(self.parents(thread, namespace))

    def store_items(self) -> Iterator[StoreItem]:
        """Those of a Store that shares the checkpoints' database."""
        return iter(())

    def fetch(self, address: Address, serde: DataOnlySerializer) -> Row:
        saver = copy.copy(self.saver)
        saver.serde = serde
        with suppress(*UNDECODABLE):
            found = saver.get_tuple({"configurable": address._asdict()})
            link = found.parent_config["configurable"] if found.parent_config else {}
            written = found.pending_writes or ()
            writes = tuple((task, name, serde.keeper.value(value)) for task, name, value in written)
            return Row(link.get("checkpoint_id"), found.metadata, found.checkpoint, writes)
        return Row()


class MemoryBackend(Backend):
    """It copies before it iterates, since a turn may be writing."""

    def __init__(self, saver: Any) -> None:
        self.saver = saver

    def heads(self) -> dict[str, str]:
        return {name: head for name in list(self.saver.storage) if (head := self.head(name))}

    def head(self, thread: str) -> str | None:
        return max(list(self.saver.storage.get(thread, {}).get("", ())), default=None)

    def parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        rows = dict(self.saver.storage.get(thread, {}).get(namespace, {}))
        return {checkpoint: parent for checkpoint, (_, _, parent) in rows.items()}

    def subgraphs(self, thread: str) -> list[str]:
        stored = dict(self.saver.storage.get(thread, {}))
        return [namespace for namespace, checkpoints in stored.items() if namespace and checkpoints]

    def task_nodes(self, address: Address) -> dict[str, str]:
        rows = list(self.saver.writes.get(address, {}).values())
        return _pulled((task, path) for task, _, _, path in rows)


class SqlBackend(Backend):
    sql: Sql
    _writes: str

    def heads(self) -> dict[str, str]:
        query = "SELECT thread_id, max(checkpoint_id) FROM checkpoints WHERE checkpoint_ns = ''"
        rows = self.sql(f"{query} GROUP BY thread_id")
        return {thread: str(head) for thread, head in rows if isinstance(thread, str)}

    def head(self, thread: str) -> str | None:
        query = f"SELECT checkpoint_id FROM checkpoints {_IN_NAMESPACE} ORDER BY 1 DESC LIMIT 1"
        return next((head for (head,) in self.sql(query, (thread, ""))), None)

    def checkpoints(self, thread: str, namespace: str) -> list[str]:
        """From the table's index alone, so also where a page of rows is damaged."""
        query = f"SELECT checkpoint_id FROM checkpoints {_IN_NAMESPACE}"
        return [checkpoint for (checkpoint,) in self._texts(query, thread, namespace)]

    def parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        query = f"SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints {_IN_NAMESPACE}"
        rows = self.sql(query, (thread, namespace))
        return {child: parent for child, parent in rows if isinstance(child, str)}

    def subgraphs(self, thread: str) -> list[str]:
        query = "SELECT checkpoint_ns FROM checkpoints WHERE thread_id = ? AND checkpoint_ns <> ''"
        rows = self._texts(f"{query} GROUP BY checkpoint_ns ORDER BY min(checkpoint_id)", thread)
        return [namespace for (namespace,) in rows]

    def task_nodes(self, address: Address) -> dict[str, str]:
        query = f"SELECT task_id, task_path FROM {self._writes} {_AT_CHECKPOINT}"
        with suppress(sqlite3.OperationalError):
            return _pulled(self._texts(query, *address))
        return {}

    def store_items(self) -> Iterator[StoreItem]:
        has_store = self.columns("store") >= {"prefix", "key", "value"}
        return items_in(self.sql) if has_store else iter(())

    @abstractmethod
    def columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    def _texts(self, query: str, *values: str) -> Rows:
        """In a damaged SQLite file, any column can hold a value of any type."""
        return [row for row in self.sql(query, values) if all(isinstance(v, str) for v in row)]


class PostgresBackend(SqlBackend):
    _writes = "checkpoint_writes"

    def __init__(self, saver: Any) -> None:
        self.saver = saver
        self.sql = postgres_sql(saver.conn)

    def columns(self, table: str) -> set[str]:
        query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?)"
        return {name for (name,) in self.sql(query, (table,))}


class SqliteBackend(SqlBackend):
    """It needs no `SqliteSaver`, which takes a second to import, and writes when it reads."""

    _writes = "writes"

    def __init__(self, sql: Sql) -> None:
        self.sql = sql

    def fetch(self, address: Address, serde: DataOnlySerializer) -> Row:
        loads = serde.loads_typed
        columns = "parent_checkpoint_id, metadata, type, checkpoint"
        found = self.sql(f"SELECT {columns} FROM checkpoints {_AT_CHECKPOINT}", address)
        query = f"SELECT task_id, channel, type, value FROM writes {_AT_CHECKPOINT}"
        writes = tuple(
            (task, sys.intern(str(name)), serde.keeper.value(loads((kind, data))))
            for task, name, kind, data in self.sql(f"{query} ORDER BY {self._order}", address)
        )
        if not found:
            return Row(writes=writes)
        parent, metadata, encoding, content = found[0]
        return Row(parent, loads(("json", metadata)), loads((encoding, content)), writes)

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.sql("SELECT name FROM pragma_table_info(?)", (table,))}

    @cached_property
    def _order(self) -> str:
        """The order in which LangGraph applied the writes. Older files have no `task_path`."""
        return (
            "task_path, task_id, idx" if "task_path" in self.columns("writes") else "task_id, idx"
        )


def backend_of(saver: Any) -> Backend:
    """By its connection, since importing the savers' classes is slow."""
    if not hasattr(saver, "conn"):
        return MemoryBackend(saver)
    if isinstance(saver.conn, sqlite3.Connection):
        return SqliteBackend(sqlite_sql(saver.conn, saver.lock))
    return PostgresBackend(saver)


def _pulled(paths: Iterable[tuple[Any, ...]]) -> dict[str, str]:
    return {task: path.removeprefix(_PULLED) for task, path in paths if path.startswith(_PULLED)}
