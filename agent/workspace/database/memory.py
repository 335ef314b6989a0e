"""The threads of one scope in a store: checkpoints, and the ledger beside them."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby

from langchain_core.runnables import RunnableConfig

from ...checkpoints.reader import History
from ...checkpoints.recorded import RecordedCalls
from ...middleware.messages import to_message
from ...middleware.values import Message
from ...values import ModelCall, Step
from .faults import Damage, decoding
from .ledger import Ledger, Turn, old_calls
from .serializer import PassingSerializer
from .store import Store


class Memory:
    """It keeps the connection that it was made with, and fails once a repair has closed that."""

    def __init__(self, store: Store, scope: str = "", *, checkpoints: bool = True) -> None:
        self.store = store
        self.scope = scope
        self.saver = store.saver
        self.ledger = Ledger(store, scope)
        self.checkpoints = checkpoints
        """Whether agents get the saver. Without it, only their model calls are on record."""

    @contextmanager
    def lock(self, thread: str) -> Iterator[None]:
        """Hold a thread against other processes. Damage that the holder meets is repaired."""
        with self.store.lock(self.scope + thread), self.store.repairing():
            yield

    def is_locked(self, thread: str) -> bool:
        return self.store.is_locked(self.scope + thread)

    def size(self, thread: str | None = None) -> int:
        """Roughly the bytes of the whole scope, or that a copy of one thread would add."""
        with self.store.repairing():
            if thread is None:
                return self.store.size(self.scope)
            return self.store.thread_size(self.scope + thread)

    def history(self) -> History:
        # Damage is not skipped: our own file can be restored, once it is noticed.
        return History(
            self.store.backend(),
            partial(old_calls, self.ledger.sql),
            recorders=[RecordedCalls(self.ledger.sql, is_workspace=True)],
            prefix=self.scope,
            skips_damage=False,
        )

    def heads(self) -> dict[str, str]:
        """The newest checkpoint of each thread that has had a turn, latest first."""
        return self.history().heads(self.ledger.threads())

    def address(
        self, thread: str, checkpoint: str | None = None, namespace: str = ""
    ) -> RunnableConfig:
        address = {"thread_id": self.scope + thread, "checkpoint_ns": namespace}
        return {"configurable": address | ({"checkpoint_id": checkpoint} if checkpoint else {})}

    def steps(self, thread: str, turn: Turn, history: History | None = None) -> list[Step]:
        history = history or self.history()
        if self.checkpoints:
            head = turn.head or history.head(thread)
            steps = history.steps_between(thread, turn.base, head, turn=turn.number - 1)
            # With no head, the thread has just been erased.
            if any(step.unreadable for step in steps) and history.head(thread):
                with self.store.repairing():
                    raise Damage("checkpoints")
            return steps
        return [
            Step(
                thread, f"{turn.number}.{at}", None, turn.number, ("model",), (), (), calls=(call,)
            )
            for at, call in enumerate(self.unattached_calls(thread, turn, history))
        ]

    def messages(self, thread: str, field: str = "messages") -> list[Message]:
        """What the agent would start from."""
        with self.store.repairing(), decoding("checkpoints"):
            row = self.saver.get_tuple(self.address(thread))
            stored = row.checkpoint["channel_values"].get(field) if row else None
            # A `DeltaChannel` stores no list.
            return list(map(to_message, stored)) if isinstance(stored, list) else []

    def unattached_calls(self, thread: str, turn: Turn, history: History) -> Sequence[ModelCall]:
        """A turn's calls that no checkpoint followed."""
        parent = (turn.head or history.head(thread)) if self.checkpoints else str(turn.number)
        return history.calls(thread, parent) if parent else ()

    def erase(self, thread: str) -> None:
        self.store.erase(self.scope + thread)

    def copy(self, thread: str, target: "Memory", name: str, before: int | None = None) -> None:
        """Copy a thread to `name` in `target`: all of it, or what came before that turn."""
        turns = self.ledger.turns(thread)
        cut = next((turn for turn in turns if before and turn.number >= before), None)
        turns = turns[: turns.index(cut)] if cut else turns
        parents = self.store.backend().parents(self.scope + thread, "")
        chain: list[str] = []
        # Not the last turn's head: another program may have written after it.
        checkpoint = cut.base if cut else max(parents, default=None)
        while checkpoint in parents and len(chain) < len(parents):
            chain.append(checkpoint)
            checkpoint = parents[checkpoint]
        self._copy_checkpoints(thread, "", {c: parents[c] for c in reversed(chain)}, target, name)
        for namespace in self.store.backend().subgraphs(self.scope + thread) if chain else ():
            inner = self.store.backend().parents(self.scope + thread, namespace)
            if not cut or max(inner) < (cut.base or ""):  # Ids are in the order of time.
                self._copy_checkpoints(thread, namespace, inner, target, name)
                chain += inner
        callers = set(chain or [str(turn.number) for turn in turns])
        self.ledger.copy_calls(thread, callers, target.ledger, name)
        target.ledger.save_turn(name, *turns)

    def _copy_checkpoints(
        self,
        thread: str,
        namespace: str,
        parents: dict[str, str | None],
        target: "Memory",
        name: str,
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
                target.saver.put_writes(written, [write[1:] for write in writes], task)
