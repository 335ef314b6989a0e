"""What a host keeps about all visitors: when each was last seen, and what its key has spent."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from ..middleware.sql import Rows, Sql, sqlite_sql
from ..workspace.database.faults import is_damage

HOST_TABLES = (
    "threadglass_visitors (id TEXT PRIMARY KEY, seen BIGINT)",
    "threadglass_spending (day BIGINT, visitor TEXT, tokens BIGINT, PRIMARY KEY (day, visitor))",
)
_PRAGMAS = "PRAGMA synchronous=OFF; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON;"
_DAY = 86_400


def host_file(path: Path, tables: Iterable[str]) -> Sql:
    """Return a way to query a small SQLite file with those tables. A damaged file starts empty."""
    setup = _PRAGMAS + "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in tables)

    def run(statement: str, values: Sequence[Any]) -> Rows:
        # Each statement has its own connection, since the folder may be wiped at any time.
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            connection.executescript(setup)
            return sqlite_sql(connection, nullcontext())(statement, values)

    def sql(statement: str, values: Sequence[Any] = ()) -> Rows:
        try:
            return run(statement, values)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            # The file holds nobody's threads, and must not shut every new visitor out.
            path.unlink(missing_ok=True)
            return run(statement, values)

    return sql


class HostRecords:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    @classmethod
    def in_folder(cls, folder: Path) -> "HostRecords":
        return cls(host_file(folder / "host.db", HOST_TABLES))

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
