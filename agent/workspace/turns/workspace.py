"""One person's threads in each kind of memory."""

import sqlite3
import tempfile
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from cachetools import FIFOCache

from ... import settings
from ...checkpoints.store_log import ChosenAuthor, LoggedWrite
from ...middleware.values import Message
from ...models.providers import build_model
from ...problems import Problem
from ..database.base import LASTING, Database
from ..database.ledger import Turn
from ..database.memory import Memory
from ..database.sqlite import InProcessDatabase, SqliteDatabase
from ..database.store_log import StoreLog, made_in
from .agent import ModelFactory
from .old_runs import OldRuns
from .queue import TurnQueue
from .request import MemoryKind

STOP_SECONDS = 15
_SETTLE_SECONDS = 3
_EMPTIED_CHARS = 200_000
_MAX_STEM_CHARS = 90
"""This leaves room for a number within the limit on a thread id."""


class Workspace:
    """A scope in a database, the memories that end with the process, and the running turns."""

    def __init__(
        self, database: Database, scope: str = "", model_for: ModelFactory | None = None
    ) -> None:
        self.database = database
        self.scope = scope
        self.model_for: ModelFactory = model_for or (lambda choice: build_model(choice, local=True))
        self.store_log = StoreLog(database, scope)
        """The Store of the demo agent's hooks."""
        self.queue = TurnQueue()
        self.failures: dict[tuple[MemoryKind, str], Problem] = {}
        """Why each thread's last request did not run. A row cannot tell of a fault of storage."""
        self.emptied: FIFOCache[tuple[MemoryKind, str], list[Message]] = FIFOCache(
            _EMPTIED_CHARS, lambda messages: sum(200 + len(m.full_text) for m in messages)
        )
        """The messages that a `restart` took from each thread. They only explain an answer."""
        self.computing = threading.Lock()
        """An offline turn on a public server holds this, so that six columns run as one."""
        self.editing = threading.RLock()
        """Hold this from reading a document until it is written back."""
        self.playing: threading.Event | None = None
        """Set it to stop the scenario that is playing."""
        self._in_process: dict[MemoryKind, Memory] = {}

    @property
    def is_busy(self) -> bool:
        return self.playing is not None or not self.queue.is_idle

    @property
    def has_in_process_threads(self) -> bool:
        ledgers = [memory.ledger for memory in list(self._in_process.values())]
        return any(ledger.threads() or ledger.queued_threads() for ledger in ledgers)

    @property
    def max_message_chars(self) -> int:
        return settings.limits().message_chars

    def memory(self, kind: MemoryKind = LASTING) -> Memory:
        if kind == LASTING:
            return Memory(self.database, self.scope)
        if kind not in self._in_process:
            database = InProcessDatabase(self.database)
            memory = Memory(database, checkpoints=kind == "memory", store_log=self.store_log)
            self._in_process.setdefault(kind, memory)  # Another thread may have been quicker.
        return self._in_process[kind]

    def memories(self) -> dict[MemoryKind, Memory]:
        return {LASTING: self.memory(), **self._in_process}

    def old_runs(self, kind: MemoryKind) -> OldRuns:
        return OldRuns(self.memory(kind))

    def lock(self, kind: MemoryKind, thread: str) -> AbstractContextManager[object]:
        return self.memory(kind).lock(thread)

    def is_running(self, kind: MemoryKind, thread: str) -> bool:
        """Return True if this process or another is running a turn of the thread."""
        return self.queue.runner(thread) is not None or self.memory(kind).is_locked(thread)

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
            for thread in memory.ledger.threads():
                if last := memory.ledger.last_turn(thread):
                    lost = self.emptied.pop((kind, thread), []) + memory.conversation(thread, last)
                    with suppress(ValueError):  # The thread alone is too large for the cache.
                        self.emptied[kind, thread] = lost
        self._in_process = {}
        self.database.reopen()

    def erase_everywhere(self, thread: str) -> None:
        """Erase a thread for good: from every memory, since a column can switch between them."""
        with self.queue.changed, ExitStack() as erasures:
            kinds = list(dict.fromkeys([*self.memories(), *(kind for kind, _ in self.emptied)]))
            for kind in kinds:
                self.stop(kind, thread)
            if not self._is_stored(LASTING, thread):
                # A message that was discarded has no row, but its text is still in the log.
                erasures.callback(self.memory().erase, thread)
            for kind in kinds:
                erasures.callback(self.erase, kind, thread)
            self.forget(self.speaks_in(thread))

    def speaks_in(self, thread: str) -> ChosenAuthor:
        """Choose the authors of a thread's writes to the Store, in any memory or old run."""
        old_runs = {(k, name) for k in self.memories() for name in self.old_runs(k).of(thread)}
        return lambda author: author.thread == thread or (author.memory, author.thread) in old_runs

    def forget(self, is_erased: ChosenAuthor) -> None:
        """Erase those authors' writes to the Store, and the writes that were built on them.

        The text stays in the database's files until a thread is erased or the database purged.
        """
        self.store_log.drop_exported_items()
        self.store_log.change(lambda write: self.forget_in_record(write, is_erased))

    def forget_in_record(self, write: LoggedWrite, is_erased: ChosenAuthor) -> LoggedWrite | None:
        """Erase those authors' text from a step's record of a write, and return what is left."""
        left = write.without(is_erased)
        for kind, memory in self.memories().items():
            if kind != write.memory or left is write or write.is_copy:
                continue
            if left is None:
                memory.ledger.erase_store_write(write)
            else:
                memory.ledger.correct_store_write(left)
        return left

    def erase(self, kind: MemoryKind, thread: str, seen: list[Turn] | None = None) -> None:
        """Erase a thread and its old runs from one memory. One failure does not spare the rest."""
        self.stop(kind, thread)
        with ExitStack() as erasures:
            erasures.callback(self.clear, kind, thread, seen)
            for name in self.old_runs(kind).of(thread):
                erasures.callback(self.clear, kind, name)

    def erase_replaced_runs(self, kind: MemoryKind, thread: str) -> None:
        """Erase the thread's old runs that are no longer needed."""
        with self.queue.changed:
            runs = self.old_runs(kind)
            for name in set(runs.of(thread)) - set(runs.needed(thread)):
                self.clear(kind, name)

    def clear(self, kind: MemoryKind, thread: str, seen: list[Turn] | None = None) -> None:
        """Erase a thread from one memory, and leave its old runs.

        `seen` is the turns that the caller has copied or can spare. If another process has written
        since, nothing is erased.
        """
        self.stop(kind, thread)
        self.failures.pop((kind, thread), None)
        self.emptied.pop((kind, thread), None)
        with self.lock(kind, thread):
            if seen is not None and self.memory(kind).ledger.all_turns(thread) not in (seen, []):
                raise Problem("Another process is running a turn of {thread}.", thread=thread)
            try:
                self.store_log.remove(made_in(kind, thread))
            finally:  # On a full disk, only this makes room.
                if self._is_stored(kind, thread):
                    self.memory(kind).erase(thread)
        with self.queue.changed:
            self.old_runs(kind).release(thread)

    def copy(
        self,
        kind: MemoryKind,
        thread: str,
        name: str,
        *,
        before_turn: int | None = None,
        is_shelved: bool | None = None,
    ) -> None:
        """Copy a thread, or its turns before that one, to the empty thread `name`.

        A whole copy also gets the thread's writes to the Store, as they are or with `is_shelved`.
        """
        self.settle(thread)
        memory = self.memory(kind)
        with self.lock(kind, thread):
            try:
                memory.copy(thread, memory, name, before_turn)
                if before_turn is None:
                    for write in filter(made_in(kind, thread), self.store_log.writes()):
                        shelved = write.is_shelved if is_shelved is None else is_shelved
                        self.store_log.add(replace(write, thread=name, is_shelved=shelved))
            except Exception:
                with suppress(Exception):
                    self.store_log.remove(made_in(kind, name))
                    memory.erase(name)
                raise

    def unused_thread(self, like: str, taken: Iterable[str] = ()) -> str:
        """Return `anna-1` for `anna`, `anna-2` for `anna-1`, or the next id that is free."""
        used = {like, *taken}
        for memory in self.memories().values():
            used.update(memory.ledger.threads(), memory.ledger.queued_threads())
            old_runs = OldRuns(memory).all()
            used.update(old_runs.keys(), old_runs.values())
        stem, _, number = like.rpartition("-")
        if not (stem and number.isdigit()):
            stem = like
        history = self.memory().history()  # It also knows what other programs have written.
        names = (f"{stem[:_MAX_STEM_CHARS]}-{number}" for number in count(1))
        return next(name for name in names if name not in used and not history.head(name))

    def settle(self, thread: str | None = None) -> None:
        """Wait briefly for the turns of one thread, or of all. Raise if any still runs."""
        if not self.queue.wait(_SETTLE_SECONDS, thread):
            raise Problem("A turn is still running. Stop it, or wait until it has finished.")

    def stop(self, kind: MemoryKind, thread: str) -> None:
        """Stop the thread's running turn. The messages behind it stay unsent."""
        self.queue.stop(thread)
        if not self.queue.wait(STOP_SECONDS, thread) or self.is_running(kind, thread):
            raise Problem("Another process is running a turn of {thread}.", thread=thread)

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
            memory.history().head(thread) or ledger.last_turn(thread) or ledger.queued(thread)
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


def workspace_file(workspace: Workspace) -> bytes:
    """Return a SQLite file with all threads, which `SqliteSaver` and `SqliteStore` can open."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace.db")
        with closing(SqliteDatabase(path)) as database:
            target, file = Workspace(database), Memory(database)
            names: dict[tuple[str, str], str] = {}
            for kind, memory in workspace.memories().items():
                if not memory.checkpoints:
                    continue
                for thread in memory.ledger.threads():
                    name = target.unused_thread(thread) if file.ledger.last_turn(thread) else thread
                    memory.copy(thread, file, name)
                    names[kind, thread] = name
            if workbench := workspace.memory().ledger.parsed("bench", str):
                file.ledger.save_document("bench", workbench)
            _copy_store(workspace, target, names)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")  # It then needs no -wal beside it.
        return path.read_bytes()


def _copy_store(source: Workspace, target: Workspace, names: dict[tuple[str, str], str]) -> None:
    """Copy the Store's log, and put its items and an own agent's in LangGraph's table."""
    moves = {place: (LASTING, name) for place, name in names.items()}
    for write in source.store_log.writes():
        if name := names.get((write.memory, write.thread)):
            write = replace(write, memory=LASTING, thread=name)
        target.store_log.add(write.with_moved_sources(moves))
    items = source.store_log.items()
    if not source.scope:  # In a database that visitors share, that table is none of theirs.
        items = [*source.database.backend().store_items(), *items]
    for item in items:
        target.database.agent_store.put(tuple(item.namespace.split(".")), item.key, item.value)
