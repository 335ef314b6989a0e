"""Our own rows, beside LangGraph's checkpoints: turns, model calls and small documents."""

import json
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import count
from typing import Any, Literal, TypeVar
from zlib import crc32

from pydantic import BaseModel

from ...checkpoints.decode import DataOnlySerializer, as_message
from ...checkpoints.recorded import Record, Span, id_at
from ...checkpoints.store_log import LoggedWrite
from ...middleware.recorder.table import (
    STORE_RANGE,
    TABLE,
    PackedCall,
    RecordedCall,
    RecordedWrite,
    copy_calls,
    pack_store_write,
    write_call,
    write_store_write,
)
from ...middleware.sql import Sql
from ...problems import Problem
from ...values import ModelCall
from .base import Database
from .faults import decoding

T = TypeVar("T")
Document = TypeVar("Document", bound=BaseModel)

_ALL = 2**31 - 1
_OLD_CALLS = (
    "SELECT encoding, record FROM threadglass_calls"
    " WHERE thread = ? AND parent = ? ORDER BY position"
)
_IF_QUEUED = "WHERE thread = ? AND id = ? AND turn IS NULL"
_IF_STORE_WRITE = (
    "WHERE thread = ? AND name >= ? AND name < ? AND substr(name, length(name) - 11) = ?"
)
"""The name of a write's row ends with the write's id, which has 12 bytes."""
_OLD_COUNTS = ("tokens_before", "tokens_sent", "summary_tokens", "estimated")
"""Earlier releases stored these with a turn. They are counted from its recorded calls."""
_ids_made = count()


def new_turn_id() -> str:
    """Return an id that sorts after the ids that were made before it."""
    # The counter orders the ids of one clock tick, which is long on Windows.
    return f"{time.time_ns():x}-{next(_ids_made):08x}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One message of a user, from the moment that it is sent, and what became of it.

    A turn is `queued` until it starts. It is then `open`, and has a number and a place among the
    checkpoints. It ends as `answered`, `failed` or `paused`.
    """

    text: str
    speaker: str = ""
    scripted: bool = False
    """True for a scenario's line, and False for a typed message."""
    id: str = field(default_factory=new_turn_id)
    status: Literal["queued", "open", "answered", "failed", "paused"] = "queued"
    problem: dict[str, Any] | None = None
    """Why the turn failed, or why a queued turn could not start."""
    number: int = 0
    policy: str = ""
    revision: str = ""
    started: str = ""
    """When it started, in the form of a Store write's id. Earlier releases left it empty."""
    base: str | None = None
    """The thread's last checkpoint before this turn."""
    head: str | None = None
    """The turn's last checkpoint, once the turn has ended."""
    printed: Sequence[Sequence[str]] = field(default_factory=list)
    """For each hook's output: the checkpoint that its node started from, its name, and the text."""
    asked: Sequence[Sequence[Any]] = field(default_factory=list)
    """While a user's own agent is paused: each interrupt's id, and its value as JSON."""
    answers: Sequence[str] = field(default_factory=list)
    """The texts that have answered its pauses."""

    @property
    def pause(self) -> str | None:
        """A name for the current pause. A node can pause several times at one checkpoint."""
        if not self.asked:
            return self.head
        return f"{self.head}-{crc32(ascii(self.asked).encode()):x}"

    def queued_copy(self, problem: dict[str, Any] | None) -> "Turn":
        """Return a new queued turn with the same message."""
        return Turn(text=self.text, speaker=self.speaker, scripted=self.scripted, problem=problem)


class Ledger:
    """The rows of one scope. As in the saver, a thread's stored id starts with the scope."""

    def __init__(self, database: Database, scope: str = "") -> None:
        self.sql: Sql = database.sql
        self.scope = scope

    def threads(self) -> dict[str, int]:
        """Count the turns that have started in each thread."""
        return self._count_by_thread("turn IS NOT NULL")

    def queued_threads(self) -> dict[str, int]:
        """Count the queued turns of each thread that has any."""
        return self._count_by_thread("turn IS NULL")

    def turns(self, thread: str, *, up_to: int = _ALL, last: int = _ALL) -> list[Turn]:
        """Return the turns that have started, oldest first."""
        return self._select(thread, "turn <= ? ORDER BY turn DESC LIMIT ?", up_to, last)[::-1]

    def last_turn(self, thread: str) -> Turn | None:
        turns = self.turns(thread, last=1)
        return turns[0] if turns else None

    def queued(self, thread: str) -> list[Turn]:
        """Return the turns that have not started, oldest first."""
        return sorted(self._select(thread, "turn IS NULL"), key=lambda turn: turn.id)

    def all_turns(self, thread: str) -> list[Turn]:
        """Return the turns that have started, followed by the queued ones."""
        turns = self._select(thread, "TRUE")
        return sorted(turns, key=lambda turn: (turn.status == "queued", turn.number, turn.id))

    def is_queued(self, thread: str, turn_id: str) -> bool:
        query = f"SELECT 1 FROM threadglass_turns {_IF_QUEUED}"
        return bool(self.sql(query, (self.scope + thread, turn_id)))

    def save_turn(self, thread: str, *turns: Turn) -> None:
        for turn in turns:
            number = None if turn.status == "queued" else turn.number
            self.sql(
                "INSERT INTO threadglass_turns VALUES (?, ?, ?, ?, ?) ON CONFLICT (thread, id)"
                " DO UPDATE SET turn = excluded.turn, data = excluded.data",
                (self.scope + thread, turn.id, number, self.scope, _as_json(turn)),
            )

    def set_queued_problem(self, thread: str, turn: Turn, problem: Problem | None) -> None:
        """Say why a turn has not started. Do nothing if another process has started it since."""
        changed = replace(turn, problem=problem.to_data() if problem else None)
        statement = f"UPDATE threadglass_turns SET data = ? {_IF_QUEUED}"
        self.sql(statement, (_as_json(changed), self.scope + thread, turn.id))

    def remove_queued(self, thread: str, turn_id: str) -> None:
        self.sql(f"DELETE FROM threadglass_turns {_IF_QUEUED}", (self.scope + thread, turn_id))

    def _count_by_thread(self, condition: str) -> dict[str, int]:
        rows = self.sql(
            "SELECT thread, count(*) FROM threadglass_turns"
            f" WHERE scope = ? AND {condition} GROUP BY thread",
            (self.scope,),
        )
        return {thread.removeprefix(self.scope): turns for thread, turns in rows}

    def _select(self, thread: str, condition: str, *values: object) -> list[Turn]:
        rows = self.sql(
            f"SELECT id, data FROM threadglass_turns WHERE thread = ? AND {condition}",
            (self.scope + thread, *values),
        )
        with decoding("threadglass_turns"):
            return [_from_json(turn_id, data) for turn_id, data in rows]

    def save_call(self, thread: str, call: RecordedCall) -> None:
        write_call(self.sql, PackedCall(call._replace(thread=self.scope + thread)))

    def save_store_write(self, thread: str, write: RecordedWrite) -> None:
        write_store_write(self.sql, self.scope + thread, write)

    def correct_store_write(self, write: LoggedWrite) -> None:
        """Give the step's record of this write its values."""
        order = bytes.fromhex(write.id)
        record = RecordedWrite(
            {}, order, write.node, write.namespace, write.key, write.before, write.after
        )
        values = (pack_store_write(record), self.scope + write.thread, *STORE_RANGE, order)
        self.sql(f"UPDATE {TABLE} SET content = ? {_IF_STORE_WRITE}", values)

    def erase_store_write(self, write: LoggedWrite) -> None:
        values = (self.scope + write.thread, *STORE_RANGE, bytes.fromhex(write.id))
        self.sql(f"DELETE FROM {TABLE} {_IF_STORE_WRITE}", values)

    def erase_store_writes(self) -> None:
        self.sql(
            f"DELETE FROM {TABLE} WHERE name >= ? AND name < ?"
            " AND thread IN (SELECT thread FROM threadglass_turns WHERE scope = ?)",
            (*STORE_RANGE, self.scope),
        )

    def copy_calls(
        self, thread: str, parents: Collection[str], target: "Ledger", name: str
    ) -> None:
        """Copy the calls and Store writes made from those checkpoints to `name` in `target`."""
        source, copy = self.scope + thread, target.scope + name
        with decoding(TABLE):
            copy_calls(self.sql, source, target.sql, copy, parents)
        stored = self.sql("SELECT parent FROM threadglass_calls WHERE thread = ?", (source,))
        for parent in {parent for (parent,) in stored}.intersection(parents):
            for position, row in enumerate(self.sql(_OLD_CALLS, (source, parent))):
                values = (copy, parent, position, *row)
                target.sql("INSERT INTO threadglass_calls VALUES (?, ?, ?, ?, ?)", values)

    def read(self, name: str, kind: type[Document]) -> Document | None:
        return self.parsed(name, kind.model_validate_json)

    def write(self, name: str, document: BaseModel) -> None:
        self.save_document(name, document.model_dump_json())

    def parsed(self, name: str, parse: Callable[[str], T]) -> T | None:
        """Return what `parse` makes of a document's text. A text that it refuses is damaged."""
        rows = self.sql(
            "SELECT data FROM threadglass_documents WHERE thread = ? AND name = ?",
            (self.scope, name),
        )
        with decoding("threadglass_documents"):
            return parse(rows[0][0]) if rows else None

    def save_document(self, name: str, text: str) -> None:
        self.sql(
            "INSERT INTO threadglass_documents VALUES (?, ?, ?)"
            " ON CONFLICT (thread, name) DO UPDATE SET data = excluded.data",
            (self.scope, name, text),
        )

    def delete_document(self, name: str) -> None:
        statement = "DELETE FROM threadglass_documents WHERE thread = ? AND name = ?"
        self.sql(statement, (self.scope, name))


def _as_json(turn: Turn) -> str:
    values = {field.name: getattr(turn, field.name) for field in fields(turn)}
    del values["id"]  # It has a column of its own.
    return json.dumps(values)


def _from_json(turn_id: str, data: str) -> Turn:
    values = dict(json.loads(data))
    for name in _OLD_COUNTS:
        values.pop(name, None)
    return Turn(id=turn_id, **values)


def old_calls(sql: Sql, span: Span, serde: DataOnlySerializer) -> list[Record]:
    """Read `threadglass_calls`, where earlier releases stored each call whole in one row."""
    records = []
    query = "SELECT DISTINCT parent FROM threadglass_calls WHERE thread = ?"
    for (parent,) in sql(query, (span.thread,)):
        if not isinstance(parent, str) or not span.first <= parent < span.end:
            continue
        for position, row in enumerate(sql(_OLD_CALLS, (span.thread, parent))):
            call_id = id_at(parent, position)
            records.append(Record(parent, call_id, _old_call(call_id, serde.loads_typed(row))))
    return records


def _old_call(call_id: str, record: Any) -> ModelCall | None:
    if not isinstance(record, dict) or not record.keys() >= {"purpose", "model", "sent", "reply"}:
        return None
    return ModelCall(
        purpose=record["purpose"],
        model=record["model"],
        sent=tuple(map(as_message, record["sent"])),
        reply=as_message(record["reply"]) if record["reply"] else None,
        id=call_id,
    )
