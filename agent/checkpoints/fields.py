"""A state's fields, and the values of those that are a `DeltaChannel`.

Most checkpoints hold no value for such a field. It is rebuilt from the last snapshot and the
writes since. The field's reducer is not in the database, so one rule stands in for it: a write is
added to the value. A dict is merged, and `None` deletes a key. A message replaces or removes the
one with its id. Texts and numbers are added up, and anything else is appended to a list.

Each snapshot replaces the rebuilt value, and tests the rule. See `guessed_fields`.
"""

import re
from collections import UserDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .decode import (
    CLASS,
    OVERWRITE,
    REMOVE_ALL,
    Unreadable,
    as_list,
    as_message,
    as_text,
    decompressed,
    is_message,
    is_pair,
    overwrites,
)

# A step's value before and its value after are looked up by turns, so one would be too few.
_RECENT_VALUES = 3


@dataclass(slots=True, eq=False)
class DeltaField:
    """What all the steps of a thread share about one `DeltaChannel`."""

    is_list: bool = False
    """Whether a snapshot was a list. If so, a first write that is a dict or a text is an item."""
    breaks_rule: bool = False
    recent: tuple[tuple["Rebuilt", Any], ...] = ()
    """The values that were rebuilt last. The next step's value is usually one write away."""


@dataclass(frozen=True, slots=True, eq=False)
class Rebuilt:
    """A value that is worked out when it is looked up, so that no step holds a copy of it."""

    delta: DeltaField
    snapshot: Any
    writes: list[Any] = field(default_factory=list)
    """Later steps share this list and append to it. Only the first `count` writes apply here."""
    count: int = 0
    is_partial: bool = False
    """Whether a checkpoint since the snapshot is missing or unreadable."""

    def with_writes(self, writes: Sequence[Any]) -> "Rebuilt":
        if not writes:
            return self
        shared = self.writes
        if len(shared) > self.count:  # Another branch has gone on from here.
            shared = shared[: self.count]
        shared.extend(writes)
        return replace(self, writes=shared, count=len(shared))

    def value(self) -> Any:
        recent = self.delta.recent
        value, done = self.snapshot, 0
        for other, others_value in recent:
            if other.writes is self.writes and done < other.count <= self.count:
                value, done = others_value, other.count
        value = decompressed(value)
        if value is None and self.delta.is_list:
            value = []
        for write in self.writes[done : self.count]:
            value = _added(value, decompressed(write))
        others = (pair for pair in recent if pair[0] is not self)
        self.delta.recent = (*others, (self, value))[-_RECENT_VALUES:]
        return value

    def test_rule(self, snapshot: Any) -> None:
        """Compare this value with the one that LangGraph stored after the same writes.

        Only the words count. A reducer that sorts, or that drops repeats, loses no fact.
        """
        if self.is_partial or self.delta.breaks_rule or isinstance(snapshot, Unreadable):
            return
        value = self.value()
        if value != snapshot and not isinstance(value, Unreadable):
            self.delta.breaks_rule = _words(value) != _words(snapshot)


class Fields(UserDict[str, Any]):
    """A state's fields. One that is `Compressed` or `Rebuilt` gets its value when looked up."""

    def __getitem__(self, name: str) -> Any:
        stored = self.data[name]
        return stored.value() if isinstance(stored, Rebuilt) else decompressed(stored)


def guessed_fields(fields: Mapping[str, Any]) -> set[str]:
    """Return the names of a step's fields whose rebuilt values are known to be unreliable.

    A snapshot of the thread contradicts the rule, or some writes cannot be read. Such a value may
    have items that the reducer had dropped. If the next snapshot lacks them, any write since the
    last snapshot may be to blame.
    """
    if not isinstance(fields, Fields):
        return set()
    return {
        name
        for name, stored in fields.data.items()
        if isinstance(stored, Rebuilt)
        and (stored.is_partial or (stored.count > 0 and stored.delta.breaks_rule))
    }


def _added(value: Any, write: Any) -> Any:
    """Return the value after one write. Neither is changed."""
    if overwrites(write):
        return write.get(OVERWRITE, write.get("value"))
    if isinstance(write, Unreadable):
        return write
    if write is None or isinstance(value, Unreadable):
        return value
    if _is_plain_dict(write) and (value is None or _is_plain_dict(value)):
        merged = (value or {}) | write
        return {key: item for key, item in merged.items() if item is not None or key not in write}
    if isinstance(write, str) and isinstance(value, str | None):
        text = value or ""
        # Writes that would run two words together are kept apart by their reducer.
        joins_words = text[-1:].isalnum() and write[:1].isalnum()
        return f"{text}\n{write}" if joins_words else text + write
    if isinstance(write, int | float) and isinstance(value, int | float | None):
        return write if value is None else value + write
    return _appended(as_list(value), as_list(write))


def _appended(items: list[Any], new: list[Any]) -> list[Any]:
    """Return both lists in one. Messages that have an id follow the rules of `add_messages`."""
    if not any(map(_message_id, new)):
        return items + new
    by_id = {_message_id(item) or object(): item for item in items}
    for item in new:
        message_id = _message_id(item)
        if message_id == REMOVE_ALL:
            by_id.clear()
        elif message_id and as_message(item).role == "remove":
            by_id.pop(message_id, None)
        else:
            by_id[message_id or object()] = item
    return list(by_id.values())


def _message_id(item: Any) -> str:
    return as_message(item).id if is_message(item) else ""


def _is_plain_dict(value: Any) -> bool:
    return isinstance(value, dict) and CLASS not in value and not is_message(value)


def _words(value: Any) -> set[str]:
    # `add_messages` stores a message where a node wrote a text, a pair or a dict.
    items = [
        as_message(item).full_text if is_message(item) or is_pair(item) else item
        for item in as_list(value)
    ]
    return {word for item in items for word in re.findall(r"\w+", as_text(item))}
