"""Building a `Step` from each checkpoint and its parent."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from ..middleware.text import fold, words_of
from ..middleware.values import Message, Purpose
from ..values import INPUT_NODE, RECORDS_STORE, UPDATE_NODE, ModelCall, Step, Write
from .backends import StoredCheckpoint
from .decode import CLASS, Compressed, DataOnlySerializer, as_list, decompressed
from .diff import changes
from .output import output_of
from .snapshots import Snapshot, is_state_field, read_snapshot

REQUEST_FIELDS = ("llm_input_messages", "summarized_messages")
"""The fields in which a `create_react_agent` hook and langmem leave the model's input."""

# These are LangGraph's names. Importing them would take a second.
_NOT_NODES = ("__input__", "__interrupt__", "__snapshot_bumps__")
_ERROR = "__error__"
_NO_TASK = "00000000-0000-0000-0000-000000000000"
"""This task writes what `Command(update=...)` changed when a run was resumed."""


class _Parent(NamedTuple):
    """What a checkpoint's children need to know of it."""

    snapshot: Snapshot
    turn: int
    latest_step: str | None
    """The latest checkpoint up to this one that is a step. A turn's input checkpoint is none."""
    is_input_after_gap: bool = False


class _LargeWrite(Write):
    """A write whose `Compressed` value is decoded when it is read."""

    @property
    def value(self) -> Any:
        return decompressed(self._stored)

    @value.setter
    def value(self, stored: Any) -> None:
        self._stored = stored


class StepBuilder:
    """Turns checkpoints into steps. Each checkpoint must be added after its parent.

    `parents` maps all the checkpoints that will be added to their parents. The first ones may
    follow `base`, which is not added, and which lies in `first_turn`. `records_store` says that
    the database keeps a record of Store writes.
    """

    def __init__(
        self,
        thread: str,
        parents: Mapping[str, str | None],
        serde: DataOnlySerializer,
        read_task_nodes: Callable[[str], Mapping[str, str]],
        base: str | None = None,
        first_turn: int = 0,
        *,
        records_store: bool = False,
    ) -> None:
        self._thread = thread
        self._parents = parents
        self._serde = serde
        self._read_task_nodes = read_task_nodes
        self._base = base
        self._records_store = records_store
        self._no_parent = _Parent(Snapshot(), first_turn, None)
        # A snapshot is held only until its last child has been added.
        self._waiting = {base: _Parent(Snapshot(), first_turn, base)}
        self._children_to_come = Counter(parents.values())
        self._node_names: dict[tuple[str, ...], tuple[str, ...]] = {}
        self.origins: dict[str, str] = {}
        """For each step that nodes made, the checkpoint that they started from, if any."""
        self.latest_steps: dict[str, str | None] = {}
        """For each checkpoint, the latest step up to it."""

    def add(self, checkpoint: str, stored: StoredCheckpoint) -> Step | None:
        """Return the checkpoint's step, or `None` if the checkpoint only starts a turn."""
        parent = self._take_parent(checkpoint)
        before = parent.snapshot
        after = read_snapshot(checkpoint, stored, before, self._serde)
        turn = _turn_of(after, before, parent.turn)
        has_gap = _skips_steps(before, after, is_first=not before.id and not self._base)
        is_input = after.source == "input"
        is_step = not is_input or after.unreadable
        latest_step = checkpoint if is_step else parent.latest_step
        self.latest_steps[checkpoint] = latest_step
        if self._children_to_come[checkpoint]:
            self._waiting[checkpoint] = _Parent(after, turn, latest_step, is_input and has_gap)
        if not is_step:
            return None

        # The calls before a pruned thread's first step belong to steps that are gone.
        is_pruned_start = not before.id and stored.parent
        if after.source not in ("input", "update", "fork") and not is_pruned_start:
            self.origins[checkpoint] = before.id
        nodes, returned = self._nodes_and_writes(before, after)
        is_our_run = isinstance(stored.metadata, dict) and RECORDS_STORE in stored.metadata
        return Step(
            thread=self._thread,
            checkpoint=checkpoint,
            parent=parent.latest_step,
            turn=max(turn, 1),
            nodes=self._shared(nodes),
            before=before.messages,
            after=after.messages,
            fields_before=before.fields,
            fields_after=after.fields,
            returned=returned,
            output=None if after.triggered or after.sends else output_of(stored),
            records_store=self._records_store and is_our_run,
            next_nodes=self._shared(tuple(dict.fromkeys(after.triggered + after.sends))),
            interrupts=tuple(_interrupts(after)),
            errors=tuple(value for _, name, value in after.writes if name == _ERROR),
            unreadable=after.unreadable,
            follows_unreadable=before.unreadable and not after.unreadable,
            follows_gap=has_gap or parent.is_input_after_gap,
            follows_pruning=bool(is_pruned_start or (before.messages and not parent.latest_step)),
            uncertain=after.uncertain,
        )

    def _shared(self, nodes: tuple[str, ...]) -> tuple[str, ...]:
        """Return an equal tuple that is in memory already. Most steps have one of a few."""
        return self._node_names.setdefault(nodes, nodes)

    def _take_parent(self, checkpoint: str) -> _Parent:
        parent_id = self._parents[checkpoint]
        parent = self._waiting.get(parent_id, self._no_parent)
        self._children_to_come[parent_id] -= 1
        if not self._children_to_come[parent_id]:
            self._waiting.pop(parent_id, None)
        return parent

    def _nodes_and_writes(
        self, before: Snapshot, after: Snapshot
    ) -> tuple[tuple[str, ...], tuple[Write, ...]]:
        """Return the nodes that led from one snapshot to the next, and what they returned."""
        nodes = _nodes_between(before, after)
        task_nodes: Mapping[str, str] = {}
        if len(nodes) != 1 and after.source != "fork":
            task_nodes = self._read_task_nodes(before.id)
            if before.unreadable or after.unreadable:
                nodes = tuple(dict.fromkeys((*task_nodes.values(), *before.sends)))
        if after.source in ("fork", "update") and (before.triggered or before.sends):
            return nodes, ()  # The parent's writes are those of another branch's tasks.
        only_node = nodes[0] if len(nodes) == 1 else None
        writes = []
        for task, name, value in before.writes:
            if is_state_field(name, value, after.versions_seen):
                node = UPDATE_NODE if task == _NO_TASK else task_nodes.get(task, only_node)
                stored = self._serde.shared_value(value)
                kind = _LargeWrite if isinstance(stored, Compressed) else Write
                writes.append(kind(node, sys.intern(name), stored))
        return nodes, tuple(writes)


def _nodes_between(before: Snapshot, after: Snapshot) -> tuple[str, ...]:
    """A checkpoint does not name its nodes, but each node that ran has seen newer versions."""
    if after.source == "update":
        return (UPDATE_NODE,)
    if not before.id or before.unreadable or after.unreadable or after.source == "fork":
        return ()
    if before.source == "input" and INPUT_NODE in after.versions_seen:
        return (INPUT_NODE,)
    triggered = (
        node
        for node, versions in after.versions_seen.items()
        if versions != before.versions_seen.get(node) and node not in _NOT_NODES
    )
    # A node that `Send` started leaves its versions as they were.
    return tuple(dict.fromkeys((*triggered, *before.sends)))


def _skips_steps(before: Snapshot, after: Snapshot, *, is_first: bool) -> bool:
    """Return whether steps are missing in between, as after pruning or with `durability="exit"`."""
    previous_number = -2 if is_first else before.number
    if after.source not in ("input", "loop") or after.number is None or previous_number is None:
        return False
    return after.number > previous_number + 1


def _turn_of(snapshot: Snapshot, parent: Snapshot, parents_turn: int) -> int:
    if snapshot.source == "input" or parent.input_version not in (None, snapshot.input_version):
        return parents_turn + 1
    if snapshot.input_version is None:
        return parents_turn
    return max(parents_turn, 1)  # A pruned thread starts in the middle of a turn.


def _interrupts(snapshot: Snapshot) -> Iterator[Any]:
    for _, name, written in snapshot.writes:
        if name != "__interrupt__":
            continue
        for item in as_list(written):
            # Python stores an `Interrupt`, and LangGraph.js a plain object with the same keys.
            if isinstance(item, dict) and (CLASS in item or item.keys() == {"id", "value"}):
                yield item.get("value")
            else:
                yield item


def with_purposes(step: Step) -> Step:
    """Return the step with the purpose `reply` left only on the calls that answered the user.

    The recorder cannot know which those are: a router, a subagent and a hand-written summarizer
    call a model just as the answering node does. What became of each reply tells them apart.
    """
    candidates = [call for call in step.calls or () if call.purpose == "reply"]
    if not step.calls or not candidates or step.unreadable:
        return step
    replies = replies_in(step)
    if step.output:
        replies.append(step.output)
    answers = [_draft_of(_call_behind(reply, candidates, step), candidates) for reply in replies]
    if replies:
        answers += [call for call in candidates if not call.reply]  # These are the failed tries.
    others = {id(call) for call in candidates} - {id(call) for call in answers}
    if not others:
        return step
    purpose: Purpose = "summary" if not replies and _shortens_history(step) else "other"
    calls = (replace(call, purpose=purpose) if id(call) in others else call for call in step.calls)
    return replace(step, calls=tuple(calls))


def replies_in(step: Step) -> list[Message]:
    """Return the assistant's messages that a step added."""
    if step.after is step.before:
        return []
    added = (change.message for change in changes(step.before, step.after) if not change.before)
    return [message for message in added if message.role == "assistant" and not message.summary]


def _call_behind(message: Message, calls: list[ModelCall], step: Step) -> ModelCall | None:
    """Return the call that a stored reply came from, or `None` if the node wrote the reply itself.

    A node may add to the model's reply, or store one field of it, so the words are compared.
    """
    answered = [(call, call.reply) for call in reversed(calls) if call.reply]
    if not answered:
        return None
    for call, reply in answered:
        if reply.id == message.id:
            return call
    words = _words(message)
    call, reply = max(answered, key=lambda pair: (len(words & _words(pair[1])), len(pair[0].sent)))
    shared = words & _words(reply)
    is_mostly_the_reply = 2 * len(shared) >= len(words)
    quotes_the_reply = len(shared) > 2 and shared == _words(reply)
    # In `create_agent`, the node `model` stores the model's answer, however a hook rewrote it.
    if is_mostly_the_reply or quotes_the_reply or step.nodes == ("model",):
        return call
    return None


def _draft_of(call: ModelCall | None, calls: list[ModelCall]) -> ModelCall | None:
    """Return the earlier call whose reply this one only reworded, or else the call itself."""
    if call is None or call.reply is None or len(calls) == 1:
        return call
    words = _words(call.reply)
    for earlier in takewhile(lambda other: other is not call, calls):
        draft = earlier.reply
        if draft and draft.text and len(earlier.sent) >= len(call.sent):
            is_sent_on = any(draft.text in message.text for message in call.sent)
            if is_sent_on and 2 * len(words & _words(draft)) >= len(words):
                return earlier
    return call


def _words(message: Message) -> set[str]:
    return set(words_of(fold(message.full_text[:5_000])))


def _shortens_history(step: Step) -> bool:
    removes = any(change.kind == "removed" for change in changes(step.before, step.after))
    return removes or any(write.field in REQUEST_FIELDS for write in step.returned)
