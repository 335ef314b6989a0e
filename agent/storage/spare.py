"""A second SQLite file that gets each finished turn, so that damage to one file loses nothing.

It is attached to the workspace's connection as `spare`, and never holds a turn that the workspace
lacks: turns reach it last and leave it first.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from .faults import is_damage

_CHECKPOINT_ROWS = "WHERE thread_id = :thread AND checkpoint_ns = ''"
_OUR_ROWS = "WHERE thread = :thread"
# Each table, how to pick a thread's rows, the column that orders them, and its least value.
_TABLES = (
    ("checkpoints", _CHECKPOINT_ROWS, "checkpoint_id", "''"),
    ("writes", _CHECKPOINT_ROWS, "checkpoint_id", "''"),
    ("threadglass_calls", _OUR_ROWS, "parent", "''"),
    ("threadglass_turns", _OUR_ROWS, "turn", "0"),
    ("threadglass_documents", _OUR_ROWS, "thread", "''"),
)
COPY_DOCUMENTS = [
    f"DELETE FROM spare.threadglass_documents {_OUR_ROWS}",
    f"INSERT INTO spare.threadglass_documents SELECT * FROM main.threadglass_documents {_OUR_ROWS}",
]
COPY_NEW_ROWS = [
    COPY_DOCUMENTS[0],
    *(
        f"INSERT OR REPLACE INTO spare.{table} SELECT * FROM main.{table} {rows}"
        f" AND {order} >= coalesce((SELECT max({order}) FROM spare.{table} {rows}), {least})"
        for table, rows, order, least in _TABLES
    ),
]
DELETE_ROWS = [f"DELETE FROM spare.{table} {rows}" for table, rows, *_ in _TABLES]
THREADS_BEHIND = """
    SELECT DISTINCT thread FROM main.threadglass_turns AS own
    LEFT JOIN spare.threadglass_turns AS copy USING (thread, turn) WHERE copy.data IS NOT own.data
"""
LOST_TURNS = """
    SELECT 1 FROM spare.threadglass_turns AS copy
    LEFT JOIN main.threadglass_turns AS own USING (thread, turn) WHERE own.turn IS NULL
    OR (own.data LIKE '%"status": "open"%' AND copy.data LIKE '%"status": "answered"%') LIMIT 1
"""


def spare_of(path: Path) -> Path:
    return path.with_suffix(".spare")


def is_attached(connection: sqlite3.Connection) -> bool:
    return any(name == "spare" for _, name, _ in connection.execute("PRAGMA database_list"))


def attach(connection: sqlite3.Connection, spare: Path) -> None:
    """Attach the spare copy, making it first if it is missing or unusable."""
    if spare.exists():
        try:
            connection.execute("ATTACH ? AS spare", (str(spare),))
            connection.execute("SELECT * FROM spare.threadglass_format").fetchall()
            return
        except sqlite3.DatabaseError as error:
            if not _is_unusable(error):
                raise
    discard(connection, spare)
    try:
        with closing(sqlite3.connect(spare)) as target:
            connection.backup(target)
        connection.execute("ATTACH ? AS spare", (str(spare),))
    except sqlite3.Error:
        discard(connection, spare)
        raise


def discard(connection: sqlite3.Connection, spare: Path) -> None:
    if is_attached(connection):
        connection.execute("DETACH spare")
    _remove(spare)


def restore(path: Path) -> bool:
    """Replace a damaged file with its spare. With no sound spare, move it aside and say so.

    Close both files first: Windows neither deletes nor moves an open one.
    """
    spare = spare_of(path)
    sound = spare.exists() and _is_sound(spare)
    if not sound:
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(".damaged"))
        _remove(spare)
    _remove(path)
    if sound:
        with closing(sqlite3.connect(spare)) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)
    return sound


def _is_sound(spare: Path) -> bool:
    try:
        with closing(sqlite3.connect(spare)) as source:
            source.execute("SELECT * FROM threadglass_format").fetchall()
            return source.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        if not _is_unusable(error):
            raise
        return False


def _is_unusable(error: sqlite3.DatabaseError) -> bool:
    # A lock or a full disk says nothing against the file, and must not cost us the only good copy.
    return is_damage(error) or str(error).startswith("no such table")


def _remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
