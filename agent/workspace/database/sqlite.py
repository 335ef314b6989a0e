"""A workspace in one SQLite file."""

import hashlib
import sqlite3
import threading
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver

from ...middleware.sql import sqlite_sql, sqlite_tables
from ...problems import Problem
from .faults import LOCKS_SUFFIX, another_programs, if_there_is_room
from .ledger import check_format, create_tables
from .serializer import StrictSerializer
from .store import THREAD_TABLES, Store

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

BUSY_SECONDS = 5.0
OPENING = "\0opening"
"""The lock to open under: two processes that both switch a new file to WAL fail, and don't wait."""
THREAD_COLUMNS = {"checkpoints": "thread_id", "writes": "thread_id"} | dict.fromkeys(
    THREAD_TABLES, "thread"
)
_PAYLOADS = {
    "checkpoints": "checkpoint",
    "writes": "value",
    "threadglass_calls": "record",
    "threadglass_recorder": "content",
}
_ROW_BYTES = 500
"""What a row takes beside its payload: its keys, its index entry and its share of slack."""


class SqliteStore(Store):
    saver: SqliteSaver
    _files = 1

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connections = weakref.WeakKeyDictionary[threading.Lock, sqlite3.Connection]()
        self.reopen()

    def reopen(self) -> None:
        with self.lock(OPENING):
            self._connect()

    def close(self) -> None:
        """A turn that still runs then fails, rather than write to a file that is gone."""
        self._inode: int | None = None
        for lock, connection in list(self._connections.items()):
            with lock:
                connection.close()

    def is_gone(self) -> bool:
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino != self._inode
        return True

    @cached_property
    def agent_store(self) -> "BaseStore":
        from langgraph.store.sqlite import SqliteStore as ItemStore

        connection = sqlite3.connect(
            self.path, check_same_thread=False, timeout=BUSY_SECONDS, isolation_level=None
        )
        store = ItemStore(connection)
        self._connections[store.lock] = connection
        tune(connection, "main")
        with self.lock(OPENING):
            store.setup()
        return store

    def lock(self, thread: str) -> FileLock:
        name = hashlib.sha256(thread.encode()).hexdigest()[:16]
        return FileLock(Path(f"{self.path}{LOCKS_SUFFIX}", name), poll_interval=0.01)

    def is_locked(self, thread: str) -> bool:
        with suppress(Timeout), self.lock(thread).acquire(timeout=0):
            return False
        return True

    def size(self, scope: str) -> int:
        [(size,)] = self.sql(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(size) * self._files

    def thread_size(self, thread: str) -> int:
        sums = " + ".join(
            f"(SELECT total(length({payload})) + count(*) * {_ROW_BYTES} FROM {table}"
            f" WHERE {THREAD_COLUMNS[table]} = ?)"
            for table, payload in _PAYLOADS.items()
        )
        [(size,)] = self.sql(f"SELECT {sums}", [thread] * len(_PAYLOADS))
        return int(size) * self._files

    def erase(self, thread: str) -> None:
        if not self._delete(thread):
            self._delete_in_place(thread)
        for _, schema, _ in self.sql("PRAGMA database_list"):
            # It takes room for a whole copy. Without it, `secure_delete` has zeroed the rows.
            with if_there_is_room():
                self.sql("PRAGMA wal_checkpoint(PASSIVE)")  # So that it reuses the log's room.
                self.sql(f"VACUUM {schema}")
        # The pages' old images are still in the log.
        [(is_still_read, *_)] = self.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_still_read:
            raise Problem(
                "The thread is deleted, but another program is reading the file, so its text"
                " stays in the -wal file until that program closes."
            )

    def _delete(self, thread: str) -> bool:
        """Whether there was room to: a deletion is first written to the log."""
        with if_there_is_room(), self.saver.lock:
            _delete_rows(self.saver.conn, thread)
            return True
        return False

    def _delete_in_place(self, thread: str) -> None:
        """The last resort: it takes no room, but a kill in the middle would damage the file."""
        connection = self.saver.conn
        with self.saver.lock:
            connection.execute("PRAGMA main.journal_mode=MEMORY")
            try:
                _delete_rows(connection, thread)
                with if_there_is_room():
                    connection.execute("VACUUM main")
            finally:
                connection.execute("PRAGMA main.journal_mode=WAL")

    def _connect(self) -> None:
        connection = sqlite3.connect(self.path, check_same_thread=False, timeout=BUSY_SECONDS)
        saver = SqliteSaver(connection, serde=StrictSerializer())
        # Whatever uses the connection holds its lock, also after `reopen` has made another.
        weakref.finalize(saver.lock, connection.close)
        self._connections[saver.lock] = connection
        sql = sqlite_sql(connection, saver.lock)
        # Both before the first write: such a file is not ours to change.
        if "threadglass_format" in (tables := sqlite_tables(sql)):
            check_format(sql)
        elif tables and "checkpoints" not in tables:
            raise another_programs(tables)
        tune(connection, "main")
        create_tables(sql)  # First, so that the file never looks like another program's.
        saver.setup()
        self.saver, self.sql = saver, sql
        self._inode = self.path.stat().st_ino


def _delete_rows(connection: sqlite3.Connection, thread: str) -> None:
    with connection:
        for table, column in THREAD_COLUMNS.items():
            connection.execute(f"DELETE FROM main.{table} WHERE {column} = ?", (thread,))


def tune(connection: sqlite3.Connection, schema: str) -> None:
    # In WAL mode, NORMAL survives a killed process and saves a sync at every checkpoint.
    for pragma in ("synchronous=NORMAL", "secure_delete=ON", "cache_size=-256"):
        connection.execute(f"PRAGMA {schema}.{pragma}")
    connection.execute("PRAGMA wal_autocheckpoint=250")
