"""One person's threads, in each kind of memory."""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import count

from ... import settings
from ...models.providers import build_model
from ...problems import Problem
from ..database.in_process import InProcessStore
from ..database.memory import Memory
from ..database.store import LASTING, Store
from .agent import ModelFactory
from .old_runs import OldRuns
from .outbox import Outbox
from .queue import TurnQueue
from .request import MemoryKind

STOP_SECONDS = 15


class Workspace:
    def __init__(
        self,
        store: Store,
        scope: str = "",
        model_for: ModelFactory | None = None,
    ) -> None:
        self.store = store
        self.scope = scope
        self.model_for: ModelFactory = model_for or (lambda choice: build_model(choice, local=True))
        self.queue = TurnQueue()
        self.outbox = Outbox(self.memory)
        self.emptied: set[tuple[MemoryKind, str]] = set()
        """The threads whose earlier turns a `restart` took."""
        self.erasures: Counter[str] = Counter()
        """How often each thread has been erased for good. A replay then drops its lines."""
        self.computing = threading.Lock()
        """Held by an offline turn on a public server, so that six columns take one share of it."""
        self.editing = threading.RLock()
        self.playing: threading.Event | None = None
        """Set it to stop the scenario that is playing."""
        self._in_process: dict[MemoryKind, Memory] = {}

    @property
    def is_busy(self) -> bool:
        return self.playing is not None or not self.queue.is_idle

    @property
    def has_in_process_threads(self) -> bool:
        in_savers = (memory.ledger.threads() for memory in list(self._in_process.values()))
        return any(in_savers) or self.outbox.held_count > 0

    def memory(self, kind: MemoryKind = LASTING) -> Memory:
        if kind == LASTING:
            return Memory(self.store, self.scope)
        if kind not in self._in_process:
            self._in_process.setdefault(
                kind, Memory(InProcessStore(), checkpoints=kind == "memory")
            )
        return self._in_process[kind]

    def memories(self) -> dict[MemoryKind, Memory]:
        return {LASTING: self.memory(), **self._in_process}

    def old_runs(self, kind: MemoryKind) -> OldRuns:
        return OldRuns(self.memory(kind))

    def lock(self, kind: MemoryKind, thread: str) -> AbstractContextManager[object]:
        return self.memory(kind).lock(thread)

    def is_running(self, kind: MemoryKind, thread: str) -> bool:
        if self.queue.jobs(thread):
            return True
        return self.memory(kind).is_locked(thread)

    def pause(self) -> None:
        """Stop the scenario that is playing, after its current line."""
        with self.editing:
            if self.playing:
                self.playing.set()
                self.playing = None

    def restart(self) -> None:
        """Drop the savers and open them again, as a new process would."""
        self.settle()
        for kind, memory in list(self._in_process.items()):
            self.emptied |= {(kind, thread) for thread in memory.ledger.threads()}
        self._in_process = {}
        self.store.reopen()

    def erase_everywhere(self, thread: str) -> None:
        """Erase a thread for good: from every memory, since a column can switch between them."""
        with self.queue.changed, ExitStack() as erasures:
            self.erasures[thread] += 1
            kinds = list(self.memories())
            for kind in kinds:
                self.stop(kind, thread)
            if not self._is_stored(LASTING, thread):
                # A message that was discarded has no row, but its text is still in the log.
                erasures.callback(self.memory().erase, thread)
            for kind in kinds:
                erasures.callback(self.erase, kind, thread)

    def erase(self, kind: MemoryKind, thread: str) -> None:
        """Erase a thread and its old runs from one memory. One failure does not spare the rest."""
        self.stop(kind, thread)
        with ExitStack() as erasures:
            for name in (thread, *self.old_runs(kind).of(thread)):
                erasures.callback(self.clear, kind, name)

    def erase_replaced_runs(self, kind: MemoryKind, thread: str) -> None:
        """Erase the thread's old runs that are no longer needed."""
        with self.queue.changed:
            runs = self.old_runs(kind)
            for name in set(runs.of(thread)) - set(runs.needed(thread)):
                self.clear(kind, name)

    def clear(self, kind: MemoryKind, thread: str) -> None:
        """Erase a thread from one memory, and leave its old runs."""
        self.stop(kind, thread)
        self.outbox.let_go(kind, thread)
        self.emptied.discard((kind, thread))
        with self.lock(kind, thread):
            if self._is_stored(kind, thread):
                self.memory(kind).erase(thread)
        with self.queue.changed:
            self.old_runs(kind).release(thread)

    def copy(
        self, kind: MemoryKind, thread: str, taken: Iterable[str], *, before_turn: int | None = None
    ) -> str:
        """Copy a thread's earlier turns to a new thread, and return that one's id."""
        self.settle(thread)
        name = self.unused_thread(thread, taken)
        memory = self.memory(kind)
        with self.lock(kind, thread):
            try:
                memory.copy(thread, memory, name, before_turn)
            except Exception:
                with suppress(Exception):
                    memory.erase(name)
                raise
        return name

    def unused_thread(self, like: str, taken: Iterable[str] = ()) -> str:
        """`anna-1` for `anna`, `anna-2` for `anna-1`, or the next that is free."""
        used = {like, *taken}
        for memory in self.memories().values():
            used.update(memory.ledger.threads(), memory.ledger.unsent_threads())
            old_runs = OldRuns(memory).all()
            used.update(old_runs.keys(), old_runs.values())
        stem, _, number = like.rpartition("-")
        stem = (stem if stem and number.isdigit() else like)[:90]
        history = self.memory().history()  # It also knows what other programs have written.
        names = (f"{stem}-{number}" for number in count(1))
        return next(name for name in names if name not in used and not history.head(name))

    def settle(self, thread: str | None = None) -> None:
        if not self.queue.wait(3, thread):
            raise Problem("A turn is still running. Stop it, or wait until it has finished.")

    def stop(self, kind: MemoryKind, thread: str) -> None:
        """Stop the thread's running turn. The messages behind it stay unsent."""
        self.queue.stop(thread)
        if not self.queue.wait(STOP_SECONDS, thread) or self.is_running(kind, thread):
            raise Problem("Another process is running a turn of {thread}.", thread=thread)

    def size(self, kind: MemoryKind, thread: str) -> int:
        """Roughly the bytes that a copy of the thread would add."""
        return self.memory(kind).size(thread)

    def check_room(self, kind: MemoryKind, thread: str, more: int = 1, more_bytes: int = 0) -> None:
        """Refuse that many more turns on this thread if they would pass a limit of public mode."""
        if settings.is_local():
            return
        limits = settings.limits()
        turns = self._counted_turns()
        if sum(turns.values()) + more > limits.turns:
            raise Problem(
                "Your workspace holds its limit of {limit} turns. Delete a thread in Inspect.",
                limit=limits.turns,
            )
        if (kind, thread) not in turns and len(turns) >= limits.threads:
            raise Problem(
                "Your workspace holds its limit of {limit} threads. Delete one in Inspect.",
                limit=limits.threads,
            )
        size = self.memory(kind).size()
        limit = limits.disk_mb if kind == LASTING else limits.memory_mb
        if size >= limit * settings.MB:
            raise Problem(
                "Your workspace has filled its {limit} MB. Delete a thread in Inspect.", limit=limit
            )
        if size + more_bytes >= limit * settings.MB:
            raise Problem(
                "A copy of this thread would take your workspace past its {limit} MB.", limit=limit
            )

    def _is_stored(self, kind: MemoryKind, thread: str) -> bool:
        memory = self.memory(kind)
        ledger = memory.ledger
        return bool(
            ledger.last_turn(thread) or ledger.unsent(thread) or memory.history().head(thread)
        )

    def _counted_turns(self) -> dict[tuple[MemoryKind, str], int]:
        """Count each thread's turns. Old runs are left out, so that Run works at the limits."""
        turns = {}
        for kind, memory in self.memories().items():
            old_runs = OldRuns(memory).all()
            for thread, number in memory.ledger.threads().items():
                if thread not in old_runs:
                    turns[kind, thread] = number
        return turns
