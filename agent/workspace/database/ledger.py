"""Our own tables, beside LangGraph's: turns, model calls and small documents."""

import json
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeVar
from zlib import crc32

from ...checkpoints.decode import DataOnlySerializer, as_message
from ...middleware.recorder.table import SCHEMA, TABLE, Call, PackedCall, copy_calls, write_call
from ...middleware.sql import Sql
from ...problems import Problem
from ...values import ModelCall
from .faults import decoding
from .store import SCOPE_END, Store

FORMAT = 1
T = TypeVar("T")

_UNSENT = "unsent/"
_RECORDS = (
    "SELECT encoding, record FROM threadglass_calls"
    " WHERE thread = ? AND parent = ? ORDER BY position"
)
_SCHEMA = (
    "threadglass_format (version INTEGER PRIMARY KEY)",
    "threadglass_turns (thread TEXT, turn INTEGER, scope TEXT, data TEXT,"
    " PRIMARY KEY (thread, turn))",
    "threadglass_calls (thread TEXT, parent TEXT, position INTEGER, encoding TEXT, record BYTEA,"
    " PRIMARY KEY (thread, parent, position))",
    "threadglass_documents (thread TEXT, name TEXT, data TEXT, PRIMARY KEY (thread, name))",
)


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn's place among the checkpoints, and what the checkpoints do not say about it."""

    number: int
    text: str
    speaker: str
    policy: str
    scripted: bool
    base: str | None
    """The thread's last checkpoint before this turn."""
    tokens_before: int = 0
    """What all earlier turns sent, with their summary calls."""
    head: str | None = None
    status: Literal["open", "answered", "failed", "paused"] = "open"
    problem: dict[str, Any] | None = None
    tokens_sent: int = 0
    summary_tokens: int = 0
    estimated: bool = False
    revision: str = ""
    printed: Sequence[Sequence[str]] = field(default_factory=list)
    """For each hook's output: the checkpoint that its node started from, its name, and the text."""
    asked: Sequence[Sequence[Any]] = field(default_factory=list)
    """While a user's own agent is paused: each interrupt's id, and its value as JSON."""

    @property
    def pause(self) -> str | None:
        """Tells one pause from the next, which a node or a subgraph can make at one checkpoint."""
        return f"{self.head}-{crc32(ascii(self.asked).encode()):x}" if self.asked else self.head

    @property
    def tokens_so_far(self) -> int:
        return self.tokens_before + self.tokens_sent + self.summary_tokens


@dataclass(frozen=True, slots=True)
class Unsent:
    """A message that has not become a turn."""

    id: str
    text: str | None
    """`None` for a retry, which has only its `problem` to show."""
    speaker: str
    scripted: bool
    problem: dict[str, Any] | None
    """`None` while it waits, and if the process ended meanwhile."""
    format: int = 1


def create_tables(sql: Sql) -> None:
    sql(f"CREATE TABLE IF NOT EXISTS {_SCHEMA[0]}")
    is_new = not check_format(sql)
    # A workspace may be older than this table.
    sql(f"CREATE TABLE IF NOT EXISTS {SCHEMA}")
    if not is_new:
        return
    for table in _SCHEMA[1:]:
        sql(f"CREATE TABLE IF NOT EXISTS {table}")
    sql("CREATE INDEX IF NOT EXISTS threadglass_scopes ON threadglass_turns (scope, thread)")
    sql("INSERT INTO threadglass_format VALUES (?) ON CONFLICT DO NOTHING", (FORMAT,))


def check_format(sql: Sql) -> int:
    version: int = sql("SELECT max(version) FROM threadglass_format")[0][0] or 0
    if version > FORMAT:
        raise Problem(
            "A newer Threadglass wrote this database (format {version}). Upgrade to open it.",
            version=version,
        )
    return version


def old_calls(
    sql: Sql, thread: str, parent: str, serde: DataOnlySerializer
) -> tuple[ModelCall, ...]:
    """Read `threadglass_calls`, where a row is a whole call. New calls are not written there."""
    records = map(serde.loads_typed, sql(_RECORDS, (thread, parent)))
    return tuple(
        ModelCall(
            purpose=record["purpose"],
            model=record["model"],
            sent=tuple(map(as_message, record["sent"])),
            reply=as_message(record["reply"]) if record["reply"] else None,
        )
        for record in records
        if isinstance(record, dict) and record.keys() >= {"purpose", "model", "sent", "reply"}
    )


class Ledger:
    """The rows of one scope. As in the saver, a thread's stored id starts with the scope."""

    def __init__(self, store: Store, scope: str = "") -> None:
        self._store = store
        self.sql: Sql = store.repairing()(store.sql)
        self.scope = scope

    def threads(self) -> dict[str, int]:
        """Each thread's number of turns."""
        rows = self.sql(
            "SELECT thread, count(*) FROM threadglass_turns WHERE scope = ? GROUP BY thread",
            (self.scope,),
        )
        return {thread.removeprefix(self.scope): count for thread, count in rows}

    def turns(self, thread: str, *, up_to: int = 2**31 - 1, last: int = 2**31 - 1) -> list[Turn]:
        rows = self.sql(
            "SELECT data FROM threadglass_turns WHERE thread = ? AND turn <= ?"
            " ORDER BY turn DESC LIMIT ?",
            (self.scope + thread, up_to, last),
        )
        with self._store.repairing(), decoding("threadglass_turns"):
            return [Turn(**json.loads(row[0])) for row in reversed(rows)]

    def last_turn(self, thread: str) -> Turn | None:
        return next(iter(self.turns(thread, last=1)), None)

    def save_turn(self, thread: str, *turns: Turn) -> None:
        for turn in turns:
            self.sql(
                "INSERT INTO threadglass_turns VALUES (?, ?, ?, ?)"
                " ON CONFLICT (thread, turn) DO UPDATE SET data = excluded.data",
                (self.scope + thread, turn.number, self.scope, json.dumps(asdict(turn))),
            )
        if any(turn.status != "open" for turn in turns):
            self._store.saved(self.scope + thread, "turns")

    def save_call(self, thread: str, call: Call) -> None:
        write_call(self.sql, PackedCall(call._replace(thread=self.scope + thread)))

    def copy_calls(
        self, thread: str, parents: Collection[str], target: "Ledger", name: str
    ) -> None:
        """Copy the calls that were made from those checkpoints, each in the table that has it."""
        source, copy = self.scope + thread, target.scope + name
        with self._store.repairing(), decoding(TABLE):
            copy_calls(self.sql, source, target.sql, copy, parents)
        stored = self.sql("SELECT parent FROM threadglass_calls WHERE thread = ?", (source,))
        for parent in {parent for (parent,) in stored}.intersection(parents):
            for position, row in enumerate(self.sql(_RECORDS, (source, parent))):
                values = (copy, parent, position, *row)
                target.sql("INSERT INTO threadglass_calls VALUES (?, ?, ?, ?, ?)", values)

    def document(self, name: str, thread: str = "") -> str | None:
        rows = self.sql(
            "SELECT data FROM threadglass_documents WHERE thread = ? AND name = ?",
            (self.scope + thread, name),
        )
        return rows[0][0] if rows else None

    def parsed(self, name: str, parse: Callable[[str], T]) -> T | None:
        """A document of the whole scope. One that `parse` refuses is damaged."""
        stored = self.document(name)
        with self._store.repairing(), decoding("threadglass_documents"):
            return parse(stored) if stored else None

    def save_document(self, name: str, data: str, thread: str = "") -> None:
        self.sql(
            "INSERT INTO threadglass_documents VALUES (?, ?, ?)"
            " ON CONFLICT (thread, name) DO UPDATE SET data = excluded.data",
            (self.scope + thread, name, data),
        )
        self._store.saved(self.scope + thread, "documents")

    def unsent(self, thread: str, but: Container[str] = ()) -> dict[str, Unsent]:
        rows = self.sql(
            "SELECT name, data FROM threadglass_documents WHERE thread = ? AND name LIKE ?",
            (self.scope + thread, f"{_UNSENT}%"),
        )
        stored = ((name.removeprefix(_UNSENT), data) for name, data in rows)
        with self._store.repairing(), decoding("threadglass_documents"):
            return {id_: Unsent(**json.loads(data)) for id_, data in stored if id_ not in but}

    def unsent_threads(self) -> list[str]:
        """The thread of each unsent message."""
        rows = self.sql(
            "SELECT thread FROM threadglass_documents WHERE name LIKE ? AND thread LIKE ?",
            (f"{_UNSENT}%", f"{self.scope}%"),
        )
        threads = (thread.removeprefix(self.scope) for (thread,) in rows)
        return [thread for thread in threads if SCOPE_END not in thread]

    def save_unsent(self, thread: str, message: Unsent) -> None:
        self.save_document(_UNSENT + message.id, json.dumps(asdict(message)), thread)

    def remove_unsent(self, thread: str, message_id: str) -> None:
        self.sql(
            "DELETE FROM threadglass_documents WHERE thread = ? AND name = ?",
            (self.scope + thread, _UNSENT + message_id),
        )
        self._store.saved(self.scope + thread, "documents")
