"""Whether a -wal file is whole, and belongs to its database.

SQLite passes over a damaged log in silence, and applies another database's without complaint.
The layout is that of https://www.sqlite.org/fileformat2.html#walformat.
"""

import os
import shutil
import sqlite3
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

from ...problems import Problem
from .headers import WAL_MAGIC, is_wal_mode, page_size_of, read_only_uri

_HEADER = struct.Struct(">4I8s2I")
_FRAME_HEADER = struct.Struct(">2I8s2I")
_WORD = 0xFFFFFFFF
_WRITER_SECONDS = 1.0

Checksum = tuple[int, int]


class _Header(NamedTuple):
    byte_order: str
    page_size: int
    salt: bytes
    """Frames with another salt are left over from before the log last began again."""
    checksum: Checksum

    @property
    def frame_size(self) -> int:
        return _FRAME_HEADER.size + self.page_size


class _Frame(NamedTuple):
    number: int
    content: bytes
    pages_after: int
    """The database's size, in the frame that ends a transaction. In the others, 0."""
    end: int


def check_ends(log: Path, wait_seconds: float = _WRITER_SECONDS) -> None:
    """As much as can be checked while a program may be writing."""
    with log.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        if not size:
            return
        header = _read_header(file)
        whole, rest = divmod(size - _HEADER.size, header.frame_size)
        # A writer can be met, or killed, between a frame's header and its page.
        if rest in (0, _FRAME_HEADER.size):
            return
        file.seek(_HEADER.size + max(whole - 1, 0) * header.frame_size + 8)
        if whole and file.read(len(header.salt)) != header.salt:
            return
    # A busy machine can also hold a writer up inside a page.
    deadline = time.monotonic() + wait_seconds
    while log.stat().st_size == size:
        if time.monotonic() >= deadline:
            raise _cut_short()
        time.sleep(0.01)


def check_pair(database: Path, log: Path, pause: Callable[[], object] = lambda: None) -> None:
    """Check every frame, and the log against the database. No program may have them open."""
    check_ends(log, wait_seconds=0)
    if not log.stat().st_size:
        return
    with log.open("rb") as file, database.open("rb") as pages:
        header, start = _read_header(file), pages.read(100)
        if not is_wal_mode(start) or page_size_of(start) != header.page_size:
            raise another_database()
        first: _Frame | None = None
        differing: set[int] = set()
        is_applied = False
        for frame in _frames(file, header):
            pause()
            pages.seek((frame.number - 1) * header.page_size)
            differing.discard(frame.number)
            if pages.read(header.page_size) != frame.content:
                differing.add(frame.number)
            if frame.pages_after:
                first = first or frame
                # SQLite has copied the log's start into this very database.
                is_applied |= not differing
    if first and not is_applied and not _continues(database, log, first, header.page_size):
        raise another_database()


def another_database() -> Problem:
    return Problem(
        "The -wal file belongs to another database, or was copied at another time. Copy both files"
        " again, or make a whole copy with: sqlite3 agent.db '.backup copy.db'"
    )


def _read_header(file: IO[bytes]) -> _Header:
    file.seek(0)
    start = file.read(_HEADER.size)
    if len(start) < _HEADER.size:
        raise _cut_short()
    magic, _, page_size, _, salt, *stated = _HEADER.unpack(start)
    order = ">" if magic & 1 else "<"
    checksum = _checksum(order, start[:-8], (0, 0))
    is_page_size = page_size in (2**power for power in range(9, 17))
    if not start.startswith(WAL_MAGIC) or list(checksum) != stated or not is_page_size:
        raise Problem(
            "The -wal file's header is damaged, so the newest steps cannot be read. Copy both files"
            " again, or open the database alone for the older steps."
        )
    return _Header(order, page_size, salt, checksum)


def _frames(file: IO[bytes], header: _Header) -> Iterator[_Frame]:
    """The frames that SQLite would apply. It raises if a later transaction would be left out."""
    checksum, is_broken, is_open = header.checksum, False, False
    while len(raw := file.read(header.frame_size)) == header.frame_size:
        number, pages_after, salt, *stated = _FRAME_HEADER.unpack_from(raw)
        content = raw[_FRAME_HEADER.size :]
        if not is_broken:
            checksum = _checksum(header.byte_order, raw[:8] + content, checksum)
            is_broken = salt != header.salt or list(checksum) != stated or not number
        if not is_broken:
            is_open = not pages_after
            yield _Frame(number, content, pages_after, file.tell())
        elif (salt == header.salt and pages_after) or not any(raw):
            raise Problem(
                "The -wal file is damaged, so the newest steps cannot be read. Copy both files"
                " again, or open the database alone for the older steps."
            )
    if not is_broken and (is_open or raw):
        raise _cut_short()


def _checksum(order: str, content: bytes, start: Checksum) -> Checksum:
    first, second = start
    for even, odd in struct.iter_unpack(f"{order}2I", content):
        first = (first + even + second) & _WORD
        second = (second + odd + first) & _WORD
    return first, second


def _continues(database: Path, log: Path, first: _Frame, page_size: int) -> bool:
    """A log does not name its database, so its first transaction is tried on a copy.

    One of a saver's transactions leaves a sound file, and either adds rows or deletes them.
    """
    with tempfile.TemporaryDirectory(prefix="threadglass-", ignore_cleanup_errors=True) as folder:
        trial = Path(shutil.copyfile(database, Path(folder, "trial.db")))
        with Path(shutil.copyfile(log, f"{trial}-wal")).open("r+b") as file:
            file.truncate(first.end)
        with closing(sqlite3.connect(read_only_uri(trial), uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema=OFF")
            try:
                connection.execute("ATTACH ? AS alone", (read_only_uri(database, "immutable=1"),))
                if not _is_sound(connection, "alone"):
                    return True  # It cannot be told. Damage is reported where it is met.
            except sqlite3.DatabaseError:
                return True
            if not _is_sound(connection, "main"):
                return False
            has_shrunk = first.pages_after * page_size < database.stat().st_size
            has_lost = _has_more(connection, "alone", "main")
            return not has_lost or not (has_shrunk or _has_more(connection, "main", "alone"))


def _is_sound(connection: sqlite3.Connection, schema: str) -> bool:
    try:
        return connection.execute(f"PRAGMA {schema}.integrity_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def _has_more(connection: sqlite3.Connection, schema: str, than: str) -> bool:
    """Whether it has a table, a checkpoint, or writes after one, that the other lacks."""
    for table in ("checkpoints", "writes"):
        if not _has_keys(connection, schema, table):
            continue
        keys = (f"SELECT thread_id, checkpoint_id FROM {name}.{table}" for name in (schema, than))
        surplus = f"SELECT 1 FROM ({' EXCEPT '.join(keys)}) LIMIT 1"
        if not _has_keys(connection, than, table) or connection.execute(surplus).fetchall():
            return True
    return False


def _has_keys(connection: sqlite3.Connection, schema: str, table: str) -> bool:
    is_table = f"SELECT 1 FROM {schema}.sqlite_master WHERE type = 'table' AND name = ?"
    columns = {row[1] for row in connection.execute(f"PRAGMA {schema}.table_info({table})")}
    found = connection.execute(is_table, (table,)).fetchall()
    return bool(found) and columns >= {"thread_id", "checkpoint_id"}


def _cut_short() -> Problem:
    return Problem(
        "The -wal file is cut short, so the newest steps are missing. Copy both files again, or"
        " make a whole copy with: sqlite3 agent.db '.backup copy.db'"
    )
