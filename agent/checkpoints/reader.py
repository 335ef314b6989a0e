"""The one reader of checkpoints. It takes any saver, needs no graph, and returns `Step`s."""

import re
import sqlite3
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

from ..middleware.sql import Sql
from ..problems import Problem
from ..values import OUTPUT_FIELDS, RECORDS_STORE, STORE_NAME, Step, StoreWrite
from .backends import Address, Backend, StoredCheckpoint, StoreItem, backend_of
from .decode import DataOnlySerializer, decompressed
from .placing import store_writes_in, with_records
from .recorded import Record, RecordedCalls, Span, id_at, read_store_writes
from .steps import StepBuilder
from .store_log import LoggedWrite, in_force, items_of

OldCalls = Callable[[Span, DataOnlySerializer], list[Record]]
"""Reads the table `threadglass_calls`, which earlier releases wrote."""

_LANGGRAPH_METADATA = re.compile(
    r"source|step|created_by|(?:ls|lc|langgraph|run|checkpoint|_)_.*|(?:thread|graph|assistant)_id"
    f"|{RECORDS_STORE}|{STORE_NAME}|{OUTPUT_FIELDS}"
)


class _MainStep(NamedTuple):
    """As much of a main graph's step as it takes to place a subgraph's steps in turns."""

    checkpoint: str
    turn: int
    has_next_nodes: bool


class History:
    """A reader of a saver, or of a `Backend`. It caches, so make a new one to see later writes.

    `prefix` is put before thread ids in the saver, and left off in the steps. With `skips_damage`,
    a damaged page of a file makes a step unreadable and raises no error. `without_wal` says that
    the file is in WAL mode but has no -wal file, which may have held newer steps.

    `store_records` is a workspace's database, which has a record of the writes to its Store.
    `store_log` returns the log of the demo agent's Store in a thread's workspace.
    Without `owns_store_table`, LangGraph's table `store` is somebody else's and is not listed.
    `has_named_calls` says that the user named a separate database for the calls.
    """

    def __init__(
        self,
        saver: Any,
        old_calls: OldCalls | None = None,
        *,
        recorders: Sequence[RecordedCalls] = (),
        store_records: Sql | None = None,
        store_log: Callable[[str], Sequence[LoggedWrite]] | None = None,
        owns_store_table: bool = True,
        has_named_calls: bool = False,
        prefix: str = "",
        skips_damage: bool = True,
        without_wal: bool = False,
    ) -> None:
        self.backend = saver if isinstance(saver, Backend) else backend_of(saver)
        self.serde = DataOnlySerializer()
        self.without_wal = without_wal
        self.has_named_calls = has_named_calls
        self.records_store = store_records is not None
        self._store_records = store_records
        self._store_log = store_log or (lambda _thread: ())
        self._owns_store_table = owns_store_table
        self._old_calls = old_calls
        self._recorders = recorders
        self._prefix = prefix
        self._skips_damage = skips_damage
        self._fetched: dict[tuple[str, str], StoredCheckpoint] = {}
        self._main_steps: dict[str, list[_MainStep]] = {}

    def heads(self, threads: Iterable[str] | None = None) -> dict[str, str]:
        """Return the newest checkpoint of these threads, or of all threads. The latest is first."""
        heads = self.backend.heads() if threads is None else {t: self.head(t) for t in threads}
        found = ((thread, head) for thread, head in heads.items() if head)
        return dict(sorted(found, key=lambda pair: pair[1], reverse=True))

    def head(self, thread: str) -> str | None:
        return self.backend.head(self._prefix + thread)

    def length(self, thread: str) -> int:
        """Return the number of the main graph's checkpoints, without decoding any."""
        return len(self.backend.checkpoints(self._prefix + thread, ""))

    def subgraphs(self, thread: str) -> list[str]:
        """Return the namespace of each subgraph run, oldest first."""
        return self.backend.subgraphs(self._prefix + thread)

    def hides_subgraphs(self, thread: str) -> bool:
        """Return whether the thread may have subgraph runs that cannot be read from here."""
        return self.backend.hides_subgraphs(self._prefix + thread)

    def refusals(self) -> list[Problem]:
        """Return what a server has refused this reader so far, with the server's cause."""
        return self.backend.refusals()

    def address(self, thread: str, namespace: str, checkpoint: str) -> Address:
        return Address(self._prefix + thread, namespace, checkpoint)

    def configurable(self, thread: str) -> dict[str, Any]:
        """Return the last run's own settings, such as a `user_id`, if the metadata kept them."""
        metadata = self._last_runs_metadata(thread, self.head(thread))
        if not isinstance(metadata, dict):
            return {}
        return {
            name: value
            for name, value in metadata.items()
            if isinstance(value, str | int | float) and not _LANGGRAPH_METADATA.fullmatch(str(name))
        }

    @cached_property
    def has_store(self) -> bool:
        return next(self.backend.store_items(), None) is not None

    def store_items(self, thread: str) -> Iterator[StoreItem]:
        """Yield the items of the thread's logged Store, or else those that all threads share."""
        logged = self.logged_writes(thread)
        items = items_of(in_force(self._store_log(thread), "") if logged is None else logged)
        yield from items
        if logged is None and self._owns_store_table:
            # A downloaded workspace has its logged items in that table too.
            yield from (item for item in self.backend.store_items() if item not in items)

    def logged_writes(self, thread: str) -> list[LoggedWrite] | None:
        """Return the writes that make up the thread's Store, or None if it is not a logged one."""
        metadata = self._last_runs_metadata(thread, self.head(thread))
        if not isinstance(metadata, dict) or STORE_NAME not in metadata:
            return None
        log = self._store_log(thread)
        own = [write for write in log if write.thread == thread]
        if own and all(write.is_shelved for write in own):
            return own
        return in_force(log, metadata[STORE_NAME])

    def threads_of_user(self, thread: str) -> list[str]:
        """Return the threads with this thread's `user_id`, in the order of their last write."""
        if self._user(thread, self.head(thread)) is None:
            return [thread]
        return self._users_threads.get(thread, [thread])

    def store_writes(self, thread: str) -> list[StoreWrite]:
        """Return the writes that the thread's runs made to our Store, oldest first.

        A copy of a thread, such as a fork, has the same writes with the same ids.
        """
        writes: Sequence[StoreWrite] = ()
        with self._skipping_damage():
            writes = store_writes_in(self._store_writes(Span(thread)))
        return sorted(writes, key=lambda write: write.id)

    @cached_property
    def store_writers(self) -> dict[tuple[str, str], set[str]]:
        """The threads that have written to each item, by the item's namespace and key."""
        writers = defaultdict(set)
        for thread in self._own_heads():
            for write in self.store_writes(thread):
                writers[write.namespace, write.key].add(thread)
        return writers

    def steps(self, thread: str, namespace: str = "") -> list[Step]:
        """Return every step of every branch, oldest first.

        A subgraph's steps have the turns of the main graph.
        """
        if not namespace:
            steps = self._all_steps(thread, "")
            main = [_MainStep(step.checkpoint, step.turn, bool(step.next_nodes)) for step in steps]
            self._main_steps = {thread: main}
            return steps
        if thread not in self._main_steps:
            self.steps(thread)
        return [
            replace(step, turn=_turn_during(step.checkpoint, self._main_steps[thread]))
            for step in self._all_steps(thread, namespace)
        ]

    def steps_between(
        self, thread: str, base: str | None, head: str | None, *, turn: int
    ) -> list[Step]:
        """Return the steps after `base`, which lies in `turn`, up to `head`.

        Nothing older is read, except what a `DeltaChannel` is rebuilt from.
        """
        wanted: dict[str, StoredCheckpoint] = {}
        checkpoint = head
        while checkpoint and checkpoint != base and checkpoint not in wanted:
            wanted[checkpoint] = self._fetch_once(thread, checkpoint)
            checkpoint = wanted[checkpoint].parent
        if not wanted:
            return []

        chain = dict(wanted)
        oldest = next(reversed(wanted.values()))
        # A turn's input checkpoint repeats the state before it.
        needs_parent = oldest.source != "input"
        lacking = oldest.lacking(oldest.delta_channels)
        while (needs_parent or lacking) and checkpoint and checkpoint not in chain:
            oldest = chain[checkpoint] = self._fetch_once(thread, checkpoint)
            if oldest.source == "input":
                turn -= 1
            if needs_parent:
                lacking += oldest.delta_channels
            checkpoint, needs_parent, lacking = oldest.parent, False, oldest.lacking(lacking)

        first = min(wanted)
        if wanted[first].source != "input":
            first = wanted[first].parent or ""
        links = {}
        if self._recorders:
            with self._skipping_damage():
                links = self.backend.parents_near(self._prefix + thread, first, max(wanted))
        followers = [child for child, parent in links.items() if parent == head]
        records = self.records(Span(thread, "", first, min(followers, default=Span("").end)))
        if records and links.keys() - chain.keys() - set(followers):
            # Another branch may own some of the records.
            return [step for step in self.steps(thread) if step.checkpoint in wanted]
        if head and any(record.checkpoint >= head for record in records):
            # What follows the head tells whether those records led to a step.
            chain = {child: self._fetch_once(thread, child) for child in followers} | chain

        parents = {child: stored.parent for child, stored in chain.items()}
        builder = self._builder(thread, "", parents, base, turn)
        added = (builder.add(at, chain[at].with_values(decompressed)) for at in reversed(chain))
        steps = [step for step in added if step]
        steps = with_records(steps, records, builder, "", may_be_foreign=self.has_named_calls)
        return [step for step in steps if step.checkpoint in wanted]

    def newest_step(self, thread: str) -> Step | None:
        """Return the last step, without its true turn, or `None` if it starts from no messages."""
        head = self.head(thread)
        parent = self._fetch(thread, "", head).parent if head else None
        steps = self.steps_between(thread, parent, head, turn=0) if parent else []
        return steps[-1] if steps and steps[-1].before else None

    def records(self, span: Span) -> list[Record]:
        """Return the calls and the Store writes that were made from the span's checkpoints."""
        with self._skipping_damage():
            return self._read_records(span)
        # The records of each checkpoint are tried alone, since most pages may be sound.
        checkpoints = self.backend.checkpoints(self._prefix + span.thread, span.namespace)
        inside = sorted(at for at in checkpoints if span.first < at < span.end)
        records = []
        for first, end in pairwise([span.first, *inside, span.end]):
            found = [Record(first, id_at(first, 0), None)]
            with self._skipping_damage():
                found = self._read_records(span._replace(first=first, end=end))
            records += found
        return records

    def _read_records(self, span: Span) -> list[Record]:
        stored = span._replace(thread=self._prefix + span.thread)
        records = self._store_writes(span)
        if self._old_calls and not span.namespace:
            records += self._old_calls(stored, self.serde)
        for recorder in self._recorders:
            records += recorder.read(stored, self.serde, self.backend.subgraphs)
        return records

    def _store_writes(self, span: Span) -> list[Record]:
        if self._store_records is None:
            return []
        stored = span._replace(thread=self._prefix + span.thread)
        return read_store_writes(self._store_records, stored, span.thread, self.serde)

    @cached_property
    def _users_threads(self) -> dict[str, list[str]]:
        """For each thread that has a `user_id`, all of that user's threads."""
        by_user = defaultdict(list)
        for thread, head in reversed(self._own_heads().items()):
            if (user := self._user(thread, head)) is not None:
                by_user[user].append(thread)
        return {thread: threads for threads in by_user.values() for thread in threads}

    def _own_heads(self) -> dict[str, str]:
        """Return the heads of the threads that have this reader's prefix, without the prefix."""
        own = (pair for pair in self.heads().items() if pair[0].startswith(self._prefix))
        return {thread.removeprefix(self._prefix): head for thread, head in own}

    def _user(self, thread: str, head: str | None) -> str | None:
        metadata = self._last_runs_metadata(thread, head)
        user = metadata.get("user_id") if isinstance(metadata, dict) else None
        return None if user in (None, "") else str(user)

    def _last_runs_metadata(self, thread: str, checkpoint: str | None) -> Any:
        """Return the newest metadata that a run wrote. `update_state` may lack its settings."""
        stored, seen = StoredCheckpoint(), set()
        while checkpoint and checkpoint not in seen:
            seen.add(checkpoint)
            with self._skipping_damage():
                stored = self.backend.metadata(self.address(thread, "", checkpoint), self.serde)
            checkpoint = stored.parent if stored.source in ("update", "fork") else None
        return stored.metadata

    def _all_steps(self, thread: str, namespace: str) -> list[Step]:
        self._fetched.clear()
        # The records are read first, so that a running agent's are not ahead of its checkpoints.
        records = self.records(Span(thread, namespace))
        parents = self._parents(thread, namespace)
        builder = self._builder(thread, namespace, parents)
        steps = []
        try:
            for checkpoint in _parents_first(parents):
                if step := builder.add(checkpoint, self._fetch(thread, namespace, checkpoint)):
                    steps.append(step)
        finally:
            # This keeps memory flat when many threads are read one after another.
            self.serde.forget()
            for recorder in self._recorders:
                recorder.forget()
        return with_records(steps, records, builder, namespace, may_be_foreign=self.has_named_calls)

    def _builder(
        self,
        thread: str,
        namespace: str,
        parents: Mapping[str, str | None],
        base: str | None = None,
        first_turn: int = 0,
    ) -> StepBuilder:
        read_task_nodes = partial(self._task_nodes, thread, namespace)
        return StepBuilder(
            thread,
            parents,
            self.serde,
            read_task_nodes,
            base,
            first_turn,
            records_store=self.records_store,
        )

    def _parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        """Return each checkpoint's parent. If a link is lost, the checkpoint before stands in."""
        ids: set[str] = set()
        links = None
        with self._skipping_damage():
            links = self.backend.parents(self._prefix + thread, namespace)
        if links is None:
            # The table's index may still list the checkpoints, and most of them may be readable.
            ids = set(self.backend.checkpoints(self._prefix + thread, namespace))
            rows = ((child, self._fetch(thread, namespace, child)) for child in ids)
            links = {child: stored.parent for child, stored in rows if stored.checkpoint}
        ids.update(links, (parent for parent in links.values() if isinstance(parent, str)))
        # A parent that was pruned from the start is left out, since it is no damage.
        oldest = min(links, default="")
        ordered = sorted(checkpoint for checkpoint in ids if checkpoint >= oldest)
        pairs = pairwise([None, *ordered])
        return {child: links.get(child, previous) for previous, child in pairs if child}

    def _task_nodes(self, thread: str, namespace: str, checkpoint: str) -> dict[str, str]:
        with self._skipping_damage():
            return self.backend.task_nodes(self.address(thread, namespace, checkpoint))
        return {}

    def _fetch_once(self, thread: str, checkpoint: str) -> StoredCheckpoint:
        if (thread, checkpoint) not in self._fetched:
            stored = self._fetch(thread, "", checkpoint)
            # Many checkpoints are held at once here, and each may repeat a large field.
            self._fetched[thread, checkpoint] = stored.with_values(self.serde.shared_value)
        return self._fetched[thread, checkpoint]

    def _fetch(self, thread: str, namespace: str, checkpoint: str) -> StoredCheckpoint:
        with self._skipping_damage():
            return self.backend.fetch(self.address(thread, namespace, checkpoint), self.serde)
        return StoredCheckpoint()

    @contextmanager
    def _skipping_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            # Text that is not UTF-8 is Python's own error, and has no code.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            is_closed = isinstance(error, sqlite3.ProgrammingError)
            if code != sqlite3.SQLITE_CORRUPT or is_closed or not self._skips_damage:
                raise


def branch(steps: Sequence[Step], tip: str | None = None) -> list[Step]:
    """Return the steps that lead to the checkpoint `tip`, or to the newest step."""
    by_checkpoint = {step.checkpoint: step for step in steps}
    if steps and not tip:
        tip = steps[-1].checkpoint
    path = []
    while tip in by_checkpoint:
        path.append(by_checkpoint[tip])
        tip = path[-1].parent
    return path[::-1]


def tips(steps: Sequence[Step]) -> list[Step]:
    """Return the last step of each branch, newest first."""
    parents = {step.parent for step in steps}
    return [step for step in reversed(steps) if step.checkpoint not in parents]


def _turn_during(checkpoint: str, main: Sequence[_MainStep]) -> int:
    """Return the turn of a subgraph's checkpoint. Ids are in the order of time in all graphs."""
    if not main:
        return 1
    at = bisect(main, checkpoint, key=lambda step: step.checkpoint)
    if at and (main[at - 1].has_next_nodes or at == len(main)):
        return main[at - 1].turn
    # No node was due after the step before, so the start of this turn was not stored.
    return main[at].turn


def _parents_first(parents: Mapping[str, str | None]) -> Iterator[str]:
    """Yield each checkpoint after its parent. A slow clock can give a child the lower id."""
    done: set[str] = set()
    for newest in parents:
        waiting = []
        checkpoint: str | None = newest
        while checkpoint and checkpoint in parents and checkpoint not in done:
            done.add(checkpoint)
            waiting.append(checkpoint)
            checkpoint = parents[checkpoint]
        yield from reversed(waiting)
