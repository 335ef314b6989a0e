"""The state in one checkpoint: its other fields, and a message list whose ids are all distinct."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from hashlib import blake2b
from itertools import chain
from typing import Any

from ..middleware.values import Message
from ..values import INPUT_NODE
from .backends import StoredCheckpoint
from .decode import (
    OVERWRITE,
    REMOVE_ALL,
    UNDECODABLE,
    DataOnlySerializer,
    Unreadable,
    as_list,
    as_message,
    is_message,
    is_pair,
    overwrites,
)
from .fields import DeltaField, Fields, Rebuilt

Messages = tuple[Message, ...]

_SENDS = "__pregel_tasks"
_TRIGGER = "branch:to:"
# These hold a state that is no dict, and what an `@entrypoint` saves for its next run.
_STATE_CHANNELS = ("__root__", "__previous__")
_INTERNAL_CHANNELS = ("__", "branch:", "start:", "join:")


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What one checkpoint holds. The default is the empty state before a thread's start."""

    id: str = ""
    source: str | None = None
    """What made the checkpoint: `input`, `loop`, `update` or `fork`."""
    number: int | None = None
    message_field: str | None = None
    messages: Messages = ()
    stored_items: tuple[Any, ...] | None = ()
    """The items that the messages were made from, or `None` if they were rebuilt from writes."""
    fields: Fields = field(default_factory=Fields)
    deltas: dict[str, DeltaField] = field(default_factory=dict)
    """The fields that are a `DeltaChannel`. All the snapshots of a thread share this dict."""
    versions_seen: Mapping[str, Any] = field(default_factory=dict)
    """For each node, the versions of the channels that it last ran on."""
    input_version: Any = None
    """This changes with each turn, even if the turn's input checkpoint was never stored."""
    sends: tuple[str, ...] = ()
    """The nodes that `Send` queued for the next step."""
    triggered: tuple[str, ...] = ()
    """The nodes that edges queued for the next step."""
    writes: Sequence[tuple[str, str, Any]] = ()
    unreadable: bool = False
    uncertain: bool = False
    """Whether it is unreadable, or was rebuilt from writes on top of an uncertain snapshot."""


def read_snapshot(
    checkpoint_id: str, stored: StoredCheckpoint, parent: Snapshot, serde: DataOnlySerializer
) -> Snapshot:
    """Return a checkpoint's state. An unreadable checkpoint carries its parent's state forward."""
    try:
        return _read(checkpoint_id, stored, parent, serde)
    except UNDECODABLE:
        # No later checkpoint of a `DeltaChannel` repeats these writes.
        writes = _writes_to(parent.message_field, parent) if parent.stored_items is None else []
        readable = (value for value in writes if not isinstance(value, Unreadable))
        written = {name for _, name, _ in parent.writes} - {parent.message_field or "messages"}
        rebuilt = {name: _rebuilt(name, parent, serde) for name in parent.deltas if name in written}
        return replace(
            parent,
            id=checkpoint_id,
            source=stored.source,
            number=stored.number,
            messages=_shared(replayed(parent.messages, readable), parent.messages, serde),
            fields=Fields(parent.fields.data | rebuilt) if rebuilt else parent.fields,
            input_version=None if stored.source == "input" else parent.input_version,
            sends=(),
            triggered=(),
            writes=stored.writes,
            unreadable=True,
            uncertain=True,
        )


def is_state_field(name: str, value: Any, nodes: Mapping[str, Any]) -> bool:
    """Return whether a channel belongs to the graph's state, and not to LangGraph itself."""
    if name.startswith(_INTERNAL_CHANNELS) and name not in _STATE_CHANNELS:
        return False
    # In the 2024 layout each node has a channel of its own, which holds the node's name.
    return not (name in nodes and value == name)


def extended(earlier: Messages, items: Sequence[Any]) -> Messages:
    """Return `earlier` and then the items, each as a message with an id of its own."""
    if not items:
        return earlier
    taken = {message.id for message in earlier}
    return earlier + tuple(_with_new_id(as_message(item), taken) for item in items)


def rewritten(earlier: Messages, items: Sequence[Any]) -> Messages:
    """Return the list that replaces `earlier`. A message with no id takes its match's id there."""
    messages = [as_message(item) for item in items]
    if len({message.id for message in messages} - {""}) == len(messages):
        return tuple(messages)
    # The lists are matched backwards, because a trimmer keeps the later of two equal messages.
    old = [message.id.partition("~")[0] for message in reversed(earlier)]
    new = [message.id or _fingerprint(message) for message in reversed(messages)]
    inherited: dict[int, str] = {}
    for old_at, new_at, size in SequenceMatcher(None, old, new).get_matching_blocks():
        for offset in range(size):
            inherited[len(new) - 1 - (new_at + offset)] = earlier[-1 - (old_at + offset)].id
    taken = set(inherited.values())
    taken |= {message.id for message in earlier} - {message.id for message in messages}
    return tuple(
        replace(message, id=inherited[at]) if at in inherited else _with_new_id(message, taken)
        for at, message in enumerate(messages)
    )


def replayed(earlier: Messages, writes: Iterable[Any]) -> Messages:
    """Rebuild a `DeltaChannel`'s list by the rules of `add_messages`."""
    for write in writes:
        base, items = earlier, write
        if overwrites(write):
            base, items = (), write.get(OVERWRITE, write.get("value"))
        written = tuple(map(as_message, as_list(items)))
        new_ids = {message.id for message in written if message.id and message.role != "remove"}
        if len(new_ids) == len(written) and new_ids.isdisjoint([old.id for old in base]):
            earlier = base + written  # Most writes only append.
            continue
        by_id: dict[object, Message] = {message.id: message for message in base}
        for message in written:
            if message.role == "remove" and message.id == REMOVE_ALL:
                by_id.clear()
            else:
                by_id[message.id or object()] = message
        earlier = rewritten(earlier, [kept for kept in by_id.values() if kept.role != "remove"])
    return earlier


def _read(
    checkpoint_id: str, stored: StoredCheckpoint, parent: Snapshot, serde: DataOnlySerializer
) -> Snapshot:
    checkpoint = stored.checkpoint
    values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
    seen = {sys.intern(str(node)): read for node, read in checkpoint["versions_seen"].items()}
    message_field = _find_message_field(values, versions, parent)
    messages, stored_items = _read_messages(message_field, values, parent)
    fields = {
        sys.intern(str(name)): serde.shared_value(value)
        for name, value in values.items()
        if name != message_field and is_state_field(name, value, seen)
    }
    for name in stored.delta_channels:
        parent.deltas.setdefault(name, DeltaField())
    for name in parent.deltas:
        if name in fields:
            _learn_from_snapshot(name, stored, parent, serde)
        elif name in versions and name != message_field:
            fields[name] = _rebuilt(name, parent, serde)
    if stored.source == "input":
        input_versions = versions
    elif stored.source in ("fork", "update"):
        input_versions = {}
    elif stored.starts_turn:
        input_versions = {INPUT_NODE: checkpoint_id}
    else:
        input_versions = seen.get(INPUT_NODE, {})
    sends = _readable(values.get(_SENDS) or checkpoint.get("pending_sends") or ())
    return Snapshot(
        id=checkpoint_id,
        source=stored.source,
        number=stored.number,
        message_field=message_field,
        messages=_shared(messages, parent.messages, serde),
        stored_items=stored_items,
        fields=parent.fields if _are_identical(fields, parent.fields.data) else Fields(fields),
        deltas=parent.deltas,
        versions_seen=seen,
        input_version=input_versions.get(INPUT_NODE, parent.input_version),
        sends=tuple(str(send.get("node") or send["value"][0]) for send in sends),
        triggered=tuple(n.removeprefix(_TRIGGER) for n in values if n.startswith(_TRIGGER)),
        writes=stored.writes,
        uncertain=parent.uncertain and stored_items is None,
    )


def _rebuilt(name: str, parent: Snapshot, serde: DataOnlySerializer) -> Any:
    """Return what to keep of a `DeltaChannel`'s value, once the parent's writes are applied."""
    earlier = parent.fields.data.get(name)
    writes = _writes_to(name, parent)
    if earlier is not None:
        writes = [write for write in writes if write not in (None, "", [], {})]
    is_partial = not parent.id or parent.unreadable
    if earlier is not None and not writes and not is_partial:
        return earlier
    if not isinstance(earlier, Rebuilt):
        earlier = Rebuilt(parent.deltas[name], earlier)
    if is_partial:
        earlier = replace(earlier, is_partial=True)
    return earlier.with_writes([serde.shared_value(write) for write in writes])


def _learn_from_snapshot(
    name: str, stored: StoredCheckpoint, parent: Snapshot, serde: DataOnlySerializer
) -> None:
    """Note what a stored value of a `DeltaChannel` tells of the field's reducer."""
    value = stored.checkpoint["channel_values"][name]
    parent.deltas[name].is_list = isinstance(value, list)
    # After a fork, an edit or steps that were not stored, the parent has other writes or none.
    is_next_step = parent.number is not None and stored.number == parent.number + 1
    if stored.source != "loop" or not is_next_step or not _writes_to(name, parent):
        return
    # An `Overwrite` discards the other writes of its step, and needs no reducer.
    if any(map(overwrites, _writes_to(name, parent))):
        return
    expected = _rebuilt(name, parent, serde)
    if isinstance(expected, Rebuilt):
        expected.test_rule(value)


def _find_message_field(values: Any, versions: Any, parent: Snapshot) -> str | None:
    """Return `messages` if the state has it, or else the first field that holds messages."""
    if "messages" in versions or "messages" in values:
        return "messages"
    if parent.message_field:
        return parent.message_field
    # A `DeltaChannel` has no value, so it shows only in what was written to it.
    written = ((name, value) for _, name, value in parent.writes)
    for name, value in chain(values.items(), written):
        if name not in versions or not is_state_field(name, value, {}):
            continue
        if name in values and not isinstance(value, list):
            continue
        items = as_list(value)
        if items and all(is_message(item) or is_pair(item) for item in items):
            return str(name)
    return None


def _read_messages(
    message_field: str | None, values: Any, parent: Snapshot
) -> tuple[Messages, tuple[Any, ...] | None]:
    """Return the snapshot's `messages` and `stored_items`."""
    if message_field is not None and message_field not in values:
        return replayed(parent.messages, map(_readable, _writes_to(message_field, parent))), None
    items = tuple(as_list(_readable(values.get(message_field))))
    known = parent.stored_items
    if known is None or items[: len(known)] != known:
        return rewritten(parent.messages, items), items
    # The parent's items are used again, so that a thread holds each of them once.
    new = items[len(known) :]
    return extended(parent.messages, new), known + new


def _shared(messages: Messages, earlier: Messages, serde: DataOnlySerializer) -> Messages:
    """Return an equal list that is made of objects which are already in memory."""
    if messages == earlier:
        return earlier
    known = earlier if messages[: len(earlier)] == earlier else ()
    return known + tuple(map(serde.shared_message, messages[len(known) :]))


def _are_identical(fields: Mapping[str, Any], earlier: Mapping[str, Any]) -> bool:
    return fields.keys() == earlier.keys() and all(fields[n] is earlier[n] for n in fields)


def _writes_to(name: str | None, snapshot: Snapshot) -> list[Any]:
    return [value for _, written_to, value in snapshot.writes if written_to == name]


def _readable(value: Any) -> Any:
    if isinstance(value, Unreadable):
        raise ValueError(f"a value in {value.encoding} cannot be decoded")
    return value


def _with_new_id(message: Message, taken: set[str]) -> Message:
    """Return the message with an id that is not in `taken`, and add that id to `taken`."""
    wanted = message.id or _fingerprint(message)
    unique, repeats = wanted, 0
    while unique in taken:
        repeats += 1
        unique = f"{wanted}~{repeats}"
    taken.add(unique)
    return message if unique == message.id else replace(message, id=unique)


def _fingerprint(message: Message) -> str:
    content = f"{message.role}:{message.full_text}".encode(errors="replace")
    return blake2b(content, digest_size=8).hexdigest()
