"""What a host keeps about all visitors: when each was last seen, and what its key has spent."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..middleware.sql import Rows, Sql
from ..workspace.database.faults import is_damage

HOST_TABLES = (
    "threadglass_visitors (id TEXT PRIMARY KEY, seen BIGINT)",
    "threadglass_spending (day BIGINT, visitor TEXT, tokens BIGINT, PRIMARY KEY (day, visitor))",
)
_PRAGMAS = "PRAGMA synchronous=OFF; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON;"
_DAY = 86_400


class HostFile:
    """A small SQLite file with these tables. If it is wiped or damaged, it starts empty."""

    def __init__(self, path: Path, tables: Iterable[str]) -> None:
        self._path = path
        self._setup = _PRAGMAS + "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in tables)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    def sql(self, statement: str, values: Sequence[Any] = ()) -> Rows:
        with self._lock:
            try:
                return self._run(statement, values)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                # The file holds nobody's threads, and must not shut every new visitor out.
                self._close()
                self._path.unlink(missing_ok=True)
                return self._run(statement, values)

    def _run(self, statement: str, values: Sequence[Any]) -> Rows:
        if self._connection is None or self._is_gone():
            self._close()
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._connection = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
            self._connection.executescript(self._setup)
            self._inode = self._path.stat().st_ino
        with self._connection:
            return self._connection.execute(statement, values).fetchall()

    def _is_gone(self) -> bool:
        """Return True if the file that was opened has since been removed, replaced or emptied."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return True
        return status.st_ino != self._inode or status.st_size == 0

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._inode = None


class HostRecords:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    @classmethod
    def in_folder(cls, folder: Path) -> "HostRecords":
        return cls(HostFile(folder / "host.db", HOST_TABLES).sql)

    def knows(self, visitor: str) -> bool:
        return bool(self._sql("SELECT 1 FROM threadglass_visitors WHERE id = ?", (visitor,)))

    def count(self) -> int:
        return int(self._sql("SELECT count(*) FROM threadglass_visitors")[0][0])

    def see(self, visitor: str, *, expires: bool) -> None:
        """Record a visit.

        Local and public mode can use one data folder. So a visitor who was once recorded as not
        expiring never expires.
        """
        self._sql(
            "INSERT INTO threadglass_visitors VALUES (?, ?) ON CONFLICT (id)"
            " DO UPDATE SET seen = excluded.seen WHERE threadglass_visitors.seen IS NOT NULL",
            (visitor, int(time.time()) if expires else None),
        )

    def idle(self, seconds: int) -> list[str]:
        """Return up to ten visitors who were away that long. A newcomer waits for their removal."""
        statement = "SELECT id FROM threadglass_visitors WHERE seen < ? LIMIT 10"
        earliest = max(int(time.time()) - seconds, 0)
        return [visitor for (visitor,) in self._sql(statement, (earliest,))]

    def forget(self, visitor: str) -> None:
        self._sql("DELETE FROM threadglass_visitors WHERE id = ?", (visitor,))
        self._sql("DELETE FROM threadglass_spending WHERE day < ?", (_today(),))

    def spend(self, visitor: str, tokens: int) -> tuple[int, int]:
        """Add to today's spending (UTC), and return this visitor's and everybody's."""
        day = _today()
        # These are two statements, since SQLite has RETURNING only from 3.35.
        self._sql(
            "INSERT INTO threadglass_spending VALUES (?, ?, ?) ON CONFLICT (day, visitor)"
            " DO UPDATE SET tokens = threadglass_spending.tokens + excluded.tokens",
            (day, visitor, tokens),
        )
        [(mine, total)] = self._sql(
            "SELECT sum(CASE WHEN visitor = ? THEN tokens END), sum(tokens)"
            " FROM threadglass_spending WHERE day = ?",
            (visitor, day),
        )
        return int(mine or 0), int(total or 0)


def _today() -> int:
    return int(time.time()) // _DAY
