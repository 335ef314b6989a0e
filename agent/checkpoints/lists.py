"""A checkpoint's message list, in which every message has an id of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from hashlib import blake2b
from itertools import count
from typing import Any

from ..middleware.values import Message
from .decode import CLASS, as_message

REMOVE_ALL = "__remove_all__"
_OVERWRITE = "__overwrite__"

Messages = tuple[Message, ...]


def extended(earlier: Messages, items: Sequence[Any]) -> Messages:
    taken = {message.id for message in earlier} if items else set()
    return earlier + tuple(_named(as_message(item), taken) for item in items)


def rewritten(earlier: Messages, items: Sequence[Any]) -> Messages:
    """A list that replaces `earlier`. A message with no id takes that of its match there."""
    messages = list(map(as_message, items))
    if len({message.id for message in messages} - {""}) == len(messages):
        return tuple(messages)
    # Backwards, because of two equal messages a trimmer keeps the later one.
    old = [message.id.partition("~")[0] for message in reversed(earlier)]
    new = [message.id or _fingerprint(message) for message in reversed(messages)]
    inherited = {
        len(new) - 1 - (new_at + offset): earlier[-1 - (old_at + offset)].id
        for old_at, new_at, size in SequenceMatcher(None, old, new).get_matching_blocks()
        for offset in range(size)
    }
    taken = set(inherited.values())
    taken |= {message.id for message in earlier} - {message.id for message in messages}
    return tuple(
        replace(message, id=inherited[at]) if at in inherited else _named(message, taken)
        for at, message in enumerate(messages)
    )


def replayed(earlier: Messages, writes: Iterable[Any]) -> Messages:
    """Rebuild a `DeltaChannel`'s list by the rules of `add_messages`."""
    for value in writes:
        is_overwrite = overwrites(value)
        items = value.get(_OVERWRITE, value.get("value")) if is_overwrite else value
        by_id: dict[object, Message] = {} if is_overwrite else {m.id: m for m in earlier}
        for message in map(as_message, as_list(items)):
            if message.role == "remove" and message.id == REMOVE_ALL:
                by_id.clear()
            else:
                by_id[message.id or object()] = message
        earlier = rewritten(earlier, [m for m in by_id.values() if m.role != "remove"])
    return earlier


def overwrites(value: Any) -> bool:
    """Whether a write is an `Overwrite`, in any of its three forms."""
    return isinstance(value, dict) and (
        _OVERWRITE in value
        or value.get("type") == _OVERWRITE
        or str(value.get(CLASS)).endswith(".Overwrite")
    )


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _named(message: Message, taken: set[str]) -> Message:
    name = unique = message.id or _fingerprint(message)
    repeats = count(1)
    while unique in taken:
        unique = f"{name}~{next(repeats)}"
    taken.add(unique)
    return message if unique == message.id else replace(message, id=unique)


def _fingerprint(message: Message) -> str:
    content = f"{message.role}:{message.full_text}".encode(errors="replace")
    return blake2b(content, digest_size=8).hexdigest()
