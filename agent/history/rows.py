"""One stored checkpoint with its pending writes, from any saver."""

import copy
import sqlite3
import sys
from functools import cached_property
from typing import Any, NamedTuple

from .decode import DataOnlySerializer
from .repeats import RepeatSkipper
from .sql import sql_of


class Row(NamedTuple):
    """With no `checkpoint`, it stands for one that is missing or damaged."""

    parent: str | None = None
    source: str | None = None
    checkpoint: Any = None
    writes: tuple[tuple[str, str, Any], ...] = ()
    """What the next step's tasks returned: task, field, value."""
    number: int | None = None
    """LangGraph counts a thread's steps from -1, also those that it does not store."""


class SqliteRows:
    """Reads the tables itself: `SqliteSaver` takes a second to import, and writes when it reads."""

    def __init__(self, saver: Any, serde: DataOnlySerializer) -> None:
        self._sql = sql_of(saver)
        self._serde = serde
        self._checkpoints = RepeatSkipper(serde)

    def fetch(self, *address: str) -> Row:
        where = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
        found = self._sql(
            f"SELECT parent_checkpoint_id, metadata, type, checkpoint FROM checkpoints {where}",
            address,
        )
        written = self._sql(
            f"SELECT task_id, channel, type, value FROM writes {where} ORDER BY {self._order}",
            address,
        )
        loads, keep = self._serde.loads_typed, self._serde.keeper.value
        writes = tuple(
            (task, sys.intern(str(name)), keep(loads((kind, data))))
            for task, name, kind, data in written
        )
        if not found:
            return Row(writes=writes)
        parent, metadata, encoding, content = found[0]
        source, number = _position(loads(("json", metadata)))
        return Row(parent, source, self._checkpoints.loads(encoding, content), writes, number)

    @cached_property
    def _order(self) -> str:
        """The order in which LangGraph applied the writes. Older files have no `task_path`."""
        columns = self._sql("SELECT name FROM pragma_table_info('writes')")
        return "task_path, task_id, idx" if ("task_path",) in columns else "task_id, idx"


class SaverRows:
    def __init__(self, saver: Any, serde: DataOnlySerializer) -> None:
        self._saver = copy.copy(saver)
        self._saver.serde = serde
        self._keep = serde.keeper.value

    def fetch(self, *address: str) -> Row:
        names = ("thread_id", "checkpoint_ns", "checkpoint_id")
        try:
            found = self._saver.get_tuple({"configurable": dict(zip(names, address, strict=True))})
            link = found.parent_config["configurable"] if found.parent_config else {}
            written = found.pending_writes or ()
            writes = tuple((task, name, self._keep(value)) for task, name, value in written)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return Row()
        source, number = _position(found.metadata)
        return Row(link.get("checkpoint_id"), source, found.checkpoint, writes, number)


def _position(metadata: Any) -> tuple[str | None, int | None]:
    known = metadata if isinstance(metadata, dict) else {}
    source, number = known.get("source"), known.get("step")
    return source if isinstance(source, str) else None, number if isinstance(number, int) else None


def rows_of(saver: Any, serde: DataOnlySerializer) -> SqliteRows | SaverRows:
    is_sqlite = isinstance(getattr(saver, "conn", None), sqlite3.Connection)
    return SqliteRows(saver, serde) if is_sqlite else SaverRows(saver, serde)
