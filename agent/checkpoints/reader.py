"""The one reader of checkpoints. It takes any saver, needs no graph, and returns `Step`s."""

import re
import sqlite3
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from ..values import ModelCall, Step
from .backends import Address, Backend, StoredCheckpoint, backend_of
from .decode import DataOnlySerializer, decompressed
from .recorded import RecordedCalls
from .steps import StepBuilder

Calls = Callable[[str, str, DataOnlySerializer], tuple[ModelCall, ...]]
"""Reads a step's calls from the table `threadglass_calls`, by thread and parent checkpoint."""

_LANGGRAPH_METADATA = re.compile(
    r"source|step|created_by|(?:ls|lc|langgraph|run|checkpoint|_)_.*|(?:thread|graph|assistant)_id"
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
    """

    def __init__(
        self,
        saver: Any,
        calls: Calls | None = None,
        *,
        recorders: Sequence[RecordedCalls] = (),
        prefix: str = "",
        skips_damage: bool = True,
        without_wal: bool = False,
    ) -> None:
        self.backend = saver if isinstance(saver, Backend) else backend_of(saver)
        self.serde = DataOnlySerializer()
        self.without_wal = without_wal
        self._calls = calls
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

    def address(self, thread: str, namespace: str, checkpoint: str) -> Address:
        return Address(self._prefix + thread, namespace, checkpoint)

    def configurable(self, thread: str) -> dict[str, Any]:
        """Return the last run's own settings, such as a `user_id`, if the metadata kept them."""
        metadata = self._fetch(thread, "", self.head(thread) or "").metadata
        if not isinstance(metadata, dict):
            return {}
        return {
            name: value
            for name, value in metadata.items()
            if isinstance(value, str | int | float) and not _LANGGRAPH_METADATA.fullmatch(str(name))
        }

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

        parents = {child: stored.parent for child, stored in chain.items()}
        builder = self._builder(thread, "", parents, base, turn)
        steps = (builder.add(at, chain[at].with_values(decompressed)) for at in reversed(chain))
        return [step for step in steps if step and step.checkpoint in wanted]

    def newest_step(self, thread: str) -> Step | None:
        """Return the last step, without its true turn, or `None` if it starts from no messages."""
        head = self.head(thread)
        parent = self._fetch(thread, "", head).parent if head else None
        steps = self.steps_between(thread, parent, head, turn=0) if parent else []
        return steps[-1] if steps and steps[-1].before else None

    def calls(
        self, thread: str, parent: str, namespace: str = "", gap_end: str | None = None
    ) -> tuple[ModelCall, ...]:
        """Return the calls made from `parent`, and from any unstored step before `gap_end`."""
        thread = self._prefix + thread
        calls = list(self._calls(thread, parent, self.serde)) if self._calls else []
        for recorder in self._recorders:
            with self._skipping_damage():
                calls += recorder.between(thread, namespace, parent, gap_end, self.serde)
        return tuple(calls)

    def _all_steps(self, thread: str, namespace: str) -> list[Step]:
        self._fetched.clear()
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
        return steps

    def _builder(
        self,
        thread: str,
        namespace: str,
        parents: Mapping[str, str | None],
        base: str | None = None,
        first_turn: int = 0,
    ) -> StepBuilder:
        read_calls = partial(self.calls, thread, namespace=namespace)
        read_task_nodes = partial(self._task_nodes, thread, namespace)
        return StepBuilder(
            thread, parents, self.serde, read_calls, read_task_nodes, base, first_turn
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
