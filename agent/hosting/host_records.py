"""What a host keeps about all visitors: when each was last seen, and what its key has spent."""

import time
from pathlib import Path

from ..middleware.sql import Sql
from .host_file import creating, host_file
from .room_records import ROOM_TABLES

_SCHEMA = (
    "threadglass_visitors (id TEXT PRIMARY KEY, seen BIGINT)",
    "threadglass_spending (day BIGINT, visitor TEXT, tokens BIGINT, PRIMARY KEY (day, visitor))",
)
_DAY = 86_400


def create_host_tables(sql: Sql) -> None:
    for statement in creating([*_SCHEMA, *ROOM_TABLES]):
        sql(statement)


class HostRecords:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    @classmethod
    def in_folder(cls, folder: Path) -> "HostRecords":
        return cls(host_file(folder / "host.db", _SCHEMA))

    def knows(self, visitor: str) -> bool:
        return bool(self._sql("SELECT 1 FROM threadglass_visitors WHERE id = ?", (visitor,)))

    def count(self) -> int:
        return int(self._sql("SELECT count(*) FROM threadglass_visitors")[0][0])

    def see(self, visitor: str, *, expires: bool) -> None:
        """Once seen as not expiring, always so: both modes can use one data folder."""
        self._sql(
            "INSERT INTO threadglass_visitors VALUES (?, ?) ON CONFLICT (id)"
            " DO UPDATE SET seen = excluded.seen WHERE threadglass_visitors.seen IS NOT NULL",
            (visitor, int(time.time()) if expires else None),
        )

    def idle(self, seconds: int) -> list[str]:
        """A few at a time, since a visitor waits while they are removed."""
        statement = "SELECT id FROM threadglass_visitors WHERE seen < ? LIMIT 10"
        return [row[0] for row in self._sql(statement, (max(int(time.time()) - seconds, 0),))]

    def forget(self, visitor: str) -> None:
        self._sql("DELETE FROM threadglass_visitors WHERE id = ?", (visitor,))
        self._sql("DELETE FROM threadglass_spending WHERE day < ?", (_today(),))

    def spend(self, visitor: str, tokens: int) -> tuple[int, int]:
        """Add to today's spending (UTC), and return this visitor's and everybody's."""
        day = _today()
        # Two statements, since SQLite has RETURNING only from 3.35.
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
