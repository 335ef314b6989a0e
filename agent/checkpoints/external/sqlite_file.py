"""Connecting to a SQLite file without changing it, or the files beside it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from ...middleware.sql import Rows, Sql
from ...problems import Problem
from ...workspace.database.faults import Damage, is_damage
from .headers import DEV_FOLDER, check_length, checked_header, is_wal_mode, pickles, read_only_uri
from .wal import check_ends, check_pair


def expanded(location: str) -> Path:
    # `Path.expanduser` raises for a name such as `~copy.db`.
    return Path(os.path.expanduser(location))  # noqa: PTH111


def connect(location: str, stack: ExitStack) -> tuple[Sql, bool]:
    """Return a connection that lasts as long as `stack`, and whether the file lacks its -wal."""
    try:
        try:
            return _connect(expanded(location), stack)
        except (FileNotFoundError, sqlite3.OperationalError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise
            # An agent that closed the file just now took its -wal and -shm files away.
            return _connect(expanded(location), stack)
    except OSError as error:
        raise Problem(
            "The file {path} cannot be read: {cause}.", path=location, cause=error.strerror
        ) from None


def _connect(path: Path, stack: ExitStack) -> tuple[Sql, bool]:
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
