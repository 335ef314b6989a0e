"""Reading stored checkpoints: one interface, and a class for each of LangGraph's savers."""

import copy
import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..middleware.sql import Rows, Sql, postgres_sql, sqlite_sql
from ..problems import Problem
from .decode import UNDECODABLE, DataOnlySerializer

_PULLED = "~__pregel_pull, "
"""The stored path of a task that an edge led to is this prefix and the node's name."""
_IN_NAMESPACE = "WHERE thread_id = ? AND checkpoint_ns = ?"
_AT_CHECKPOINT = f"{_IN_NAMESPACE} AND checkpoint_id = ?"
_STORE_PAGE = 200


class Address(NamedTuple):
    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str


class StoredCheckpoint(NamedTuple):
    """A decoded checkpoint. If it is missing or damaged, `checkpoint` is `None`."""

    parent: str | None = None
    metadata: Any = None
    checkpoint: Any = None
    writes: tuple[tuple[str, str, Any], ...] = ()
    """What the next step's tasks returned. Each write is a task, a field and a value."""
    starts_turn: bool = False
    """Whether an unstored input came just before it. Only a back end without versions sets it."""

    @property
    def source(self) -> str | None:
        source = self.metadata.get("source") if isinstance(self.metadata, dict) else None
        return source if isinstance(source, str) else None

    @property
    def delta_channels(self) -> list[str]:
        """The fields that are a `DeltaChannel`, except those whose snapshot was just taken."""
        match self.metadata:
            case {"counters_since_delta_snapshot": dict(counters)}:
                return list(counters)
        return []

    def lacking(self, names: Iterable[str]) -> list[str]:
        """Return those of the fields that were written to, and may have no value here."""
        match self.checkpoint:
            case {"channel_versions": dict(versions), "channel_values": dict(values)}:
                return [name for name in names if name in versions and name not in values]
        return list(names)

    @property
    def number(self) -> int | None:
        """LangGraph counts a thread's steps from -1, also those that it does not store."""
        number = self.metadata.get("step") if isinstance(self.metadata, dict) else None
        return number if isinstance(number, int) else None

    def with_values(self, convert: Callable[[Any], Any]) -> "StoredCheckpoint":
        """Return a copy in which the value of each channel and each write is converted."""
        checkpoint = self.checkpoint
        with suppress(*UNDECODABLE):
            values = {name: convert(value) for name, value in checkpoint["channel_values"].items()}
            checkpoint = checkpoint | {"channel_values": values}
        writes = tuple((task, name, convert(value)) for task, name, value in self.writes)
        return self._replace(checkpoint=checkpoint, writes=writes)


@dataclass(frozen=True, slots=True)
class StoreItem:
    """An item of a LangGraph Store, which an agent keeps across threads."""

    namespace: str
    """The namespace's parts, joined by dots."""
    key: str
    value: Any

    def __str__(self) -> str:
        return f"{self.namespace}/{self.key}"


class Backend(ABC):
    """One kind of checkpoint storage. Only `fetch` decodes a checkpoint."""

    saver: Any

    @abstractmethod
    def heads(self) -> dict[str, str]:
        """Return each thread's newest checkpoint."""

    @abstractmethod
    def head(self, thread: str) -> str | None: ...

    @abstractmethod
    def parents(self, thread: str, namespace: str) -> dict[str, str | None]: ...

    @abstractmethod
    def subgraphs(self, thread: str) -> list[str]: ...

    @abstractmethod
    def task_nodes(self, address: Address) -> dict[str, str]:
        """Return the node that each task ran. Older layouts do not say, and give nothing."""

    def hides_subgraphs(self, thread: str) -> bool:  # noqa: ARG002
        """Return whether the thread may have stored runs that `subgraphs` cannot list."""
        return False

    def refusals(self) -> list[Problem]:
        """Return what a server has refused to give so far, with its cause."""
        return []

    def checkpoints(self, thread: str, namespace: str) -> list[str]:
        return list(self.parents(thread, namespace))

    def parents_near(self, thread: str, first: str, last: str) -> dict[str, str | None]:
        """Return the main graph's links from `first` on, where either end is at most `last`."""
        return {
            child: parent
            for child, parent in self.parents(thread, "").items()
            if child >= first and min(child, parent or child) <= last
        }

    def metadata(self, address: Address, serde: DataOnlySerializer) -> StoredCheckpoint:
        """Return a checkpoint of which only the parent and the metadata need to be there."""
        return self.fetch(address, serde)

    def store_items(self) -> Iterator[StoreItem]:
        """Yield the items of a Store that shares the checkpoints' database."""
        return iter(())

    def fetch(self, address: Address, serde: DataOnlySerializer) -> StoredCheckpoint:
        saver = copy.copy(self.saver)
        saver.serde = serde
        with suppress(*UNDECODABLE):
            found = saver.get_tuple({"configurable": address._asdict()})
            link = found.parent_config["configurable"] if found.parent_config else {}
            parent, writes = link.get("checkpoint_id"), tuple(found.pending_writes or ())
            return StoredCheckpoint(parent, found.metadata, found.checkpoint, writes)
        return StoredCheckpoint()


class MemoryBackend(Backend):
    """Reads an `InMemorySaver`. It iterates over copies, since a turn may be writing."""

    def __init__(self, saver: Any, store_items: Callable[[], Iterable[StoreItem]] = tuple) -> None:
        self.saver = saver
        self._store_items = store_items

    def store_items(self) -> Iterator[StoreItem]:
        return iter(self._store_items())

    def heads(self) -> dict[str, str]:
        heads = {thread: self.head(thread) for thread in list(self.saver.storage)}
        return {thread: head for thread, head in heads.items() if head}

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
        return _nodes_by_task((task, path) for task, _, _, path in rows)


class SqlBackend(Backend):
    """The queries that SQLite and Postgres share."""

    sql: Sql
    _writes_table: str

    def heads(self) -> dict[str, str]:
        query = "SELECT thread_id, max(checkpoint_id) FROM checkpoints WHERE checkpoint_ns = ''"
        rows = self.sql(f"{query} GROUP BY thread_id")
        return {thread: str(head) for thread, head in rows if isinstance(thread, str)}

    def head(self, thread: str) -> str | None:
        query = f"SELECT checkpoint_id FROM checkpoints {_IN_NAMESPACE} ORDER BY 1 DESC LIMIT 1"
        return next((head for (head,) in self.sql(query, (thread, ""))), None)

    def checkpoints(self, thread: str, namespace: str) -> list[str]:
        """Read only the table's index, which works even if a page of rows is damaged."""
        query = f"SELECT checkpoint_id FROM checkpoints {_IN_NAMESPACE}"
        return [checkpoint for (checkpoint,) in self._texts(query, thread, namespace)]

    def parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        query = f"SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints {_IN_NAMESPACE}"
        rows = self.sql(query, (thread, namespace))
        return {child: parent for child, parent in rows if isinstance(child, str)}

    def parents_near(self, thread: str, first: str, last: str) -> dict[str, str | None]:
        query = (
            f"SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints {_IN_NAMESPACE}"
            " AND checkpoint_id >= ? AND (checkpoint_id <= ? OR parent_checkpoint_id <= ?)"
        )
        rows = self.sql(query, (thread, "", first, last, last))
        return {child: parent for child, parent in rows if isinstance(child, str)}

    def subgraphs(self, thread: str) -> list[str]:
        query = "SELECT checkpoint_ns FROM checkpoints WHERE thread_id = ? AND checkpoint_ns <> ''"
        rows = self._texts(f"{query} GROUP BY checkpoint_ns ORDER BY min(checkpoint_id)", thread)
        return [namespace for (namespace,) in rows]

    def task_nodes(self, address: Address) -> dict[str, str]:
        query = f"SELECT task_id, task_path FROM {self._writes_table} {_AT_CHECKPOINT}"
        with suppress(sqlite3.OperationalError):
            return _nodes_by_task(self._texts(query, *address))
        return {}

    def store_items(self) -> Iterator[StoreItem]:
        if not self.columns("store") >= {"prefix", "key", "value"}:
            return
        select, page = "SELECT prefix, key, value FROM store", f"ORDER BY 1, 2 LIMIT {_STORE_PAGE}"
        rows = self.sql(f"{select} {page}")
        while rows:
            for namespace, key, value in rows:
                if isinstance(value, bytes | str):  # Postgres has decoded the JSON already.
                    with suppress(ValueError, RecursionError):
                        value = json.loads(value)
                yield StoreItem(str(namespace), str(key), value)
            rows = self.sql(f"{select} WHERE (prefix, key) > (?, ?) {page}", rows[-1][:2])

    @abstractmethod
    def columns(self, table: str) -> set[str]:
        """Return the names of a table's columns, or none if there is no such table."""

    def _texts(self, query: str, *values: str) -> Rows:
        """Return the rows that hold only text. In a damaged file a column can have any type."""
        return [row for row in self.sql(query, values) if all(isinstance(v, str) for v in row)]


class PostgresBackend(SqlBackend):
    _writes_table = "checkpoint_writes"

    def __init__(self, saver: Any) -> None:
        self.saver = saver
        self.sql = postgres_sql(saver.conn)

    def metadata(self, address: Address, serde: DataOnlySerializer) -> StoredCheckpoint:  # noqa: ARG002
        query = f"SELECT parent_checkpoint_id, metadata FROM checkpoints {_AT_CHECKPOINT}"
        rows = self.sql(query, address)
        return StoredCheckpoint(*rows[0]) if rows else StoredCheckpoint()

    def columns(self, table: str) -> set[str]:
        query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?)"
        return {name for (name,) in self.sql(query, (table,))}


class SqliteBackend(SqlBackend):
    """Reads the tables itself, as `SqliteSaver` is slow to import and writes when it reads."""

    _writes_table = "writes"

    def __init__(self, sql: Sql) -> None:
        self.sql = sql

    def fetch(self, address: Address, serde: DataOnlySerializer) -> StoredCheckpoint:
        loads = serde.loads_typed
        columns = "parent_checkpoint_id, metadata, type, checkpoint"
        found = self.sql(f"SELECT {columns} FROM checkpoints {_AT_CHECKPOINT}", address)
        query = f"SELECT task_id, channel, type, value FROM writes {_AT_CHECKPOINT}"
        writes = tuple(
            (task, str(name), loads((kind, data)))
            for task, name, kind, data in self.sql(f"{query} ORDER BY {self._order}", address)
        )
        if not found:
            return StoredCheckpoint(writes=writes)
        parent, metadata, encoding, content = found[0]
        return StoredCheckpoint(
            parent, loads(("json", metadata)), loads((encoding, content)), writes
        )

    def metadata(self, address: Address, serde: DataOnlySerializer) -> StoredCheckpoint:
        query = f"SELECT parent_checkpoint_id, metadata FROM checkpoints {_AT_CHECKPOINT}"
        for parent, metadata in self.sql(query, address):
            return StoredCheckpoint(parent, serde.loads_typed(("json", metadata)))
        return StoredCheckpoint()

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.sql("SELECT name FROM pragma_table_info(?)", (table,))}

    @cached_property
    def _order(self) -> str:
        """The order in which LangGraph applied the writes. Older files have no `task_path`."""
        if "task_path" in self.columns("writes"):
            return "task_path, task_id, idx"
        return "task_id, idx"


def backend_of(saver: Any) -> Backend:
    """Tell the saver's kind by its connection, since importing the savers' classes is slow."""
    if not hasattr(saver, "conn"):
        return MemoryBackend(saver)
    if isinstance(saver.conn, sqlite3.Connection):
        return SqliteBackend(sqlite_sql(saver.conn, saver.lock))
    return PostgresBackend(saver)


def _nodes_by_task(paths: Iterable[tuple[Any, ...]]) -> dict[str, str]:
    return {task: path.removeprefix(_PULLED) for task, path in paths if path.startswith(_PULLED)}
