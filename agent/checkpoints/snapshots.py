"""One checkpoint, reduced to the state that it holds."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from ..values import INPUT_NODE
from .backends import Row
from .decode import UNDECODABLE, Unreadable, is_message, is_pair
from .keeper import Keeper
from .lists import Messages, as_list, extended, replayed, rewritten

_SENDS = "__pregel_tasks"
_PLUMBING = ("__", "branch:", "start:", "join:")


@dataclass(frozen=True, slots=True)
class Snapshot:
    id: str = ""
    source: str | None = None
    number: int | None = None
    key: str | None = None
    """The field that holds the message list."""
    messages: Messages = ()
    stored: tuple[Any, ...] | None = ()
    """The items that the messages were made from. `None` if they were rebuilt from writes."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    seen: Mapping[str, Any] = field(default_factory=dict)
    input_version: Any = None
    """Changes with each turn, also where the turn's input checkpoint was never stored."""
    sends: tuple[str, ...] = ()
    """The nodes that `Send` queued for the next step."""
    triggered: tuple[str, ...] = ()
    writes: Sequence[tuple[str, str, Any]] = ()
    unreadable: bool = False
    uncertain: bool = False
    """Unreadable, or rebuilt from writes on top of a snapshot that is uncertain."""


def read_snapshot(checkpoint_id: str, row: Row, parent: Snapshot, keeper: Keeper) -> Snapshot:
    """An unreadable checkpoint carries its parent's state forward."""
    try:
        return _read(checkpoint_id, row, parent, keeper)
    except UNDECODABLE:
        # No later checkpoint of a `DeltaChannel` repeats these writes.
        written = _written(parent, parent.key) if parent.stored is None else []
        readable = (value for value in written if not isinstance(value, Unreadable))
        return replace(
            parent,
            id=checkpoint_id,
            source=row.source,
            number=row.number,
            messages=_kept(replayed(parent.messages, readable), parent.messages, keeper),
            input_version=None if row.source == "input" else parent.input_version,
            sends=(),
            triggered=(),
            writes=row.writes,
            unreadable=True,
            uncertain=True,
        )


def is_state_field(name: str, value: Any, nodes: Mapping[str, Any]) -> bool:
    # In the 2024 layout each node has a channel of its own, which holds its name.
    is_plumbing = name.startswith(_PLUMBING) and name != "__root__"
    return not is_plumbing and not (name in nodes and value == name)


def _read(checkpoint_id: str, row: Row, parent: Snapshot, keeper: Keeper) -> Snapshot:
    checkpoint = row.checkpoint
    values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
    seen = {sys.intern(str(node)): read for node, read in checkpoint["versions_seen"].items()}
    key = _message_key(values, versions, parent)
    messages, stored = _message_list(key, values, parent)
    sends = values.get(_SENDS) or checkpoint.get("pending_sends") or ()
    inputs = versions if row.source == "input" else seen.get(INPUT_NODE, {})
    if row.source in ("fork", "update"):
        inputs = {}
    fields: Mapping[str, Any] = {
        sys.intern(str(name)): keeper.value(value)
        for name, value in values.items()
        if name != key and is_state_field(name, value, seen)
    }
    if fields.keys() != parent.fields.keys() or any(
        value is not parent.fields[name] for name, value in fields.items()
    ):
        keeper.count(sys.getsizeof(fields))
    else:
        fields = parent.fields
    return Snapshot(
        id=checkpoint_id,
        source=row.source,
        number=row.number,
        key=key,
        messages=_kept(messages, parent.messages, keeper),
        stored=stored,
        fields=fields,
        seen=seen,
        input_version=inputs.get(INPUT_NODE, parent.input_version),
        sends=tuple(str(send.get("node") or send["value"][0]) for send in _readable(sends)),
        triggered=tuple(k.removeprefix("branch:to:") for k in values if k.startswith("branch:to:")),
        writes=row.writes,
        uncertain=parent.uncertain and stored is None,
    )


def _kept(messages: Messages, earlier: Messages, keeper: Keeper) -> Messages:
    if messages == earlier:
        return earlier
    keeper.count(sys.getsizeof(messages))
    known = earlier if messages[: len(earlier)] == earlier else ()
    return known + tuple(map(keeper.message, messages[len(known) :]))


def _message_key(values: Any, versions: Any, parent: Snapshot) -> str | None:
    if "messages" in versions or "messages" in values:
        return "messages"
    if parent.key:
        return parent.key
    # A `DeltaChannel` shows only in what was written to it.
    written = ((name, value) for _, name, value in parent.writes)
    for name, value in chain(values.items(), written):
        items = as_list(value) if isinstance(value, list) or name not in values else []
        is_channel = name in versions and is_state_field(name, value, {})
        if is_channel and items and all(is_message(item) or is_pair(item) for item in items):
            return str(name)
    return None


def _message_list(
    key: str | None, values: Any, parent: Snapshot
) -> tuple[Messages, tuple[Any, ...] | None]:
    if key is not None and key not in values:
        return replayed(parent.messages, map(_readable, _written(parent, key))), None
    items, known = tuple(as_list(_readable(values.get(key)))), parent.stored
    if known is None or items[: len(known)] != known:
        return rewritten(parent.messages, items), items
    # Built on the parent's items, so that a thread holds each of them once.
    new = items[len(known) :]
    return extended(parent.messages, new), known + new


def _written(parent: Snapshot, key: str | None) -> list[Any]:
    return [value for _, name, value in parent.writes if name == key]


def _readable(value: Any) -> Any:
    if isinstance(value, Unreadable):
        raise ValueError(f"a value in {value.encoding} cannot be decoded")
    return value
