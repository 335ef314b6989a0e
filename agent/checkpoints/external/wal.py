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
from typing import IO, Any, NamedTuple

from ...problems import Problem
from ...workspace.database.faults import is_damage
from .headers import WAL_MAGIC, is_wal_mode, page_size_of, read_only_uri

_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_PAGE_SIZES = [2**power for power in range(9, 17)]
_WRITER_SECONDS = 1.0


class _Layout(NamedTuple):
    page_size: int
    salt: bytes
    frame_count: int
    extra_bytes: int
    """How much of one more frame follows the whole ones."""


class _Frame(NamedTuple):
    is_current: bool
    """False for a frame that is left over from before the log last began again."""
    is_commit: bool
    is_blank: bool


def check_ends(log: Path) -> None:
    """Check the log's header and length. Nothing more can be checked while a program writes."""
    size = log.stat().st_size
    if not size:
        return
    with log.open("rb") as file:
        layout = _read_layout(file, size)
        # A writer can be met, or killed, between a frame's header and its page.
        if layout.extra_bytes in (0, _FRAME_HEADER_BYTES):
            return
        if layout.frame_count and not _read_frame(file, layout, layout.frame_count).is_current:
            return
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
    size = log.stat().st_size
    if not size:
        return
    with log.open("rb") as file, database.open("rb") as pages:
        layout = _read_layout(file, size)
        header = pages.read(100)
        if not is_wal_mode(header) or page_size_of(header) != layout.page_size:
            raise another_database()
        last_commit = _last_commit(file, layout)

    with tempfile.TemporaryDirectory(prefix="threadglass-") as folder:
        copy = shutil.copyfile(database, Path(folder, "copy.db"))
        shutil.copyfile(log, f"{copy}-wal")
        with closing(sqlite3.connect(copy)) as connection:
            if outcome := _pragma(connection, "wal_checkpoint"):
                _is_busy, valid_frames, _copied_frames = outcome
                if valid_frames < last_commit:
                    raise _damaged()
                if _is_sound(connection):
                    return
    # Damage that the database has without the log is reported where a read meets it.
    with closing(sqlite3.connect(read_only_uri(database, "immutable=1"), uri=True)) as alone:
        if _is_sound(alone):
            raise another_database()


def _read_layout(file: IO[bytes], size: int) -> _Layout:
    header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES:
        raise _cut_short()
    page_size = int.from_bytes(header[8:12])
    if not header.startswith(WAL_MAGIC) or page_size not in _PAGE_SIZES:
        raise _damaged_header()
    frame_count, extra_bytes = divmod(size - _HEADER_BYTES, _FRAME_HEADER_BYTES + page_size)
    return _Layout(page_size, header[16:24], frame_count, extra_bytes)


def _read_frame(file: IO[bytes], layout: _Layout, number: int) -> _Frame:
    """Read a frame's header. Frames are numbered from 1."""
    file.seek(_HEADER_BYTES + (number - 1) * (_FRAME_HEADER_BYTES + layout.page_size))
    header = file.read(_FRAME_HEADER_BYTES)
    return _Frame(header[8:16] == layout.salt, is_commit=any(header[4:8]), is_blank=not any(header))


def _last_commit(file: IO[bytes], layout: _Layout) -> int:
    """Return the number of the last frame that ends a transaction. Refuse a log that is cut."""
    last_commit = 0
    last_current = 0
    for number in range(1, layout.frame_count + 1):
        frame = _read_frame(file, layout, number)
        if frame.is_blank:
            raise _damaged()
        if number == 1 and not frame.is_current:
            raise _damaged_header()
        if frame.is_current:
            last_current = number
            if frame.is_commit:
                last_commit = number
    ends_in_a_transaction = last_commit < last_current or layout.extra_bytes
    if last_current == layout.frame_count and ends_in_a_transaction:
        raise _cut_short()
    return last_commit


def _is_sound(connection: sqlite3.Connection) -> bool:
    try:
        return _pragma(connection, "integrity_check(1)") == ("ok",)
    except sqlite3.OperationalError:
        # The check cannot run if an index needs a function that only the file's program has.
        return True


def _pragma(connection: sqlite3.Connection, name: str) -> tuple[Any, ...] | None:
    """Return the pragma's first row, or None if the database is too damaged to answer."""
    try:
        connection.execute("PRAGMA trusted_schema=OFF")
        row: tuple[Any, ...] = connection.execute(f"PRAGMA {name}").fetchone()
    except UnicodeDecodeError:  # SQLite's complaint quotes the garbled text.
        return None
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return None
        raise
    return row


def another_database() -> Problem:
    return Problem(
        "The -wal file belongs to another database, or was copied at another time. Copy both files"
        " again, or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
    )


def _damaged_header() -> Problem:
    return Problem(
        "The -wal file's header is damaged, so the newest steps cannot be read. Copy both files"
        " again, or open the database alone for the older steps."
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
