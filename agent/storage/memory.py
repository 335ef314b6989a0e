"""A saver with its ledger: one place where threads are kept."""

import copy
import sqlite3
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from ..history.reader import History
from ..history.sql import sqlite_sql
from ..messages import to_message
from ..values import Message, ModelCall, Step
from .faults import Damage
from .ledger import Ledger, Turn, create_tables


class _KeylessSerializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        # LangGraph stores a failed node's error, and a provider's error can quote the key.
        return super().dumps_typed(type(obj).__name__ if isinstance(obj, BaseException) else obj)


def strict_serializer() -> JsonPlusSerializer:
    """LangGraph's default calls whatever a stored value names; this one builds only safe types."""
    return _KeylessSerializer(allowed_msgpack_modules=None)


def recorded_history(saver: Any, ledger: Ledger) -> History:
    history = History(saver, prefix=ledger.scope)
    serde = history.serde
    history.calls = lambda thread, parent: ledger.calls(thread, parent, serde) or None
    return history


@dataclass(frozen=True)
class Memory:
    saver: BaseCheckpointSaver[str]
    ledger: Ledger
    checkpoints: bool = True
    """Whether agents get the saver. Without it, only their model calls are on record."""

    @classmethod
    def in_process(cls, *, checkpoints: bool) -> "Memory":
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        ledger = Ledger(sqlite_sql(connection, threading.Lock()))
        weakref.finalize(ledger, connection.close)
        create_tables(ledger.sql)
        return cls(InMemorySaver(serde=strict_serializer()), ledger, checkpoints)

    def history(self) -> History:
        history = recorded_history(self.saver, self.ledger)
        history.skips_damage = False  # Our own file can be restored, once the damage is noticed.
        return history

    def address(self, thread: str, checkpoint: str | None = None) -> RunnableConfig:
        address = {"thread_id": self.ledger.scope + thread, "checkpoint_ns": ""}
        return {"configurable": address | ({"checkpoint_id": checkpoint} if checkpoint else {})}

    def steps(self, thread: str, turn: Turn, history: History | None = None) -> list[Step]:
        history = history or self.history()
        if self.checkpoints:
            head = turn.head or history.head(thread)
            steps = history.steps_between(thread, turn.base, head, turn=turn.number - 1)
            # With no head, the thread has just been erased.
            if any(step.unreadable for step in steps) and history.head(thread):
                raise Damage("checkpoints")
            return steps
        return [
            Step(
                thread, f"{turn.number}.{at}", None, turn.number, ("model",), (), (), calls=(call,)
            )
            for at, call in enumerate(self.unattached_calls(thread, turn, history))
        ]

    def messages(self, thread: str) -> list[Message]:
        """What the agent would start from."""
        try:
            row = self.saver.get_tuple(self.address(thread))
            stored = row.checkpoint["channel_values"].get("messages", ()) if row else ()
            return list(map(to_message, stored))
        except (ValueError, TypeError, LookupError, NotImplementedError) as error:
            raise Damage("checkpoints") from error

    def unattached_calls(self, thread: str, turn: Turn, history: History) -> Sequence[ModelCall]:
        """A turn's calls that no checkpoint followed."""
        parent = (turn.head or history.head(thread)) if self.checkpoints else str(turn.number)
        return self.ledger.calls(thread, parent, history.serde) if parent else ()

    def erase(self, thread: str) -> None:
        self.saver.delete_thread(self.ledger.scope + thread)
        self.ledger.erase(thread)

    def process_bytes(self, thread: str | None = None) -> int:
        """Roughly what an in-process memory occupies, or one thread of it."""
        assert isinstance(self.saver, InMemorySaver)
        blobs = list(self.saver.blobs.items())
        size = sum(len(blob) + 600 for key, (_, blob) in blobs if thread in (None, key[0]))
        if thread is None:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return size + int(self.ledger.sql(query, ())[0][0])
        query = "SELECT total(length(record)) FROM threadglass_calls WHERE thread = ?"
        return size + int(self.ledger.sql(query, (thread,))[0][0])

    def copy(self, thread: str, target: "Memory", name: str, before: int | None = None) -> None:
        """Copy a thread to `name` in `target`: all of it, or what came before that turn."""
        turns = self.ledger.turns(thread)
        cut = next((turn for turn in turns if before and turn.number >= before), None)
        turns = turns[: turns.index(cut)] if cut else turns
        reader = copy.copy(self.saver)
        # Values pass through still encoded: building each message again is what takes the time.
        reader.serde = JsonPlusSerializer(__unpack_ext_hook__=ormsgpack.Ext)
        index = self.history().index
        parents = index.parents(self.ledger.scope + thread, "")
        chain: list[str] = []
        # Not the last turn's head: another program may have written after it.
        checkpoint = cut.base if cut else max(parents, default=None)
        while checkpoint in parents and len(chain) < len(parents):
            chain.append(checkpoint)
            checkpoint = parents[checkpoint]
        for checkpoint in reversed(chain):
            row = reader.get_tuple(self.address(thread, checkpoint))
            assert row is not None
            written = target.saver.put(
                target.address(name, parents[checkpoint]),
                row.checkpoint,
                row.metadata,
                row.checkpoint["channel_versions"],
            )
            for task, writes in groupby(row.pending_writes or (), key=lambda write: write[0]):
                target.saver.put_writes(written, [write[1:] for write in writes], task)
        for parent in chain or [str(turn.number) for turn in turns]:
            for record in self.ledger.records(thread, parent):
                target.ledger.save_call(name, parent, record)
        for turn in turns:
            target.ledger.save_turn(name, turn)
