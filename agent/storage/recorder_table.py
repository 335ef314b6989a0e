"""Writing a `CallRecorder`'s table, so that it grows with a thread and not with its square.

Each call repeats most of the one before. So a request is stored as a tree of parts, named by their
digests. A group ends where a digest says so, not at a fixed position, and so an edit at the start
of a request leaves the later groups as they were.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import ormsgpack
from cachetools import TTLCache
from xxhash import xxh3_64_digest

from ..history.recorded import FORMAT, TABLE
from ..history.sql import postgres_sql, sqlite_sql, sqlite_tables
from .location import is_postgres

_WAIT_SECONDS = 2
_CREATE = (
    f"CREATE TABLE IF NOT EXISTS {TABLE}"
    " (thread TEXT, name BYTEA, format INTEGER, content BYTEA, PRIMARY KEY (thread, name))"
)
_LARGEST_GROUP = 16
_ROWS_A_STATEMENT = 200  # Old SQLite takes 999 values.


class Call(NamedTuple):
    thread: str
    parents: dict[str, str]
    """By namespace, the checkpoint that the calling node and each graph around it started from."""
    name: bytes
    """It sorts by time."""
    purpose: str
    model: str
    sent: list[bytes]
    reply: list[bytes]
    """Empty if the call failed. Messages are the dicts of their fields, in MessagePack."""


class _Tree:
    def __init__(self) -> None:
        self.messages: dict[bytes, bytes] = {}
        self.groups: dict[bytes, list[bytes]] = {}

    def add(self, messages: list[bytes]) -> list[bytes]:
        """Returns the few digests that stand for all these, in order."""
        level = list(map(xxh3_64_digest, messages))
        self.messages.update(zip(level, messages, strict=True))
        top: list[bytes] = []
        while level:
            above, group = [], []
            for digest in level:
                group.append(digest)
                if (digest[0] < 64 and len(group) > 1) or len(group) == _LARGEST_GROUP:
                    above.append(xxh3_64_digest(b"".join(group)))
                    self.groups[above[-1]], group = group, []
            top, level = group + top, above
        return top

    def content(self, digest: bytes) -> bytes:
        return self.messages.get(digest) or ormsgpack.packb(self.groups[digest])


class RecorderTable:
    """A connection to it, for one thread at a time. Saving a call twice does no harm."""

    def __init__(self, location: str) -> None:
        self._connection: Any = None
        # For a moment only, since somebody may delete a thread's rows.
        self._just_saved: TTLCache[str, set[bytes]] = TTLCache(100, 1.0)
        try:
            (self._open_postgres if is_postgres(location) else self._open_sqlite)(location)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def save(self, call: Call) -> None:
        tree = _Tree()
        # The first apart, since a system prompt may be new at each call.
        sent, reply = tree.add(call.sent[:1]) + tree.add(call.sent[1:]), tree.add(call.reply)
        known = self._just_saved.get(call.thread, set())
        new: list[bytes] = []
        wanted = {*sent, *reply}
        while wanted := wanted - (known or self._stored(call.thread, wanted & tree.groups.keys())):
            new += wanted
            wanted = {inner for digest in wanted for inner in tree.groups.get(digest, ())}
        record = {"parents": call.parents, "purpose": call.purpose, "model": call.model}
        # Children first: a stored group vouches for all that is in it.
        rows = [(digest, tree.content(digest)) for digest in reversed(new)]
        rows.append((call.name, ormsgpack.packb(record | {"sent": sent, "reply": reply})))
        for some in _batches(rows):
            marks = ", ".join([f"(?, ?, {FORMAT}, ?)"] * len(some))
            values = list(chain.from_iterable((call.thread, *row) for row in some))
            self._sql(f"INSERT INTO {TABLE} VALUES {marks} ON CONFLICT DO NOTHING", values)
        self._just_saved[call.thread] = {*tree.messages, *tree.groups}

    def _stored(self, thread: str, digests: set[bytes]) -> set[bytes]:
        query = f"SELECT name FROM {TABLE} WHERE thread = ? AND name IN "
        return {
            name
            for some in _batches(list(digests))
            for (name,) in self._sql(f"{query}({', '.join('?' * len(some))})", (thread, *some))
        }

    def _open_sqlite(self, path: str) -> None:
        self._connection = sqlite3.connect(
            path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._sql = sqlite_sql(self._connection, nullcontext())
        tables = sqlite_tables(self._sql)
        # A power cut may cost a file of records alone, but must not damage anybody's checkpoints.
        self._sql(f"PRAGMA synchronous={'OFF' if tables <= {TABLE} else 'NORMAL'}")
        if TABLE not in tables:
            self._sql(f"{_CREATE} WITHOUT ROWID")

    def _open_postgres(self, url: str) -> None:
        import psycopg

        self._connection = psycopg.connect(url, autocommit=True, connect_timeout=_WAIT_SECONDS)
        self._sql = postgres_sql(self._connection)
        self._connection.execute(
            f"SET synchronous_commit = off; SET statement_timeout = '{_WAIT_SECONDS}s'"
        )
        # Asked first, since a role may write to the table without the right to create one.
        if self._sql("SELECT to_regclass(?)", (TABLE,)) == [(None,)]:
            self._connection.execute(f"SELECT pg_advisory_xact_lock(0, 1); {_CREATE}")


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[at : at + _ROWS_A_STATEMENT] for at in range(0, len(items), _ROWS_A_STATEMENT))
