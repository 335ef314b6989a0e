"""Checkpoints as steps. It takes any saver and needs no graph."""

import re
import sqlite3
import sys
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from ..values import INPUT_NODE, UPDATE_NODE, ModelCall, Step, Write
from .backends import Address, Backend, Row, backend_of
from .decode import CLASS, DataOnlySerializer
from .keeper import Keeper
from .lists import as_list
from .purposes import with_purposes
from .recorded import RecordedCalls
from .snapshots import Snapshot, is_state_field, read_snapshot

Calls = Callable[[str, str, DataOnlySerializer], tuple[ModelCall, ...]]
"""Reads a step's calls from the table `threadglass_calls`, by thread and parent checkpoint."""

_NOT_NODES = ("__input__", "__interrupt__", "__snapshot_bumps__")
_LANGGRAPHS = re.compile(
    r"source|step|created_by|(?:ls|lc|langgraph|run|checkpoint|_)_.*|(?:thread|graph|assistant)_id"
)
_ERROR = "__error__"
# Stores what `Command(update=...)` changed when a run was resumed.
_NO_TASK = "00000000-0000-0000-0000-000000000000"
# In memory, apart from their messages and values.
_STEP_BYTES = 550
_FORK_BYTES = 5_000


class _Moment(NamedTuple):
    """As much of a step as it takes to place a subgraph's steps in its thread's turns."""

    checkpoint: str
    turn: int
    is_midway: bool


class History:
    """A reader for one look at a saver, or at the `Backend` that reads one.

    `prefix` is put before thread ids in the saver, and left off in the steps. `limit` is the
    `Keeper`'s. With `skips_damage`, a damaged page of a file makes a step unreadable, not an error.
    """

    def __init__(
        self,
        saver: Any,
        calls: Calls | None = None,
        *,
        recorders: Sequence[RecordedCalls] = (),
        prefix: str = "",
        limit: int | None = None,
        skips_damage: bool = True,
        without_wal: bool = False,
    ) -> None:
        self.backend = saver if isinstance(saver, Backend) else backend_of(saver)
        self.keeper = Keeper(limit)
        self.serde = DataOnlySerializer(self.keeper)
        self.without_wal = without_wal
        """Whether it is a WAL-mode file with no -wal beside it, which may hold newer steps."""
        self._calls = calls
        self._recorders = recorders
        self._prefix = prefix
        self._skips_damage = skips_damage
        self._rows: dict[tuple[str, str], Row] = {}
        self._last_read: dict[str, list[_Moment]] = {}

    def heads(self, threads: Iterable[str] | None = None) -> dict[str, str]:
        """The newest checkpoint of these threads, or of all in the saver. Latest first."""
        heads = self.backend.heads() if threads is None else {t: self.head(t) for t in threads}
        found = ((thread, head) for thread, head in heads.items() if head)
        return dict(sorted(found, key=lambda pair: pair[1], reverse=True))

    def head(self, thread: str) -> str | None:
        return self.backend.head(self._prefix + thread)

    def length(self, thread: str) -> int:
        return len(self.backend.checkpoints(self._prefix + thread, ""))

    def subgraphs(self, thread: str) -> list[str]:
        return self.backend.subgraphs(self._prefix + thread)

    def address(self, thread: str, namespace: str, checkpoint: str) -> Address:
        return Address(self._prefix + thread, namespace, checkpoint)

    def configurable(self, thread: str) -> dict[str, Any]:
        """What its last run was configured with, such as a `user_id`, if the metadata kept that."""
        metadata = self._fetch(thread, "", self.head(thread) or "").metadata
        return {
            name: value
            for name, value in (metadata.items() if isinstance(metadata, dict) else ())
            if isinstance(value, str | int | float) and not _LANGGRAPHS.fullmatch(str(name))
        }

    def steps(self, thread: str, namespace: str = "") -> list[Step]:
        """Every step of every branch, oldest first. A subgraph's are in its thread's turns."""
        if namespace and thread not in self._last_read:
            self.steps(thread)
        self._rows.clear()
        parents = self._parents(thread, namespace)
        rows = ((c, parents[c], self._fetch(thread, namespace, c)) for c in _parents_first(parents))
        try:
            steps = list(self._build(thread, namespace, rows, Counter(parents.values()), 0))
        finally:
            self.serde.forget()
            for recorder in self._recorders:
                recorder.forget()
        if not namespace:
            moments = [_Moment(step.checkpoint, step.turn, bool(step.next_nodes)) for step in steps]
            self._last_read = {thread: moments}
            return steps
        main = self._last_read[thread]
        return [replace(step, turn=_turn_during(main, step.checkpoint)) for step in steps]

    def paced(self, steps: Iterable[Step]) -> Iterator[Step]:
        """For long work on steps, which should pause as their reading does."""
        for step in steps:
            self.keeper.pause()
            yield step

    def steps_between(
        self, thread: str, base: str | None, head: str | None, *, turn: int
    ) -> list[Step]:
        """The steps after `base`, which lies in `turn`, up to `head`.

        It reads nothing older, except what a `DeltaChannel`'s list is rebuilt from.
        """
        chain: dict[str, Row] = {}
        while head and head != base and head not in chain:
            chain[head] = row = self._kept_row(thread, head)
            head = row.parent
        older: dict[str, Row] = {}
        oldest = next(reversed(chain.values()), None)
        # A turn's input checkpoint repeats the state before it.
        needs_base = oldest is not None and (oldest.source != "input" or oldest.lacks_messages)
        while needs_base and head and head not in chain and head not in older:
            older[head] = row = self._kept_row(thread, head)
            head, needs_base = row.parent, row.lacks_messages
        rows = [(id_, row.parent, row) for id_, row in reversed((chain | older).items())]
        turn -= sum(row.source == "input" for row in older.values())
        steps = self._build(thread, "", rows, Counter(row[1] for row in rows), turn, base)
        return [step for step in steps if step.checkpoint in chain]

    def newest_step(self, thread: str) -> Step | None:
        """From the last checkpoints, so its turn is not known. `None` if it has no messages."""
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

    def _parents(self, thread: str, namespace: str) -> dict[str, str | None]:
        """Where a link is lost, the checkpoint before stands in: the thread stays whole."""
        ids: list[str] = []
        parents = None
        with self._skipping_damage():
            parents = self.backend.parents(self._prefix + thread, namespace)
        if parents is None:
            ids = self.backend.checkpoints(self._prefix + thread, namespace)
            rows = ((checkpoint, self._fetch(thread, namespace, checkpoint)) for checkpoint in ids)
            parents = {checkpoint: row.parent for checkpoint, row in rows if row.checkpoint}
        ids = sorted(
            {*ids, *parents, *(parent for parent in parents.values() if isinstance(parent, str))}
        )
        # What was pruned from the start is no gap.
        ids = ids[ids.index(min(parents)) :] if parents else ids
        return {
            child: parents.get(child, before) for before, child in pairwise([None, *ids]) if child
        }

    def _kept_row(self, thread: str, checkpoint: str) -> Row:
        if (thread, checkpoint) not in self._rows:
            self._rows[thread, checkpoint] = self._fetch(thread, "", checkpoint)
        return self._rows[thread, checkpoint]

    def _fetch(self, thread: str, namespace: str, checkpoint: str) -> Row:
        address = self.address(thread, namespace, checkpoint)
        with self._skipping_damage():
            return self.backend.fetch(address, self.serde)
        return Row()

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

    def _build(
        self,
        thread: str,
        namespace: str,
        rows: Iterable[tuple[str, str | None, Row]],
        children: Counter[str | None],
        first_turn: int,
        base: str | None = None,
    ) -> Iterator[Step]:
        # By checkpoint: its snapshot, its turn, and the latest step at or before it.
        known = {base: (Snapshot(), first_turn, base)}
        gaps: set[str] = set()
        for checkpoint, parent_id, row in rows:
            parent, turn, previous = known.get(parent_id) or (Snapshot(), first_turn, None)
            children[parent_id] -= 1
            if children[parent_id] <= 0:
                known.pop(parent_id, None)
            elif parent.id:
                # It waits for another branch, without the raw items that its messages came from.
                slim = replace(parent, stored=parent.stored and parent.messages)
                known[parent_id] = (slim, turn, previous)
                self.keeper.count(_FORK_BYTES)
            snapshot = read_snapshot(checkpoint, row, parent, self.keeper)
            turn = _turn(turn, parent, snapshot)
            if _skips_steps(parent, snapshot, is_first=not parent.id and not base):
                gaps.add(checkpoint)
            is_step = snapshot.source != "input" or snapshot.unreadable
            if children[checkpoint]:
                known[checkpoint] = (snapshot, turn, checkpoint if is_step else previous)
            if not is_step:
                continue
            nodes, returned = self._work(thread, namespace, parent, snapshot)
            # What lies before a pruned thread's first step is gone, and so is not this step's.
            is_gap = checkpoint in gaps and bool(parent.id or not row.parent)
            calls = self.calls(thread, parent.id, namespace, checkpoint if is_gap else None)
            step = Step(
                thread=thread,
                checkpoint=checkpoint,
                parent=previous,
                turn=max(turn, 1),
                nodes=nodes,
                before=parent.messages,
                after=snapshot.messages,
                fields_before=parent.fields,
                fields_after=snapshot.fields,
                returned=returned,
                calls=calls or None,
                next_nodes=tuple(dict.fromkeys(snapshot.triggered + snapshot.sends)),
                interrupts=tuple(map(self.keeper.value, _interrupts(snapshot))),
                errors=tuple(value for _, name, value in snapshot.writes if name == _ERROR),
                unreadable=snapshot.unreadable,
                follows_unreadable=parent.unreadable and not snapshot.unreadable,
                follows_gap=checkpoint in gaps or (parent.source == "input" and parent_id in gaps),
                uncertain=snapshot.uncertain,
            )
            self.keeper.count(_size(step))
            self.keeper.check()
            yield with_purposes(step)

    def _work(
        self, thread: str, namespace: str, parent: Snapshot, snapshot: Snapshot
    ) -> tuple[tuple[str, ...], tuple[Write, ...]]:
        """Which nodes led from `parent` to `snapshot`, and what they returned."""
        nodes = _nodes(parent, snapshot)
        by_task: Mapping[str, str] = {}
        if len(nodes) != 1 and snapshot.source != "fork":
            with self._skipping_damage():
                address = self.address(thread, namespace, parent.id)
                by_task = self.backend.task_nodes(address)
            if parent.unreadable or snapshot.unreadable:
                nodes = tuple(dict.fromkeys((*by_task.values(), *parent.sends)))
        only = nodes[0] if len(nodes) == 1 else None
        # After a fork or an edit, the parent also holds the writes of another branch's tasks.
        is_own = snapshot.source not in ("fork", "update") or not (parent.triggered or parent.sends)
        returned = tuple(
            Write(UPDATE_NODE if task == _NO_TASK else by_task.get(task, only), name, value)
            for task, name, value in parent.writes
            if is_own and is_state_field(name, value, snapshot.seen)
        )
        return nodes, returned


def branch(steps: Sequence[Step], tip: str | None = None) -> list[Step]:
    """The steps that lead to `tip`, or to the newest one."""
    by_id = {step.checkpoint: step for step in steps}
    path = []
    tip = tip or (steps[-1].checkpoint if steps else None)
    while tip in by_id:
        path.append(by_id[tip])
        tip = path[-1].parent
    return path[::-1]


def tips(steps: Sequence[Step]) -> list[Step]:
    """The last step of each branch, newest first."""
    parents = {step.parent for step in steps}
    return [step for step in reversed(steps) if step.checkpoint not in parents]


def _nodes(parent: Snapshot, snapshot: Snapshot) -> tuple[str, ...]:
    if snapshot.source == "update":
        return (UPDATE_NODE,)
    if not parent.id or parent.unreadable or snapshot.unreadable or snapshot.source == "fork":
        return ()
    if parent.source == "input" and INPUT_NODE in snapshot.seen:
        return (INPUT_NODE,)
    # A node that `Send` started leaves its versions as they were.
    pulled = (
        node
        for node, versions in snapshot.seen.items()
        if versions != parent.seen.get(node) and node not in _NOT_NODES
    )
    return tuple(dict.fromkeys((*pulled, *parent.sends)))


def _skips_steps(parent: Snapshot, snapshot: Snapshot, *, is_first: bool) -> bool:
    """Whether steps are missing between the two, as after pruning or with `durability="exit"`."""
    before = -2 if is_first else parent.number
    if snapshot.source not in ("input", "loop") or snapshot.number is None or before is None:
        return False
    return snapshot.number > before + 1


def _size(step: Step) -> int:
    names = (*step.nodes, *step.next_nodes)
    sent = sum(len(call.sent) + 30 for call in step.calls or ())
    return _STEP_BYTES + sum(map(sys.getsizeof, names)) + 64 * len(step.returned) + 8 * sent


def _turn(turn: int, parent: Snapshot, snapshot: Snapshot) -> int:
    if snapshot.source == "input" or parent.input_version not in (None, snapshot.input_version):
        return turn + 1
    # A pruned thread starts in the middle of a turn.
    return turn if snapshot.input_version is None else max(turn, 1)


def _turn_during(steps: Sequence[_Moment], checkpoint: str) -> int:
    """Checkpoint ids are in the order of time, also across namespaces."""
    at = bisect(steps, checkpoint, key=lambda step: step.checkpoint)
    if at and (steps[at - 1].is_midway or at == len(steps)):
        return steps[at - 1].turn
    # Nothing was due, so the turn's start was not stored.
    return steps[at].turn if steps else 1


def _interrupts(snapshot: Snapshot) -> Iterator[Any]:
    for _, name, written in snapshot.writes:
        for item in as_list(written) if name == "__interrupt__" else ():
            # LangGraph.js stores a plain object.
            is_wrapped = isinstance(item, dict) and (
                CLASS in item or item.keys() == {"id", "value"}
            )
            yield item.get("value") if is_wrapped else item


def _parents_first(parents: Mapping[str, str | None]) -> Iterator[str]:
    """In id order, except that a machine with a slow clock can give a child the lower id."""
    done: set[str] = set()
    for newest in parents:
        waiting = []
        checkpoint: str | None = newest
        while checkpoint and checkpoint in parents and checkpoint not in done:
            done.add(checkpoint)
            waiting.append(checkpoint)
            checkpoint = parents[checkpoint]
        yield from reversed(waiting)
