"""One way to run a statement on a saver's database, SQLite or Postgres."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

Rows = list[tuple[Any, ...]]


class Sql(Protocol):
    def __call__(self, statement: str, values: Sequence[Any] = ()) -> Rows:
        """Run a statement that has `?` for each value, commit, and return all rows."""


def is_postgres_url(location: str) -> bool:
    return location.lower().startswith(("postgres://", "postgresql://"))


def sqlite_sql(connection: sqlite3.Connection, lock: AbstractContextManager[Any]) -> Sql:
    def run(statement: str, values: Sequence[Any] = ()) -> Rows:
        with lock, connection:
            return connection.execute(statement, values).fetchall()

    return run


def sqlite_tables(sql: Sql) -> set[str]:
    return {name for (name,) in sql("SELECT name FROM sqlite_master WHERE type = 'table'")}


def postgres_sql(source: Any) -> Sql:
    """Wrap a connection or a pool. Either must be in autocommit mode."""
    from psycopg import Connection
    from psycopg.rows import tuple_row

    def run(statement: str, values: Sequence[Any] = ()) -> Rows:
        borrowed = nullcontext(source) if isinstance(source, Connection) else source.connection()
        with borrowed as connection, connection.cursor(row_factory=tuple_row) as cursor:
            cursor.execute(statement.replace("?", "%s"), values)
            return list(cursor.fetchall()) if cursor.description else []

    return run
