"""Opening anyone's LangGraph database, as data only and without changing it."""

import os
import shutil
import sqlite3
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ...history.keeper import too_large
from ...history.reader import History
from ...history.sql import Sql, sql_of
from ...problems import Problem
from ..faults import Damage, is_damage, storage_problem
from ..ledger import check_format, recorded_calls
from ..location import is_postgres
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

_ROW_BYTES = 100
# A value is copied several times on its way to the page.
_COPIES = 4
_SQLITE_TABLES = ("checkpoints", "writes")


@contextmanager
def open_database(location: str, limit: int | None = None) -> Iterator[History]:
    """`location` is a SQLite path or a Postgres URL.

    `limit` is the bytes of memory that a thread may take. Reading a larger one raises `TooLarge`.
    """
    with _open(location, limit) as (saver, tables):
        history = History(saver)
        history.keeper.limit = limit
        history.without_wal = getattr(saver, "lacks_log", False)
        sql = sql_of(saver)
        if "threadglass_format" in tables:
            check_format(sql)
            serde = history.serde
            history.calls = lambda thread, parent: (
                recorded_calls(sql, thread, parent, serde) or None
            )
        if history.without_wal and not sql("SELECT 1 FROM checkpoints LIMIT 1"):
            raise Problem(
                "The database holds no checkpoints. If it is a copy, it lacks its -wal file. Bring"
                " both files, or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
            )
        yield history


def is_ours_or_new(location: str) -> bool:
    """Whether Threadglass may keep a workspace there without touching another program's data."""
    if not is_postgres(location) and not os.path.exists(_expanded(location)):  # noqa: PTH110
        return True
    try:
        with _open(location) as (_, tables):
            return "threadglass_format" in tables
    except NoTables:
        return True


@contextmanager
def _open(location: str, limit: int | None = None) -> Iterator[tuple[Any, set[str]]]:
    try:
        with _postgres(location) if is_postgres(location) else _sqlite(location, limit) as opened:
            yield opened
    except Exception as error:
        if problem := storage_problem(error):
            raise problem from None
        raise


class _SqliteFile(NamedTuple):
    """As much of a `SqliteSaver` as `History` needs."""

    conn: sqlite3.Connection
    lock: Any
    lacks_log: bool


class _Cursor(sqlite3.Cursor):
    limit: int | None = None

    def fetchall(self) -> list[Any]:
        if not self.limit:
            return super().fetchall()
        rows, size = [], 0
        try:
            for row in self:
                rows.append(row)
                size += sum(map(sys.getsizeof, row), _ROW_BYTES)
                if size > self.limit:
                    raise too_large(self.limit)
        except sqlite3.DataError:
            raise too_large(self.limit) from None
        return rows


class _Connection(sqlite3.Connection):
    limit: int | None = None

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        cursor = self.cursor(_Cursor)
        cursor.limit = self.limit
        try:
            return cursor.execute(statement, values)
        except sqlite3.DataError:
            # A value is longer than `SQLITE_LIMIT_LENGTH`.
            if self.limit:
                raise too_large(self.limit) from None
            raise
        except UnicodeDecodeError:
            # SQLite's complaint quotes the garbled text, and Python cannot decode the complaint.
            raise Damage("malformed database schema") from None
        except sqlite3.OperationalError as error:
            # A reader that cannot write the -shm file is told this if it meets a commit half-way.
            if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_RECOVERY:
                raise
            return cursor.execute(statement, values)


def _expanded(location: str) -> Path:
    # `Path.expanduser` raises for a name such as `~copy.db`.
    return Path(os.path.expanduser(location))  # noqa: PTH111


def _connect(path: Path, limit: int | None, stack: ExitStack) -> _SqliteFile:
    """Merely read-only, SQLite would create the -wal and -shm files, and write to the latter."""
    if path.is_dir() and (path.resolve().name == DEV_FOLDER or (path / DEV_FOLDER).is_dir()):
        raise pickles()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=path)
    path = path.resolve()
    log, index = (path.with_name(path.name + suffix) for suffix in ("-wal", "-shm"))
    options, lacks_log = "mode=ro", False
    if log.exists() and index.exists() and path.stat().st_size:
        # This process may have it open, and closing the file would drop SQLite's locks on it.
        options += "&readonly_shm=1"
        check_ends(log)
    elif is_wal_mode(header := checked_header(path)) and log.exists():
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="threadglass-")))
        log = shutil.copyfile(log, folder / "copy.db-wal")
        path = shutil.copyfile(path, folder / "copy.db")
        check_pair(path, log)
    else:
        check_length(path, header)
        if lacks_log := is_wal_mode(header):
            options = "immutable=1"
    connection = sqlite3.connect(
        read_only_uri(path, options), uri=True, check_same_thread=False, factory=_Connection
    )
    # Closed before the copy is deleted, as Windows requires.
    stack.enter_context(closing(connection))
    if limit:
        connection.limit = limit
        longest = min(limit // _COPIES, connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH))
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
    try:
        connection.execute("PRAGMA trusted_schema=OFF")
        # Most pages are read once, and that is quicker through a cache that fits the processor's.
        connection.execute("PRAGMA cache_size=64")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            check_length(path, checked_header(path))
        raise
    return _SqliteFile(connection, threading.Lock(), lacks_log)


@contextmanager
def _sqlite(location: str, limit: int | None) -> Iterator[tuple[Any, set[str]]]:
    with ExitStack() as stack:
        try:
            try:
                saver = _connect(_expanded(location), limit, stack)
            except (FileNotFoundError, sqlite3.OperationalError) as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    raise
                # An agent that closed the file just now took its -wal and -shm files away.
                saver = _connect(_expanded(location), limit, stack)
        except OSError as error:
            raise Problem(
                "The file {path} cannot be read: {cause}.", path=location, cause=error.strerror
            ) from None
        sql = sql_of(saver)
        tables = {row[0] for row in sql("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables and saver.lacks_log:
            raise NoTables(
                "The database has no tables: it was copied without its -wal file. Bring both files,"
                " or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
            )
        columns = {table: _columns(sql, table) for table in tables & {"checkpoints", "writes"}}
        _check_layout(columns.get("checkpoints", set()))
        _check_tables(tables, all("checkpoint_ns" in columns.get(t, ()) for t in _SQLITE_TABLES))
        _check_encoding(sql("SELECT type FROM checkpoints LIMIT 1"))
        yield saver, tables


@contextmanager
def _postgres(url: str) -> Iterator[tuple[Any, set[str]]]:
    from ..postgres import read_only_saver

    saver, connection = read_only_saver(url)
    with connection:
        sql = sql_of(saver)
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"
        tables = {row[0] for row in sql(listing)}
        columns = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('checkpoints')"
        _check_layout({row[0] for row in sql(columns)})
        _check_tables(tables, tables >= {"checkpoints", "checkpoint_blobs", "checkpoint_writes"})
        # With `durability="exit"` there are no writes, and a thread of plain values has no blobs.
        for table in ("checkpoint_blobs", "checkpoint_writes"):
            _check_encoding(sql(f"SELECT type FROM {table} WHERE type <> 'empty' LIMIT 1"))
        yield saver, tables


def _columns(sql: Sql, table: str) -> set[str]:
    return {row[0] for row in sql("SELECT name FROM pragma_table_info(?)", (table,))}


def _check_layout(columns: set[str]) -> None:
    """Name the tables of LangGraph's that cannot be read, by the columns of `checkpoints`."""
    if not columns >= {"thread_id", "checkpoint"}:
        return
    if "checkpoint_ns" not in columns:
        raise Problem(
            "These LangGraph checkpoints are in a layout from before August 2024, which is too old"
            " to be read. Run the agent on a newer LangGraph, with a new database."
        )
    if "checkpoint_id" not in columns:
        raise Problem(
            "ShallowPostgresSaver wrote this database. It keeps only each thread's newest"
            " checkpoint, so there are no steps to read. Run the agent with PostgresSaver."
        )


def _check_tables(tables: set[str], has_checkpoints: bool) -> None:
    if not tables:
        raise NoTables("The database is empty: it has no tables.")
    if not has_checkpoints:
        raise Problem(
            "This is another program's database: it has no LangGraph checkpoints, only: {tables}.",
            tables=", ".join(sorted(tables)[:8]),
        )


def _check_encoding(rows: list[tuple[Any, ...]]) -> None:
    if rows and "+" in str(rows[0][0]):
        raise Problem(
            "The checkpoints are encrypted ({encoding}). Decrypt a copy first.", encoding=rows[0][0]
        )
