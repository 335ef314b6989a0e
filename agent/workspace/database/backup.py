"""A SQLite store with a second file, which gets each finished turn and replaces a damaged first.

That file is attached as `backup`, and never holds a turn that the first lacks: turns reach it last
and leave it first.
"""

import logging
import math
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from ...checkpoints.backends import SqliteBackend
from ...middleware.recorder.table import SCHEMA, TABLE
from .faults import Damage, Repaired, if_there_is_room, is_damage, is_full
from .sqlite import OPENING, THREAD_COLUMNS, SqliteStore, tune

_REPAIR_PAUSE_SECONDS = 10.0


def _copying(table: str, order: str, least: str = "''") -> str:
    """The thread's rows from the last one that the backup has, which may have changed."""
    rows = f"{table} WHERE {THREAD_COLUMNS[table]} = :thread"
    rows += " AND checkpoint_ns = ''" if order == "checkpoint_id" else ""
    return (
        f"INSERT OR REPLACE INTO backup.{table} SELECT * FROM main.{rows}"
        f" AND {order} >= coalesce((SELECT max({order}) FROM backup.{rows}), {least})"
    )


_DELETE = {t: f"DELETE FROM backup.{t} WHERE {key} = :thread" for t, key in THREAD_COLUMNS.items()}
_COPY_DOCUMENTS = [_DELETE["threadglass_documents"], _copying("threadglass_documents", "thread")]
_COPY_ALL = [
    *_COPY_DOCUMENTS,
    _copying("checkpoints", "checkpoint_id"),
    _copying("writes", "checkpoint_id"),
    _copying("threadglass_calls", "parent"),
    f"INSERT INTO backup.{TABLE} SELECT * FROM main.{TABLE} AS own WHERE thread = :thread AND NOT"
    f" EXISTS (SELECT 1 FROM backup.{TABLE} WHERE thread = :thread AND name = own.name)",
    _copying("threadglass_turns", "turn", "0"),
]
_THREADS_BEHIND = """
    SELECT DISTINCT thread FROM main.threadglass_turns AS own
    LEFT JOIN backup.threadglass_turns AS copy USING (thread, turn) WHERE copy.data IS NOT own.data
"""
_LOST_TURNS = """
    SELECT 1 FROM backup.threadglass_turns AS copy
    LEFT JOIN main.threadglass_turns AS own USING (thread, turn) WHERE own.turn IS NULL
    OR (own.data LIKE '%"status": "open"%' AND copy.data LIKE '%"status": "answered"%') LIMIT 1
"""


class BackedUpStore(SqliteStore):
    _files = 2

    def __init__(self, path: Path) -> None:
        self.backup = path.with_suffix(".spare")
        self._repaired = -math.inf
        self._repairs = threading.Lock()
        super().__init__(path)

    def reopen(self) -> None:
        with self._repairs, self.lock(OPENING):
            try:
                if self.backup.exists() and not (self.path.exists() and self.path.stat().st_size):
                    raise Damage("0 B")
                self._connect()
            except sqlite3.DatabaseError as error:
                if is_damage(error):
                    self._restore()
                elif is_full(error) and self._make_room_to_open():
                    self._connect()
                else:
                    raise

    @contextmanager
    def repairing(self) -> Iterator[None]:
        """Go back to the backup, unless that has just been tried and did not help."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not is_damage(error) or isinstance(error, Repaired):
                raise
            with self._repairs, self.lock(OPENING):
                if time.monotonic() - self._repaired < _REPAIR_PAUSE_SECONDS:
                    raise
                self._restore()
                self._repaired = time.monotonic()
            raise Repaired(*error.args) from error

    def backend(self) -> SqliteBackend:
        return SqliteBackend(self.repairing()(self.sql))

    def is_gone(self) -> bool:
        with self._repairs:  # A repair replaces the file.
            return super().is_gone()

    def saved(self, thread: str, what: Literal["turns", "documents"]) -> None:
        with self.repairing():
            self._on_backup(_COPY_ALL if what == "turns" else _COPY_DOCUMENTS, thread)
            self._attach()

    def erase(self, thread: str) -> None:
        with self.repairing():
            if not self._delete(thread):
                with self.saver.lock:
                    self._give_up_backup(self.saver.conn)
            # It deletes again, as a process that opened the file meanwhile has renewed the backup.
            super().erase(thread)
            with if_there_is_room():
                self._attach()

    def _delete(self, thread: str) -> bool:
        with if_there_is_room():
            self._on_backup(list(_DELETE.values()), thread)
            return super()._delete(thread)
        return False

    def _connect(self) -> None:
        super()._connect()
        with if_there_is_room():
            self._attach()
        # SQLite drops a damaged -wal file without a word, and the latest turns with it. Asked
        # twice, since another process's turn can land between the reads of the two files.
        if all(self._on_backup([_LOST_TURNS]) for _ in range(2)):
            raise Damage(f"{self.path.name}-wal")
        # A process can die between an answer and its copy. A full disk puts this off.
        with suppress(sqlite3.OperationalError):
            for (thread,) in self._on_backup([_THREADS_BEHIND]):
                self._on_backup(_COPY_ALL, thread)
            self._attach()

    def _on_backup(self, statements: list[str], thread: str = "") -> list[Any]:
        """Run statements as one transaction, and return the last one's rows."""
        if self.backup.exists():
            self._attach()  # A backup that missed a deletion would bring the thread back.
        saver, values = self.saver, {"thread": thread}
        with saver.lock:
            if not _is_attached(saver.conn):
                return []
            try:
                if self.backup.exists():
                    with saver.conn:
                        return [saver.conn.execute(s, values).fetchall() for s in statements][-1]
            except sqlite3.DatabaseError as error:
                if not is_damage(error) or not _is_sound(saver.conn):
                    raise
            logging.getLogger(__name__).warning("A damaged backup is being made again.")
            self._discard(saver.conn)
        return []

    def _attach(self) -> None:
        """Attach the backup, making it first if it is missing or unusable."""
        saver = self.saver
        with saver.lock:
            if _is_attached(saver.conn) or not self.path.exists():
                return None
            if self.backup.exists():
                with _if_usable():
                    return self._attach_existing(saver.conn)
            # A new backup must not take the room that a deletion has just freed.
            elif shutil.disk_usage(self.path.parent).free <= 3 * self.path.stat().st_size:
                return None
            self._discard(saver.conn)
            try:
                with closing(sqlite3.connect(self.backup)) as target:
                    saver.conn.backup(target)
                self._attach_existing(saver.conn)
            except sqlite3.Error:
                self._discard(saver.conn)
                raise

    def _attach_existing(self, connection: sqlite3.Connection) -> None:
        connection.execute("ATTACH ? AS backup", (str(self.backup),))
        connection.execute("SELECT * FROM backup.threadglass_format").fetchall()
        connection.execute(f"CREATE TABLE IF NOT EXISTS backup.{SCHEMA}")
        tune(connection, "backup")

    def _discard(self, connection: sqlite3.Connection) -> None:
        if _is_attached(connection):
            connection.execute("DETACH backup")
        _remove(self.backup)

    def _give_up_backup(self, connection: sqlite3.Connection) -> bool:
        """For its room, and only while the file itself is sound. A later turn makes it again."""
        if can := self.backup.exists() and _is_sound(connection):
            self._discard(connection)
        return can

    def _make_room_to_open(self) -> bool:
        """Opening makes a -shm file, and nobody can delete a thread without opening."""
        self.close()
        with closing(sqlite3.connect(self.path)) as connection:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")  # This mode needs no such file.
            return self._give_up_backup(connection)

    def _restore(self) -> None:
        """With no sound backup, the file is moved aside and a new one begun."""
        self.close()  # Windows neither deletes nor moves an open file.
        if self._restore_backup():
            self.recovery = "restored"
        else:
            with suppress(FileNotFoundError):
                self.path.replace(self.path.with_suffix(".damaged"))
            _remove(self.backup)
            _remove(self.path)
            self.recovery = "damaged"
        self._connect()

    def _restore_backup(self) -> bool:
        with closing(sqlite3.connect(self.backup)) as source:
            is_sound = False
            with _if_usable():
                source.execute("SELECT * FROM threadglass_format").fetchall()
                is_sound = _is_sound(source)
            if is_sound:
                _remove(self.path)
                with closing(sqlite3.connect(self.path)) as target:
                    source.backup(target)
        return is_sound


@contextmanager
def _if_usable() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        # A lock or a full disk says nothing against the file, and must not cost the only good copy.
        if not (is_damage(error) or str(error).startswith("no such table")):
            raise


def _is_attached(connection: sqlite3.Connection) -> bool:
    return any(name == "backup" for _, name, _ in connection.execute("PRAGMA database_list"))


def _is_sound(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA shrink_memory")  # Or cached pages would answer for the file.
    return connection.execute("PRAGMA main.quick_check(1)").fetchall() == [("ok",)]


def _remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
