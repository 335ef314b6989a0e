"""A workspace in a SQLite file."""

import hashlib
import logging
import math
import shutil
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver

from ..history.sql import sql_of
from ..problems import Problem
from . import spare as spares
from .faults import LOCKS_SUFFIX, Damage, Repaired, if_there_is_room, is_damage, is_full
from .ledger import check_format, create_tables
from .serializer import StrictSerializer
from .store import THREAD_TABLES, Store

BUSY_SECONDS = 5.0
_REPAIR_PAUSE_SECONDS = 10.0
_OPENING = "\0opening"
_THREAD_COLUMNS = {"checkpoints": "thread_id", "writes": "thread_id"} | dict.fromkeys(
    THREAD_TABLES, "thread"
)
_PAYLOADS = {"checkpoints": "checkpoint", "writes": "value", "threadglass_calls": "record"}
_ROW_BYTES = 500
"""What a row takes beside its payload: its keys, its index entry and its share of slack."""


class SqliteStore(Store):
    """With `spare`, a second file gets each finished turn, and replaces a damaged first."""

    def __init__(self, path: Path, *, spare: bool = False) -> None:
        self.path = path
        self._spare = spares.spare_of(path) if spare else None
        self._repaired = -math.inf
        self._repairs = threading.Lock()
        self._savers: weakref.WeakSet[SqliteSaver] = weakref.WeakSet()
        # Two processes that both switch a new file to WAL would fail rather than wait.
        with self.lock(_OPENING):
            try:
                if self._spare and self._spare.exists() and not _has_content(path):
                    raise Damage("0 B")
                self._connect()
            except sqlite3.DatabaseError as error:
                if self._spare and is_damage(error):
                    self._restore()
                elif is_full(error) and self._make_room_to_open():
                    self._connect()
                else:
                    raise

    def reopen(self) -> None:
        with self.lock(_OPENING):
            self._connect()

    def close(self) -> None:
        """A turn that still runs then fails, rather than write to a file that is gone."""
        self._inode: int | None = None
        for saver in list(self._savers):
            with saver.lock:
                saver.conn.close()

    @contextmanager
    def repairing(self) -> Iterator[None]:
        """Go back to the spare copy, unless that has just been tried and did not help."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not (self._spare and is_damage(error)) or isinstance(error, Repaired):
                raise
            with self._repairs, self.lock(_OPENING):
                if time.monotonic() - self._repaired < _REPAIR_PAUSE_SECONDS:
                    raise
                self._restore()
                self._repaired = time.monotonic()
            raise Repaired(*error.args) from error

    def is_gone(self) -> bool:
        try:
            with self._repairs:  # A repair replaces the file.
                return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def lock(self, thread: str) -> FileLock:
        name = hashlib.sha256(thread.encode()).hexdigest()[:16]
        return FileLock(
            self.path.with_name(self.path.name + LOCKS_SUFFIX) / name, poll_interval=0.01
        )

    def is_locked(self, thread: str) -> bool:
        with suppress(Timeout), self.lock(thread).acquire(timeout=0):
            return False
        return True

    def size(self, scope: str) -> int:
        pages = "SELECT (page_count - freelist_count) * page_size"
        rows = self.sql(
            f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size", ()
        )
        return int(rows[0][0]) * (2 if self._spare else 1)

    def thread_size(self, thread: str) -> int:
        sums = " + ".join(
            f"(SELECT total(length({payload})) + count(*) * {_ROW_BYTES} FROM {table}"
            f" WHERE {_THREAD_COLUMNS[table]} = ?)"
            for table, payload in _PAYLOADS.items()
        )
        [(size,)] = self.sql(f"SELECT {sums}", [thread] * len(_PAYLOADS))
        return int(size) * (2 if self._spare else 1)

    def saved(self, thread: str, what: Literal["turns", "documents"]) -> None:
        statements = spares.COPY_NEW_ROWS if what == "turns" else spares.COPY_DOCUMENTS
        with self.repairing():
            self._on_spare(self._saver, statements, thread)
            self._attach_spare(self._saver)

    def erase(self, thread: str) -> None:
        if not self._delete(thread):
            # A deletion is first written to the log, and the spare copy's room is enough for that.
            with self._saver.lock:
                self._give_up_spare(self._saver.conn)
            if not self._delete(thread):
                self._delete_in_place(thread)
        # Again, since a process that opened the file meanwhile has brought the spare up to date.
        self._on_spare(self._saver, spares.DELETE_ROWS, thread)
        for _, schema, _ in self.sql("PRAGMA database_list", ()):
            # It takes room for a whole copy. Without it, `secure_delete` has zeroed the rows.
            with if_there_is_room():
                self.sql("PRAGMA wal_checkpoint(PASSIVE)", ())  # So that it reuses the log's room.
                self.sql(f"VACUUM {schema}", ())
        # The pages' old images are still in the log.
        is_still_read = self.sql("PRAGMA wal_checkpoint(TRUNCATE)", ())[0][0]
        with if_there_is_room():
            self._attach_spare(self._saver)
        if is_still_read:
            raise Problem(
                "The thread is deleted, but another program is reading the file, so its text"
                " stays in the -wal file until that program closes."
            )

    def _delete(self, thread: str) -> bool:
        """Whether there was room to."""
        with if_there_is_room():
            self._on_spare(self._saver, spares.DELETE_ROWS, thread)
            with self._saver.lock:
                _delete_rows(self._saver.conn, thread)
            return True
        return False

    def _delete_in_place(self, thread: str) -> None:
        """The last resort: it takes no room, but a kill in the middle would damage the file."""
        connection = self._saver.conn
        with self._saver.lock:
            connection.execute("PRAGMA main.journal_mode=MEMORY")
            try:
                _delete_rows(connection, thread)
                with if_there_is_room():
                    connection.execute("VACUUM main")
            finally:
                connection.execute("PRAGMA main.journal_mode=WAL")

    def _give_up_spare(self, connection: sqlite3.Connection) -> bool:
        """Only while the file itself is sound. A later backup makes the copy again."""
        if not (self._spare and self._spare.exists() and _is_sound(connection)):
            return False
        spares.discard(connection, self._spare)
        return True

    def _make_room_to_open(self) -> bool:
        """Opening makes a -shm file, and nobody can delete a thread without opening."""
        self.close()
        with closing(sqlite3.connect(self.path)) as connection:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")  # This mode needs no such file.
            return self._give_up_spare(connection)

    def _restore(self) -> None:
        self.close()
        self.recovery = "restored" if spares.restore(self.path) else "damaged"
        self._connect()

    def _connect(self) -> None:
        connection = sqlite3.connect(self.path, check_same_thread=False, timeout=BUSY_SECONDS)
        saver = SqliteSaver(connection, serde=StrictSerializer())
        weakref.finalize(saver, connection.close)
        self._savers.add(saver)
        _prepare(saver)
        with if_there_is_room():
            self._attach_spare(saver)
        # SQLite drops a damaged -wal file without a word, and the latest turns with it. Asked
        # twice, since another process's turn can land between the reads of the two files.
        if all(self._on_spare(saver, [spares.LOST_TURNS]) for _ in range(2)):
            raise Damage(f"{self.path.name}-wal")
        # A process can die between an answer and its copy. A full disk puts this off.
        with suppress(sqlite3.OperationalError):
            for (thread,) in self._on_spare(saver, [spares.THREADS_BEHIND]):
                self._on_spare(saver, spares.COPY_NEW_ROWS, thread)
            self._attach_spare(saver)
        self.saver = self._saver = saver
        self.sql = self.repairing()(sql_of(saver))
        self._inode = self.path.stat().st_ino

    def _attach_spare(self, saver: SqliteSaver) -> None:
        with saver.lock:
            if not self._spare or spares.is_attached(saver.conn) or not self.path.exists():
                return
            # A new copy must not take the room that a deletion has just freed.
            needed = 3 * self.path.stat().st_size
            if self._spare.exists() or shutil.disk_usage(self.path.parent).free > needed:
                spares.attach(saver.conn, self._spare)
                _tune(saver.conn, "spare")

    def _on_spare(self, saver: SqliteSaver, statements: list[str], thread: str = "") -> list[Any]:
        """Run statements as one transaction, and return the last one's rows."""
        connection, values = saver.conn, {"thread": thread}
        if self._spare and self._spare.exists():
            self._attach_spare(saver)  # A copy that missed a deletion would bring the thread back.
        with saver.lock:
            if not (self._spare and spares.is_attached(connection)):
                return []
            try:
                if self._spare.exists():
                    with connection:
                        return [connection.execute(s, values).fetchall() for s in statements][-1]
            except sqlite3.DatabaseError as error:
                if not is_damage(error) or not _is_sound(connection):
                    raise
            logging.getLogger(__name__).warning("A damaged spare copy is being made again.")
            spares.discard(connection, self._spare)
        return []


def _prepare(saver: SqliteSaver) -> None:
    sql = sql_of(saver)
    tables = {row[0] for row in sql("SELECT name FROM sqlite_master WHERE type = 'table'", ())}
    # Both before the first write: such a file is not ours to change.
    if "threadglass_format" in tables:
        check_format(sql)
    elif tables and "checkpoints" not in tables:
        raise Problem(
            "This is another program's database: it has no LangGraph checkpoints, only: {tables}.",
            tables=", ".join(sorted(tables)[:8]),
        )
    _tune(saver.conn, "main")
    saver.setup()
    create_tables(sql)


def _delete_rows(connection: sqlite3.Connection, thread: str) -> None:
    with connection:
        for table, column in _THREAD_COLUMNS.items():
            connection.execute(f"DELETE FROM main.{table} WHERE {column} = ?", (thread,))


def _tune(connection: sqlite3.Connection, schema: str) -> None:
    # In WAL mode, NORMAL survives a killed process and spares a sync at every checkpoint.
    for pragma in ("synchronous=NORMAL", "secure_delete=ON", "cache_size=-256"):
        connection.execute(f"PRAGMA {schema}.{pragma}")
    connection.execute("PRAGMA wal_autocheckpoint=250")


def _is_sound(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA shrink_memory")  # Or cached pages would answer for the file.
    return connection.execute("PRAGMA main.quick_check(1)").fetchall() == [("ok",)]


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
