"""Connecting to a SQLite file without changing it, or the files beside it."""

import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from ...middleware.sql import Rows, Sql
from ...problems import Problem
from ...workspace.database.faults import Damage, is_damage
from ..keeper import too_large
from .headers import DEV_FOLDER, check_length, checked_header, is_wal_mode, pickles, read_only_uri
from .wal import check_ends, check_pair

_ROW_BYTES = 100
_COPIES = 4
"""How many times a value is copied on its way to the page."""


def expanded(location: str) -> Path:
    # `Path.expanduser` raises for a name such as `~copy.db`.
    return Path(os.path.expanduser(location))  # noqa: PTH111


def connect(location: str, limit: int | None, stack: ExitStack) -> tuple[Sql, bool]:
    """The connection, which lasts as long as `stack`, and whether the file lacks its -wal."""
    try:
        try:
            return _connect(expanded(location), limit, stack)
        except (FileNotFoundError, sqlite3.OperationalError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise
            # An agent that closed the file just now took its -wal and -shm files away.
            return _connect(expanded(location), limit, stack)
    except OSError as error:
        raise Problem(
            "The file {path} cannot be read: {cause}.", path=location, cause=error.strerror
        ) from None


def _connect(path: Path, limit: int | None, stack: ExitStack) -> tuple[Sql, bool]:
    """Merely read-only, SQLite would create the -wal and -shm files, and write to the latter."""
    if path.is_dir() and (path.resolve().name == DEV_FOLDER or (path / DEV_FOLDER).is_dir()):
        raise pickles()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=path)
    path = path.resolve()
    log, options, lacks_log = Path(f"{path}-wal"), "mode=ro", False
    if log.exists() and Path(f"{path}-shm").exists() and path.stat().st_size:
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
    connection = sqlite3.connect(read_only_uri(path, options), uri=True, check_same_thread=False)
    # Closed before the copy is deleted, as Windows requires.
    stack.enter_context(closing(connection))
    if limit:
        longest = min(limit // _COPIES, connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH))
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
    sql = partial(_run, connection, limit or sys.maxsize)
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


def _run(
    connection: sqlite3.Connection, limit: int, statement: str, values: Sequence[Any] = ()
) -> Rows:
    rows, size = [], 0
    try:
        with closing(_execute(connection, statement, values)) as cursor:
            for row in cursor:
                rows.append(row)
                size += sum(map(sys.getsizeof, row), _ROW_BYTES)
                if size > limit:
                    raise too_large(limit)
    except sqlite3.DataError:  # A value is longer than `SQLITE_LIMIT_LENGTH`.
        if limit == sys.maxsize:
            raise
        raise too_large(limit) from None
    return rows


def _execute(connection: sqlite3.Connection, *query: Any) -> sqlite3.Cursor:
    try:
        return connection.execute(*query)
    except UnicodeDecodeError:
        # SQLite's complaint quotes the garbled text, and Python cannot decode the complaint.
        raise Damage("malformed database schema") from None
    except sqlite3.OperationalError as error:
        # A reader that cannot write the -shm file is told this if it meets a commit half-way.
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_READONLY_RECOVERY:
            raise
        return connection.execute(*query)
