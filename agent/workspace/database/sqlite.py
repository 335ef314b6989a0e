"""Databases on SQLite: a file that the user names, a visitor's file, and one in process memory."""

import hashlib
import json
import sqlite3
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from ...checkpoints.backends import MemoryBackend, StoreItem
from ...middleware.sql import Rows, sqlite_sql, sqlite_tables
from ...problems import Problem
from .base import THREAD_TABLES, Database
from .faults import LOCKS_SUFFIX, another_programs, decoding, if_there_is_room, is_damage, is_full
from .migrations import FORMAT, check_format, migrate
from .serializer import StrictSerializer

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

BUSY_SECONDS = 5.0
_OPENING = "\0opening"
"""The lock for opening. Two processes that both switch a new file to WAL fail without waiting."""
_THREAD_COLUMNS = {
    "checkpoints": "thread_id",
    "writes": "thread_id",
    **dict.fromkeys(THREAD_TABLES, "thread"),
}
_PAYLOAD_COLUMNS = {
    "checkpoints": "checkpoint",
    "writes": "value",
    "threadglass_calls": "record",
    "threadglass_recorder": "content",
}
_ROW_BYTES = 500
"""What a row in a file takes beside its payload: its keys, its index entry and some slack."""
_BLOB_BYTES = 600
"""What a value in an `InMemorySaver` takes beside its content."""


class SqliteDatabase(Database):
    saver: SqliteSaver

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inode: int | None = None
        # Whatever uses a connection holds its lock, also after `reopen` has made a newer one.
        self._connections = weakref.WeakKeyDictionary[threading.Lock, sqlite3.Connection]()
        self.reopen()

    def reopen(self) -> None:
        with self.lock(_OPENING):
            self._open()

    def close(self) -> None:
        """Close every connection, so that a running turn cannot write to a file that is gone."""
        self._inode = None
        for lock, connection in list(self._connections.items()):
            with lock:
                connection.close()

    def is_gone(self) -> bool:
        try:
            return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    @cached_property
    def agent_store(self) -> "BaseStore":
        from langgraph.store.sqlite import SqliteStore

        connection = sqlite3.connect(self.path, check_same_thread=False, timeout=BUSY_SECONDS)
        connection.isolation_level = None
        store = SqliteStore(connection)
        self._connections[store.lock] = connection
        _tune(connection)
        with self.lock(_OPENING):
            store.setup()
        return store

    def lock(self, thread: str) -> FileLock:
        name = hashlib.sha256(thread.encode()).hexdigest()[:16]
        return FileLock(Path(f"{self.path}{LOCKS_SUFFIX}", name), poll_interval=0.01)

    def is_locked(self, thread: str) -> bool:
        try:
            with self.lock(thread).acquire(timeout=0):
                return False
        except Timeout:
            return True

    def size(self, scope: str) -> int:
        [(size,)] = self.sql(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(size)

    def thread_size(self, thread: str) -> int:
        total = 0
        for table, payload in _PAYLOAD_COLUMNS.items():
            [(payload_bytes, rows)] = self.sql(
                f"SELECT total(length({payload})), count(*) FROM {table}"
                f" WHERE {_THREAD_COLUMNS[table]} = ?",
                (thread,),
            )
            total += int(payload_bytes) + rows * _ROW_BYTES
        return total

    def erase(self, thread: str) -> None:
        """Delete the thread's rows, and leave no byte of them in the file or in its log."""
        if not self._delete(thread):
            self._delete_without_log(thread)
        self.purge()

    def purge(self) -> None:
        # A vacuum needs room for a whole copy. If there is none, `secure_delete` has done the job.
        with if_there_is_room():
            self.sql("PRAGMA wal_checkpoint(PASSIVE)")  # The vacuum can then reuse the log's room.
            self.sql("VACUUM")
        # The log still holds the old images of the pages.
        [(is_still_read, _, _)] = self.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_still_read:
            raise Problem(
                "The thread is deleted, but another program is reading the file, so its text"
                " stays in the -wal file until that program closes."
            )

    def _delete(self, thread: str) -> bool:
        """Delete the rows. Return False if the disk has no room for SQLite's log."""
        with if_there_is_room(), self.saver.lock:
            _delete_rows(self.saver.conn, thread)
            return True
        return False

    def _delete_without_log(self, thread: str) -> None:
        """Delete the rows in place. This takes no room, but a kill meanwhile damages the file."""
        connection = self.saver.conn
        with self.saver.lock:
            connection.execute("PRAGMA journal_mode=MEMORY")
            try:
                _delete_rows(connection, thread)
                with if_there_is_room():
                    connection.execute("VACUUM")
            finally:
                connection.execute("PRAGMA journal_mode=WAL").fetchall()
        self.sql("SELECT 1 FROM threadglass_format")  # A read opens the log again.

    def _open(self) -> None:
        connection = sqlite3.connect(self.path, check_same_thread=False, timeout=BUSY_SECONDS)
        saver = SqliteSaver(connection, serde=StrictSerializer())
        weakref.finalize(saver.lock, connection.close)
        self._connections[saver.lock] = connection
        sql = sqlite_sql(connection, saver.lock)

        # A newer release's file, or another program's, is refused before the first write.
        tables, version = sqlite_tables(sql), 0
        if "threadglass_format" in tables:
            version = check_format(sql)
        elif tables and "checkpoints" not in tables:
            raise another_programs(tables)
        _tune(connection)
        # Our tables come first, so that a new file never looks like another program's.
        if version < FORMAT:
            _migrate(connection)
        saver.setup()
        self.saver, self.sql = saver, sql
        self._inode = self.path.stat().st_ino


class VisitorDatabase(SqliteDatabase):
    """A visitor's file. If it is damaged, it is set aside and the visitor starts afresh.

    `reserve` is a file that only takes up room. It is removed when the disk is too full to open
    the database or to delete a thread, since SQLite needs some room for both.
    """

    def __init__(self, path: Path, reserve: Path | None = None) -> None:
        self._reserve = reserve
        self._set_aside_path = path.with_suffix(".damaged")
        self._replacing = threading.Lock()
        # Earlier releases kept a backup here. Its text would outlive an erasure.
        _remove_files(path.with_suffix(".spare"))
        super().__init__(path)

    def erase(self, thread: str) -> None:
        """Also remove a file that was set aside, since that may hold the thread's text."""
        _remove_files(self._set_aside_path)
        super().erase(thread)

    def is_gone(self) -> bool:
        with self._replacing:
            return super().is_gone()

    def set_aside_if_damaged(self) -> bool:
        with self.lock(_OPENING):
            if self.is_gone() or self._is_sound():
                return False
            self._set_aside()
        return True

    def _open(self) -> None:
        # SQLite would take a file that was cut to nothing for a new one.
        if self.path.exists() and self.path.stat().st_size == 0:
            self._set_aside()
            return
        try:
            super()._open()
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                self._set_aside()
            elif is_full(error):
                self._free_reserve()
                super()._open()
            else:
                raise

    def _delete(self, thread: str) -> bool:
        if super()._delete(thread):
            return True
        self._free_reserve()
        return super()._delete(thread)

    def _free_reserve(self) -> None:
        if self._reserve:
            self._reserve.unlink(missing_ok=True)

    def _is_sound(self) -> bool:
        """Check the file's structure, and that our own rows are still JSON."""
        try:
            self.sql("PRAGMA shrink_memory")  # Otherwise cached pages would answer for the file.
            for table in ("threadglass_turns", "threadglass_documents"):
                for (data,) in self.sql(f"SELECT data FROM {table}"):
                    with decoding(table):
                        json.loads(data)
            return self.sql("PRAGMA quick_check(1)") == [("ok",)]
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise  # A lock or a full disk says nothing against the file.
            return False

    def _set_aside(self) -> None:
        with self._replacing:
            self.close()  # Windows neither moves nor deletes an open file.
            _remove_files(self._set_aside_path)
            for suffix in ("", "-wal"):
                with suppress(FileNotFoundError):
                    Path(f"{self.path}{suffix}").replace(f"{self._set_aside_path}{suffix}")
            _remove_files(self.path)
            self.recovery = "damaged"
            super()._open()


class InProcessDatabase(Database):
    """An `InMemorySaver` and our tables, which all end with the process.

    `home` is the workspace's database, whose Store the agents of these threads use too.
    """

    saver: InMemorySaver

    def __init__(self, home: Database | None = None) -> None:
        self._home = home
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        self.saver = InMemorySaver(serde=StrictSerializer())
        self.sql = sqlite_sql(connection, threading.Lock())
        weakref.finalize(self.sql, connection.close)
        _migrate(connection)

    def backend(self) -> MemoryBackend:
        return MemoryBackend(self.saver, self._store_items)

    def _store_items(self) -> Iterator[StoreItem]:
        if self._home:
            yield from self._home.backend().store_items()
            return
        for item in self.agent_store.search((), limit=sys.maxsize):
            yield StoreItem(".".join(item.namespace), item.key, item.value)

    def size(self, scope: str) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return self._checkpoint_bytes(None) + int(self.sql(query)[0][0])

    def thread_size(self, thread: str) -> int:
        query = "SELECT total(length(content)) FROM threadglass_recorder WHERE thread = ?"
        return self._checkpoint_bytes(thread) + int(self.sql(query, (thread,))[0][0])

    def _checkpoint_bytes(self, thread: str | None) -> int:
        """Estimate the bytes of one thread's checkpoints, or of all threads' for None."""
        blobs = list(self.saver.blobs.items())
        return sum(len(blob) + _BLOB_BYTES for key, (_, blob) in blobs if thread in (None, key[0]))


def _migrate(connection: sqlite3.Connection) -> None:
    """Migrate in one transaction, so that a kill or a full disk leaves the old format whole."""

    def sql(statement: str, values: Sequence[Any] = ()) -> Rows:
        return connection.execute(statement, values).fetchall()

    with connection:
        sql("BEGIN IMMEDIATE")
        migrate(sql)


def _tune(connection: sqlite3.Connection) -> None:
    # In WAL mode, NORMAL survives a killed process and saves a sync at every checkpoint.
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute("PRAGMA cache_size=-256")
    connection.execute("PRAGMA wal_autocheckpoint=250")


def _delete_rows(connection: sqlite3.Connection, thread: str) -> None:
    with connection:
        for table, column in _THREAD_COLUMNS.items():
            connection.execute(f"DELETE FROM {table} WHERE {column} = ?", (thread,))


def _remove_files(database: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        file = Path(f"{database}{suffix}")
        if file.exists():
            file.unlink(missing_ok=True)
