"""The threads of one scope in a database: their checkpoints, and the ledger beside them."""

import copy
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import groupby

from langchain_core.runnables import RunnableConfig

from ...checkpoints.diff import changes
from ...checkpoints.placing import calls_in, store_writes_in
from ...checkpoints.reader import History
from ...checkpoints.recorded import RecordedCalls, Span
from ...middleware.messages import to_message
from ...middleware.values import Message
from ...values import Step
from .base import Database
from .faults import decoding
from .ledger import Ledger, Turn, old_calls
from .serializer import PassingSerializer
from .store_log import StoreLog

Parents = dict[str, str | None]
"""Maps each checkpoint's id to its parent's."""


class Memory:
    """It keeps the connection that the database had when it was made, so make one for each use."""

    def __init__(
        self,
        database: Database,
        scope: str = "",
        *,
        checkpoints: bool = True,
        store_log: StoreLog | None = None,
    ) -> None:
        self.database = database
        self.scope = scope
        self.saver = database.saver
        self.ledger = Ledger(database, scope)
        self.store_log = store_log or StoreLog(database, scope)
        """The workspace's Store, which outlives the threads of an in-process memory."""
        self.checkpoints = checkpoints
        """If this is False, agents get no saver, and only their model calls are on record."""

    def lock(self, thread: str) -> AbstractContextManager[object]:
        """Wait for a thread, and hold it against every other process."""
        return self.database.lock(self.scope + thread)

    def is_locked(self, thread: str) -> bool:
        return self.database.is_locked(self.scope + thread)

    def size(self) -> int:
        """Estimate the bytes of all threads."""
        return self.database.size(self.scope)

    def thread_size(self, thread: str) -> int:
        """Estimate the bytes that a copy of the thread would add."""
        return self.database.thread_size(self.scope + thread)

    def history(self) -> History:
        # Damage is raised and not skipped, so that the page can set the file aside.
        return History(
            self.database.backend(),
            partial(old_calls, self.ledger.sql),
            recorders=[RecordedCalls(self.ledger.sql, is_workspace=True)],
            store_records=self.ledger.sql,
            store_log=lambda _thread: self.store_log.writes(),
            owns_store_table=not self.store_log.scope,
            prefix=self.scope,
            skips_damage=False,
        )

    def heads(self) -> dict[str, str]:
        """Return the newest checkpoint of each thread that has had a turn, latest first."""
        return self.history().heads(self.ledger.threads())

    def parents(self, thread: str, namespace: str = "") -> Parents:
        return self.database.backend().parents(self.scope + thread, namespace)

    def address(
        self, thread: str, checkpoint: str | None = None, namespace: str = ""
    ) -> RunnableConfig:
        """Return the config by which the saver finds a thread, or one of its checkpoints."""
        address = {"thread_id": self.scope + thread, "checkpoint_ns": namespace}
        if checkpoint:
            address["checkpoint_id"] = checkpoint
        return {"configurable": address}

    def steps(self, thread: str, turn: Turn, history: History | None = None) -> list[Step]:
        """Return the steps of one turn, without reading the rest of the thread."""
        history = history or self.history()
        if self.checkpoints:
            head = turn.head or history.head(thread)
            return history.steps_between(thread, turn.base, head, turn=turn.number - 1)
        # The reader has no checkpoint to read, so each model call stands for a step.
        records = history.records(Span(thread, "", str(turn.number), f"{turn.number}\1"))
        calls, writes = calls_in(records), store_writes_in(records)
        empty = Step(thread, f"{turn.number}.0", None, turn.number, (), (), (), records_store=True)
        steps = [
            replace(empty, checkpoint=f"{turn.number}.{at}", nodes=("model",), calls=(call,))
            for at, call in enumerate(calls)
        ]
        if writes:
            last = steps.pop() if steps else empty
            steps.append(replace(last, store_writes=writes))
        return steps

    def messages(self, thread: str, field: str = "messages") -> list[Message]:
        """Return the messages that the agent's next turn would start from."""
        with decoding("checkpoints"):
            row = self.saver.get_tuple(self.address(thread))
            stored = row.checkpoint["channel_values"].get(field) if row else None
            if not isinstance(stored, list):  # A `DeltaChannel` stores no list.
                return []
            return [to_message(message) for message in stored]

    def conversation(self, thread: str, last: Turn) -> list[Message]:
        """Return every message up to the end of that turn, as it first came, except summaries."""
        history = self.history()
        seen: list[Message | None] = []
        if self.checkpoints:
            for step in history.steps_between(
                thread, None, last.head or history.head(thread), turn=0
            ):
                seen += (change.after for change in changes(step.before, step.after))
        else:
            for turn in self.ledger.turns(thread, up_to=last.number):
                for step in self.steps(thread, turn, history):
                    for call in step.calls or ():
                        seen += [*call.sent, call.reply]
        first: dict[str, Message] = {}
        for message in seen:
            if message and message.id and not message.summary:  # A system prompt has no id.
                first.setdefault(message.id, message)
        return list(first.values())

    def has_foreign_steps(self, thread: str) -> bool:
        """Return True if the thread has checkpoints that none of our turns accounts for."""
        head, end = self.history().head(thread), None
        for turn in self.ledger.turns(thread):
            if turn.base != end:
                return True
            end = turn.head or head
        return end != head

    def erase(self, thread: str) -> None:
        self.database.erase(self.scope + thread)

    def copy(self, thread: str, target: "Memory", name: str, before: int | None = None) -> None:
        """Copy a thread to `name` in `target`: all of it, or what came before that turn."""
        turns = self.ledger.all_turns(thread)
        cut = None
        if before is not None:
            cut = next((turn for turn in turns if turn.number >= before), None)
            turns = [turn for turn in turns if turn.status != "queued" and turn.number < before]
        callers: list[str] = []
        for namespace, parents in self._checkpoints_before(thread, cut).items():
            self._copy_checkpoints(thread, namespace, parents, target, name)
            callers += parents
        if not self.checkpoints:
            callers = [str(turn.number) for turn in turns]
        self.ledger.copy_calls(thread, set(callers), target.ledger, name)
        target.ledger.save_turn(name, *turns)

    def _checkpoints_before(self, thread: str, cut: Turn | None) -> dict[str, Parents]:
        """Return each namespace's checkpoints up to that turn, or up to the newest for None."""
        parents = self.parents(thread)
        # The last turn's head may not be the newest: another program may have written after it.
        checkpoint = cut.base if cut else max(parents, default=None)
        branch: Parents = {}
        while checkpoint in parents and checkpoint not in branch:
            branch[checkpoint] = parents[checkpoint]
            checkpoint = parents[checkpoint]
        if not branch:
            return {}
        found = {"": dict(reversed(branch.items()))}
        for namespace in self.database.backend().subgraphs(self.scope + thread):
            inner = self.parents(thread, namespace)
            if cut is None or max(inner) < (cut.base or ""):  # Ids are in the order of time.
                found[namespace] = inner
        return found

    def _copy_checkpoints(
        self, thread: str, namespace: str, parents: Parents, target: "Memory", name: str
    ) -> None:
        reader = copy.copy(self.saver)
        reader.serde = PassingSerializer()
        for checkpoint, parent in parents.items():
            row = reader.get_tuple(self.address(thread, checkpoint, namespace))
            assert row is not None
            written = target.saver.put(
                target.address(name, parent, namespace),
                row.checkpoint,
                row.metadata,
                row.checkpoint["channel_versions"],
            )
            for task, writes in groupby(row.pending_writes or (), key=lambda write: write[0]):
                values = [(channel, value) for _task, channel, value in writes]
                target.saver.put_writes(written, values, task)
