"""Opening anyone's LangGraph database without changing it, or saying why it cannot be read."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from ...middleware.recorder.table import TABLE
from ...middleware.sql import Rows, Sql, sqlite_tables
from ...problems import Problem
from ...workspace.database.base import SCOPE_END, is_postgres
from ...workspace.database.faults import Damage, another_programs, is_damage, storage_problem
from ...workspace.database.ledger import old_calls
from ...workspace.database.migrations import check_format
from ..backends import PostgresBackend, SqlBackend, SqliteBackend
from ..decode import UNDECODABLE
from ..reader import History
from ..recorded import RecordedCalls
from ..store_log import LoggedWrite, read_log
from .headers import (
    DEV_FOLDER,
    NoTables,
    check_length,
    checked_header,
    is_wal_mode,
    pickles,
    read_only_uri,
)
from .wal import check_ends, check_pair

_OUR_TABLE = "threadglass_format"
_Opened = tuple[SqlBackend, set[str], bool]
"""A backend, its checked tables, and whether its file lacks the -wal."""


@contextmanager
def open_database(location: str, calls: str | None = None) -> Iterator[History]:
    """Open a SQLite path, a Postgres URL or the URL of `langgraph dev`, for reading only.

    `calls` is the database of a `CallRecorder`, if the records are not beside the checkpoints.
    """
    with _opening() as stack:
        recorders = [_recorder(calls, stack)] if calls else []
        if is_server(location):
            # httpx is slow to import.
            from ..dev_server import DevServer

            server = DevServer(location)
            stack.enter_context(server.client)
            yield History(server, recorders=recorders, has_named_calls=bool(calls))
            return
        backend, tables, lacks_log = _open(location, stack)
        sql, old = backend.sql, None
        if _OUR_TABLE in tables:
            check_format(sql)
            old = partial(old_calls, sql)
        if lacks_log and not sql("SELECT 1 FROM checkpoints LIMIT 1"):
            raise Problem(
                "The database holds no checkpoints. If it is a copy, it lacks its -wal file. Bring"
                " both files, or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
            )
        if not recorders and TABLE in tables:
            recorders = [RecordedCalls(sql)]
        yield History(
            backend,
            old,
            recorders=recorders,
            store_records=sql if {_OUR_TABLE, TABLE} <= tables else None,
            store_log=_store_logs(sql) if "threadglass_documents" in tables else None,
            has_named_calls=bool(calls),
            without_wal=lacks_log,
        )


def _store_logs(sql: Sql) -> Callable[[str], list[LoggedWrite]]:
    """Return a reader of the Store's log for a thread, whose id here starts with its scope."""

    @cache
    def of_scope(scope: str) -> list[LoggedWrite]:
        # The threads of a file are worth reading even if its Store is damaged.
        with suppress(sqlite3.DatabaseError, *UNDECODABLE):
            log = read_log(sql, scope).values()
            return [replace(write, thread=scope + write.thread) for write in log]
        return []

    return lambda thread: of_scope(thread[: thread.rfind(SCOPE_END) + 1])


def is_server(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_ours_or_new(location: str) -> bool:
    """Return whether Threadglass may keep a workspace there, and touch no other program's data."""
    if is_server(location):
        return False
    if not is_postgres(location) and not os.path.exists(_expanded(location)):  # noqa: PTH110
        return True
    try:
        with _opening() as stack:
            _, tables, _ = _open(location, stack)
            return _OUR_TABLE in tables
    except NoTables:
        return True


@contextmanager
def _opening() -> Iterator[ExitStack]:
    try:
        with ExitStack() as stack:
            yield stack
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
        sql, _ = _connect(location, stack)
        backend = SqliteBackend(sql)
    if not backend.columns(TABLE):
        raise Problem("The database that was given for the calls holds no records of CallRecorder.")
    return RecordedCalls(backend.sql)


def _sqlite(location: str, stack: ExitStack) -> _Opened:
    sql, lacks_log = _connect(location, stack)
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
    return backend, tables, lacks_log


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
    return backend, tables, False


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
    if not tables or (_OUR_TABLE in tables and not is_complete):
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


def _expanded(location: str) -> Path:
    # `Path.expanduser` raises for a name such as `~copy.db`.
    return Path(os.path.expanduser(location))  # noqa: PTH111


def _connect(location: str, stack: ExitStack) -> tuple[Sql, bool]:
    """Return a connection that lasts as long as `stack`, and whether the file lacks its -wal."""
    try:
        try:
            return _connect_once(_expanded(location), stack)
        except (FileNotFoundError, sqlite3.OperationalError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise
            # An agent that closed the file just now took its -wal and -shm files away.
            return _connect_once(_expanded(location), stack)
    except OSError as error:
        raise Problem(
            "The file {path} cannot be read: {cause}.", path=location, cause=error.strerror
        ) from None


def _connect_once(path: Path, stack: ExitStack) -> tuple[Sql, bool]:
    """With `mode=ro` alone, SQLite would create the -wal and -shm files, and write to the -shm."""
    if path.is_dir() and (path.resolve().name == DEV_FOLDER or (path / DEV_FOLDER).is_dir()):
        raise pickles()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=path)
    path = path.resolve()
    log = Path(f"{path}-wal")
    options = "mode=ro"
    lacks_log = False
    if log.exists() and Path(f"{path}-shm").exists() and path.stat().st_size:
        # The header is not read. This process may have the database open, and closing the file
        # would drop SQLite's locks on it.
        options += "&readonly_shm=1"
        check_ends(log)
    elif log.exists() and is_wal_mode(checked_header(path)):
        # SQLite needs an -shm file to read the log, so both files are copied to where it can write.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="threadglass-")))
        log = shutil.copyfile(log, folder / "copy.db-wal")
        path = shutil.copyfile(path, folder / "copy.db")
        check_pair(path, log)
    else:
        header = checked_header(path)
        check_length(path, header)
        lacks_log = is_wal_mode(header)
        if lacks_log:
            options = "immutable=1"
    connection = sqlite3.connect(read_only_uri(path, options), uri=True, check_same_thread=False)
    # The connection is closed before the copy is deleted, as Windows requires.
    stack.enter_context(closing(connection))
    sql = partial(_run, connection)
    try:
        sql("PRAGMA trusted_schema=OFF")
        # Most pages are read once, and that is quicker through a cache that fits the processor's.
        sql("PRAGMA cache_size=64")
        sql("SELECT count(*) FROM sqlite_master")
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            check_length(path, checked_header(path))
        raise
    return sql, lacks_log


def _run(connection: sqlite3.Connection, statement: str, values: Sequence[Any] = ()) -> Rows:
    try:
        return connection.execute(statement, values).fetchall()
    except UnicodeDecodeError:
        # SQLite's complaint quotes the garbled text, and Python cannot decode the complaint.
        raise Damage("malformed database schema") from None
    except sqlite3.OperationalError as error:
        # A reader that cannot write the -shm file is told this if it meets a commit half-way.
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_READONLY_RECOVERY:
            raise
        return connection.execute(statement, values).fetchall()
