"""Telling the causes of database and disk errors apart, and putting them into words."""

import errno
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ... import settings
from ...problems import Problem

LOCKS_SUFFIX = ".locks"

_CREDENTIALS = re.compile(r"://\S*@|password=\S+")
_GARBLED = ("Could not decode to UTF-8", "unsupported file format")


class Damage(sqlite3.DatabaseError):
    """Damage that SQLite cannot notice, since it keeps no checksum of what a row holds."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


@contextmanager
def decoding(table: str) -> Iterator[None]:
    """Raise `Damage` if a value that we stored in the table does not decode."""
    try:
        yield
    except (ValueError, TypeError, LookupError, NotImplementedError) as error:
        raise Damage(table) from error


def is_damage(error: BaseException) -> bool:
    # A garbled header or text has no code of its own.
    if isinstance(error, sqlite3.OperationalError) and str(error).startswith(_GARBLED):
        return True
    return _sqlite_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    # Opening a file on a full disk fails at its -shm file.
    codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(error, "sqlite_errorcode", None) in codes


@contextmanager
def if_there_is_room() -> Iterator[None]:
    """Skip the rest of the block if the disk is full."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        if not is_full(error):
            raise


def another_programs(tables: Iterable[str]) -> Problem:
    return Problem(
        "This is another program's database: it has no LangGraph checkpoints, only: {tables}.",
        tables=", ".join(sorted(tables)[:8]),
    )


def storage_problem(error: BaseException) -> Problem | None:
    """Return the cause in words if the error came from storage, and None otherwise."""
    code = _sqlite_code(error)
    if is_full(error):
        return Problem("The disk is full. Earlier turns are safe.")
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return Problem("Another program has locked the database. Try again in a moment.")
    if is_damage(error):
        cause = str(error).partition(" with text ")[0]
        return Problem("The database file is damaged or cut short: {cause}.", cause=cause)
    if code == sqlite3.SQLITE_READONLY:
        return Problem("The database file or its folder is read-only.")
    if code == sqlite3.SQLITE_CANTOPEN:
        return Problem(
            "The database file cannot be opened. Its folder may be read-only or missing."
        )
    if isinstance(error, OSError):
        return _folder_problem(error)
    if isinstance(error, sqlite3.Error):
        return Problem("The database file cannot be used: {cause}.", cause=error)
    if type(error).__module__.startswith("psycopg"):
        first_line = str(error).strip().partition("\n")[0]
        return Problem("Postgres failed: {cause}", cause=_CREDENTIALS.sub("…", first_line))
    return None


def _folder_problem(error: OSError) -> Problem | None:
    """Describe a fault of the data folder. The error's own text would show the server's paths."""
    # A socket or a user's own middleware raises the same errors, but not about our files.
    if not isinstance(error.filename, str | Path):
        return None
    path, folder = Path(error.filename), settings.data_dir()
    is_data = path.is_relative_to(folder) or folder.is_relative_to(path)
    is_lock = LOCKS_SUFFIX in (path.suffix, path.parent.suffix)
    if (is_data or is_lock) and error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return Problem("The data folder is read-only, or Threadglass may not write to it.")
    if is_data:
        return Problem("The data folder cannot be used: {cause}.", cause=error.strerror)
    return None


def _sqlite_code(error: BaseException) -> int:
    # The low byte of an extended code is the plain one.
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF
