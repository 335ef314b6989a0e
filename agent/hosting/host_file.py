"""A small SQLite file in the data folder, for what a host keeps about all its visitors."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from ..middleware.sql import Rows, Sql, sqlite_sql
from ..workspace.database.faults import is_damage

_PRAGMAS = "PRAGMA synchronous=OFF; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"


def creating(tables: Iterable[str]) -> list[str]:
    return [f"CREATE TABLE IF NOT EXISTS {table}" for table in tables]


def host_file(path: Path, tables: Iterable[str]) -> Sql:
    setup = ";".join([_PRAGMAS, *creating(tables)])

    # A connection for each statement, since the folder may be wiped at any time.
    def run(statement: str, values: Sequence[Any]) -> Rows:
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
            # It holds nobody's threads, and must not shut every new visitor out.
            path.unlink(missing_ok=True)
            return run(statement, values)

    return sql
