"""Tell from a file's first bytes that it is a whole SQLite database, or what else it is."""

import re
import zlib
from pathlib import Path, PurePath
from urllib.parse import quote

from ...problems import Problem

SQLITE_MAGIC = b"SQLite format 3\0"
WAL_MAGIC = b"\x37\x7f\x06"
GZIP_MAGIC = b"\x1f\x8b"
DEV_FOLDER = ".langgraph_api"

_ARCHIVES = {
    "gzip": GZIP_MAGIC,
    "bzip2": rb"BZh\d",
    "xz": b"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "7z": b"7z\xbc\xaf",
    "rar": b"Rar!",
    "tar": rb"(?s).{257}ustar",
}
_PICKLE = re.compile(b"\x80[\x02-\x05]")
_DUMP = re.compile(rb"PGDMP|PRAGMA foreign_keys|BEGIN TRANSACTION|--\s+-- PostgreSQL database dump")


class NoTables(Problem):
    """The database is empty, so it may be a new one or one that was copied without its -wal."""


def read_only_uri(path: PurePath, options: str = "mode=ro") -> str:
    """Return the URI for `sqlite3.connect`."""
    # `as_uri` would make a Windows share's server the URI's host, which SQLite refuses.
    name = quote(path.as_posix().encode(errors="surrogateescape"), safe="/:")
    if not name.startswith("/"):
        name = f"/{name}"
    return f"file://{name}?{options}"


def is_wal_mode(header: bytes) -> bool:
    return header[18:19] == b"\x02"


def page_size_of(header: bytes) -> int:
    stated = int.from_bytes(header[16:18])
    return 65536 if stated == 1 else stated


def checked_header(path: Path) -> bytes:
    """Return the start of a SQLite file, or raise a `Problem` that says what the file is."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start.startswith(SQLITE_MAGIC):
        raise _not_a_database(start, path.stat().st_size)
    if len(start) < 100:
        raise Problem("The database is truncated: only {size} bytes are here.", size=len(start))
    return start


def check_length(path: Path, header: bytes) -> None:
    """Refuse a file that is shorter than its header says."""
    expected = page_size_of(header) * int.from_bytes(header[28:32])
    if (size := path.stat().st_size) < expected:
        raise Problem(
            "The database is truncated: {size} of its {expected} bytes are here.",
            size=size,
            expected=expected,
        )


def pickles() -> Problem:
    """Return the refusal of a pickle, or of the folder in which `langgraph dev` keeps them."""
    return Problem(
        "This is Python's pickle format, as “langgraph dev” keeps it in .langgraph_api. Loading a"
        " pickle can run any code, so it is never opened. Start that server and give its URL."
        " Or run the graph with a SqliteSaver."
    )


def _not_a_database(start: bytes, size: int) -> Problem:
    if not start:
        return NoTables("The file is empty.")
    if start.startswith(WAL_MAGIC):
        return Problem("This is a -wal file alone. Bring the database that it belongs to as well.")
    if start.startswith(b"PK\x03\x04"):
        return Problem("The file is a zip. Unpack the database, with its -wal file if it has one.")
    for kind, magic in _ARCHIVES.items():
        if re.match(magic, start):
            return Problem(
                "The file is an archive ({kind}). Unpack the database, and its -wal file if any.",
                kind=kind,
            )
    if _PICKLE.match(start):
        return pickles()
    if _DUMP.match(start):
        return Problem("The file is a dump of a database. Restore it, and open that database.")
    # Whole pages that do not compress are what an encrypted database looks like.
    if size % 512 == 0 and len(zlib.compress(start)) > len(start):
        return Problem(
            "The file is not a SQLite database, or it is encrypted. Decrypt a copy first."
        )
    return Problem("The file is not a SQLite database.")
