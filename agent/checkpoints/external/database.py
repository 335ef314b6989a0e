"""Opening anyone's LangGraph database, or saying why it cannot be read."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from ...middleware.recorder.table import TABLE
from ...middleware.sql import Rows, sqlite_tables
from ...problems import Problem
from ...workspace.database.faults import another_programs, storage_problem
from ...workspace.database.ledger import old_calls
from ...workspace.database.location import is_postgres
from ...workspace.database.migrations import check_format
from ..backends import PostgresBackend, SqlBackend, SqliteBackend
from ..reader import History
from ..recorded import RecordedCalls
from .headers import NoTables
from .sqlite_file import connect, expanded


class _Opened(NamedTuple):
    """A database whose tables have been checked."""

    backend: SqlBackend
    tables: set[str]
    lacks_log: bool = False

    @property
    def is_ours(self) -> bool:
        return "threadglass_format" in self.tables


@contextmanager
def open_database(location: str, calls: str | None = None) -> Iterator[History]:
    """Open a SQLite path, a Postgres URL or the URL of `langgraph dev`, for reading only.

    `calls` is the database of a `CallRecorder`, if the records are not beside the checkpoints.
    """
    with _errors_as_problems(), ExitStack() as stack:
        recorders = [_recorder(calls, stack)] if calls else []
        if is_server(location):
            # httpx is slow to import.
            from ..dev_server import DevServer

            server = DevServer(location)
            stack.enter_context(server.client)
            yield History(server, recorders=recorders)
            return
        database = _open(location, stack)
        sql = database.backend.sql
        if database.is_ours:
            check_format(sql)
        if database.lacks_log and not sql("SELECT 1 FROM checkpoints LIMIT 1"):
            raise Problem(
                "The database holds no checkpoints. If it is a copy, it lacks its -wal file. Bring"
                " both files, or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
            )
        if not recorders and TABLE in database.tables:
            recorders = [RecordedCalls(sql)]
        yield History(
            database.backend,
            partial(old_calls, sql) if database.is_ours else None,
            recorders=recorders,
            without_wal=database.lacks_log,
        )


def is_server(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_ours_or_new(location: str) -> bool:
    """Return whether Threadglass may keep a workspace there, and touch no other program's data."""
    if is_server(location):
        return False
    if not is_postgres(location) and not os.path.exists(expanded(location)):  # noqa: PTH110
        return True
    try:
        with _errors_as_problems(), ExitStack() as stack:
            return _open(location, stack).is_ours
    except NoTables:
        return True


@contextmanager
def _errors_as_problems() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if problem := storage_problem(error):
            raise problem from None
        raise


def _open(location: str, stack: ExitStack) -> _Opened:
    return _postgres(location, stack) if is_postgres(location) else _sqlite(location, stack)


def _recorder(location: str, stack: ExitStack) -> RecordedCalls:
    backend: SqlBackend
    if is_postgres(location):
        backend = _postgres_backend(location, stack)
    else:
        sql, _ = connect(location, stack)
        backend = SqliteBackend(sql)
    if not backend.columns(TABLE):
        raise Problem("The database that was given for the calls holds no records of CallRecorder.")
    return RecordedCalls(backend.sql)


def _sqlite(location: str, stack: ExitStack) -> _Opened:
    sql, lacks_log = connect(location, stack)
    tables = sqlite_tables(sql)
    if not tables and lacks_log:
        raise NoTables(
            "The database has no tables: it was copied without its -wal file. Bring both files,"
            " or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
        )
    backend = SqliteBackend(sql)
    # The names are checked against `tables` first, because a view would have columns too.
    columns = backend.columns("checkpoints") if "checkpoints" in tables else set()
    written = backend.columns("writes") if "writes" in tables else set()
    _check_layout(tables, columns, is_complete="checkpoint_ns" in columns & written)
    _check_encoding(sql("SELECT type FROM checkpoints LIMIT 1"))
    return _Opened(backend, tables, lacks_log)


def _postgres_backend(url: str, stack: ExitStack) -> PostgresBackend:
    # Postgres is an extra, so it is imported only when it is used.
    from ...workspace.database.postgres import read_only_saver

    return PostgresBackend(stack.enter_context(read_only_saver(url)))


def _postgres(url: str, stack: ExitStack) -> _Opened:
    backend = _postgres_backend(url, stack)
    sql = backend.sql
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"
    tables = {name for (name,) in sql(listing)}
    columns = backend.columns("checkpoints")
    # With `durability="exit"` there are no writes, and a thread of plain values has no blobs.
    encoded = ("checkpoint_blobs", "checkpoint_writes")
    _check_layout(tables, columns, is_complete=tables >= {"checkpoints", *encoded})
    for table in encoded:
        _check_encoding(sql(f"SELECT type FROM {table} WHERE type <> 'empty' LIMIT 1"))
    return _Opened(backend, tables)


def _check_layout(tables: set[str], columns: set[str], *, is_complete: bool) -> None:
    is_langgraphs = columns >= {"thread_id", "checkpoint"}
    if is_langgraphs and "checkpoint_ns" not in columns:
        raise Problem(
            "These LangGraph checkpoints are in a layout from before August 2024, which is too old"
            " to be read. Run the agent on a newer LangGraph, with a new database."
        )
    if is_langgraphs and "checkpoint_id" not in columns:
        raise Problem(
            "ShallowPostgresSaver wrote this database. It keeps only each thread's newest"
            " checkpoint, so there are no steps to read. Run the agent with PostgresSaver."
        )
    if not tables or ("threadglass_format" in tables and not is_complete):
        raise NoTables("The database is empty: it has no tables.")
    if tables == {TABLE}:
        raise Problem(
            "This database holds only the records of CallRecorder. Open the checkpoints' database,"
            " and give this one for its calls."
        )
    if not is_complete:
        raise another_programs(tables)


def _check_encoding(rows: Rows) -> None:
    if rows and "+" in str(rows[0][0]):
        raise Problem(
            "The checkpoints are encrypted ({encoding}). Decrypt a copy first.", encoding=rows[0][0]
        )
