"""Check that a -wal file is whole, and fits its database.

SQLite passes over a damaged log in silence, and applies another database's without complaint.
A log does not name its database, so a foreign one is noticed only if it leaves the file unsound.
A log is a header and then frames, each with one page: https://www.sqlite.org/fileformat2.html.
"""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from ...problems import Problem
from ...workspace.database.faults import is_damage
from .headers import WAL_MAGIC, checked_header, is_wal_mode, page_size_of, read_only_uri

_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_PAGE_SIZES = [2**power for power in range(9, 17)]
_WRITER_SECONDS = 1.0


def check_ends(log: Path) -> None:
    """Check the log's header and length. Nothing more can be checked while a program writes."""
    size = log.stat().st_size
    if not size:
        return
    frame_bytes, salt = _frame_bytes_and_salt(log)
    frame_count, extra_bytes = divmod(size - _HEADER_BYTES, frame_bytes)
    # A writer can be met, or killed, between a frame's header and its page.
    if extra_bytes in (0, _FRAME_HEADER_BYTES):
        return
    with log.open("rb") as file:
        file.seek(max(0, size - extra_bytes - frame_bytes))
        if frame_count and file.read(_FRAME_HEADER_BYTES)[8:16] != salt:
            return  # Only what is left of an earlier log was cut.
    # A busy machine can also hold a writer up inside a page.
    deadline = time.monotonic() + _WRITER_SECONDS
    while log.stat().st_size == size:
        if time.monotonic() >= deadline:
            raise _cut_short()
        time.sleep(0.01)


def check_pair(database: Path, log: Path) -> None:
    """Apply the log to a copy. SQLite must take every commit, and the copy must stay sound.

    No program may have the two files open.
    """
    if not log.stat().st_size:
        return
    frame_bytes, salt = _frame_bytes_and_salt(log)
    header = checked_header(database)
    if not is_wal_mode(header) or _FRAME_HEADER_BYTES + page_size_of(header) != frame_bytes:
        raise another_database()
    last_commit = _last_commit(log, frame_bytes, salt)
    with tempfile.TemporaryDirectory(prefix="threadglass-") as folder:
        copy = shutil.copyfile(database, Path(folder, "copy.db"))
        shutil.copyfile(log, f"{copy}-wal")
        # Damage that the database has without the log is reported where a read meets it.
        if not _is_sound(copy, "mode=rw", last_commit) and _is_sound(database, "immutable=1"):
            raise another_database()


def _frame_bytes_and_salt(log: Path) -> tuple[int, bytes]:
    """Read the header. A frame with another salt is left from before the log last began again."""
    with log.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES:
        raise _cut_short()
    page_size = int.from_bytes(header[8:12])
    if not header.startswith(WAL_MAGIC) or page_size not in _PAGE_SIZES:
        raise _damaged()
    return _FRAME_HEADER_BYTES + page_size, header[16:24]


def _last_commit(log: Path, frame_bytes: int, salt: bytes) -> int:
    """Return the number of the last frame that ends a transaction. Refuse a log that is cut."""
    last_commit = 0
    is_current = True
    frame_count, extra_bytes = divmod(log.stat().st_size - _HEADER_BYTES, frame_bytes)
    with log.open("rb") as file:
        file.seek(_HEADER_BYTES)
        for number in range(1, frame_count + 1):
            header = file.read(frame_bytes)[:_FRAME_HEADER_BYTES]
            is_current = header[8:16] == salt
            if not any(header) or (number == 1 and not is_current):
                raise _damaged()
            if is_current and any(header[4:8]):
                last_commit = number
    if is_current and (last_commit < frame_count or extra_bytes):
        raise _cut_short()
    return last_commit


def _is_sound(database: Path, options: str, last_commit: int = 0) -> bool:
    """Apply the log up to its last commit, if it has one, and run SQLite's own check."""
    try:
        with closing(sqlite3.connect(read_only_uri(database, options), uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema=OFF")
            if last_commit:
                valid_frames = connection.execute("PRAGMA wal_checkpoint").fetchone()[1]
                if valid_frames < last_commit:
                    raise _damaged()
            return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    except UnicodeDecodeError:  # SQLite's complaint quotes the garbled text.
        return False
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        # The check cannot run if an index needs a function that only the file's program has.
        if error.sqlite_errorname.startswith("SQLITE_ERROR"):
            return True
        raise


def another_database() -> Problem:
    return Problem(
        "The -wal file belongs to another database, or was copied at another time. Copy both files"
        " again, or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
    )


def _damaged() -> Problem:
    return Problem(
        "The -wal file is damaged, so the newest steps cannot be read. Copy both files"
        " again, or open the database alone for the older steps."
    )


def _cut_short() -> Problem:
    return Problem(
        "The -wal file is cut short, so the newest steps are missing. Copy both files again, or"
        " make a whole copy with: sqlite3 agent.db '.backup copy.db'"
    )
