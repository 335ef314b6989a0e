"""Stored values as plain data. Nothing that a value names is imported or called."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any
from weakref import WeakValueDictionary

import ormsgpack

from ..middleware.messages import ROLES, to_message
from ..middleware.values import Message

CLASS = "<class>"
"""A stored object is read as a dict of its attributes, with its class's name under this key."""
UNDECODABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""The errors that stored data of an unexpected shape can raise."""

# These are LangGraph's names and codes. Importing them would take a second.
REMOVE_ALL = "__remove_all__"
OVERWRITE = "__overwrite__"
_DELTA_SNAPSHOT = 7
_LAST_CONSTRUCTOR = 5

_LONGEST_KEY = 600
_LARGE_BYTES = 1_000
_PACKING = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_DATACLASS
# LangChain.js stores a message's class and no `type`.
_MESSAGE_CLASSES = {
    f"{name}Message{chunk}": name.lower()
    for name in ("Human", "AI", "System", "Tool", "Function", "Chat", "Remove")
    for chunk in ("", "Chunk")
}


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Stands for a value that could not be decoded, such as a pickle."""

    encoding: str


@dataclass(frozen=True, slots=True, eq=False)
class Compressed:
    """A large list or dict, which decoded would take hundreds of times the memory."""

    content: bytes
    objects: dict[bytes, Any]
    """The parts that MessagePack cannot hold, such as messages. `content` has their keys."""


# A plain list or dict cannot be referred to weakly.
class _List(list[Any]): ...


class _Dict(dict[Any, Any]): ...


_in_use: WeakValueDictionary[Compressed, Any] = WeakValueDictionary()


def decompressed(stored: Any) -> Any:
    """Return the value. It stays decoded, as one object, for as long as a caller holds it."""
    if not isinstance(stored, Compressed):
        return stored
    if value := _in_use.get(stored):
        return value
    value = ormsgpack.unpackb(
        zlib.decompress(stored.content),
        ext_hook=lambda _, key: stored.objects[key],
        option=ormsgpack.OPT_NON_STR_KEYS,
    )
    return _in_use.setdefault(stored, _List(value) if isinstance(value, list) else _Dict(value))


class DataOnlySerializer:
    """A LangGraph serializer that reads a message as a `Message` and any other object as a dict.

    Each checkpoint repeats the whole state. So that a long thread fits in memory, equal messages
    and values share one object until `forget` is called.
    """

    def __init__(self) -> None:
        self._decoded: dict[bytes, Message] = {}
        self._messages: dict[Message, Message] = {}
        self._texts: dict[str, str] = {}
        self._values: dict[bytes, Any] = {}
        self._ran_out_of_memory = False

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        encoding, content = data
        with suppress(*UNDECODABLE):
            match encoding:
                case "msgpack":
                    return self._unpack(content)
                case "json" | None:
                    return json.loads(content, object_hook=self._from_json)
                case "null":
                    return None
                case "bytes" | "bytearray":
                    return content
        if self._ran_out_of_memory:
            raise MemoryError
        return Unreadable(encoding)

    def shared_message(self, message: Message) -> Message:
        """Return the equal message that was read earlier, or else this one."""
        earlier = self._messages.get(message)
        # Equal messages can differ in their thinking, which a request may have dropped.
        if earlier and earlier.thinking == message.thinking:
            return earlier
        # The same text is often stored first without an id, and then with one.
        text = self._texts.setdefault(message.text, message.text)
        if text is not message.text:
            message = replace(message, text=text)
        self._messages[message] = message
        return message

    def shared_value(self, value: Any) -> Any:
        """Return what to keep of a field's value. `decompressed` gives the value back."""
        if value is None or isinstance(value, Message) or is_message_list(value):
            return value
        objects = {}

        def set_aside(part: Any) -> ormsgpack.Ext:
            key = hash(part).to_bytes(8, signed=True)
            objects[key] = part
            return ormsgpack.Ext(0, key)

        try:
            content = ormsgpack.packb(value, default=set_aside, option=_PACKING)
        except TypeError:
            # JSON can hold what MessagePack cannot, such as half of a surrogate pair.
            return value
        digest = blake2b(content, digest_size=16).digest()
        is_large = isinstance(value, list | dict) and len(content) > _LARGE_BYTES
        if is_large and digest not in self._values:
            value = Compressed(zlib.compress(content, 1), objects)
        return self._values.setdefault(digest, value)

    def forget(self) -> None:
        self._decoded.clear()
        self._messages.clear()
        self._texts.clear()
        self._values.clear()

    def _unpack(self, content: bytes) -> Any:
        return ormsgpack.unpackb(
            content, ext_hook=self._from_extension, option=ormsgpack.OPT_NON_STR_KEYS
        )

    def _from_extension(self, code: int, content: bytes) -> Any:
        try:
            if code == _DELTA_SNAPSHOT:
                return self._unpack(content)
            if code > _LAST_CONSTRUCTOR:
                return {CLASS: f"extension {code}", "bytes": len(content)}
            key = content if len(content) <= _LONGEST_KEY else blake2b(content).digest()
            if message := self._decoded.get(key):
                return message
            module, name, payload, *_ = self._unpack(content)
            value = self._from_object(f"{module}.{name}", payload)
            if isinstance(value, Message):
                self._decoded[key] = value
        except MemoryError:
            # ormsgpack reports any error in this hook as bad data.
            self._ran_out_of_memory = True
            raise
        return value

    def _from_json(self, value: dict[str, Any]) -> Any:
        if "lc" not in value:
            return value
        if value.get("type") == "undefined":
            return None
        if value.get("type") != "constructor":
            return value
        path, payload = value["id"], value.get("kwargs") or value.get("args")
        if isinstance(payload, dict) and path[-1] in _MESSAGE_CLASSES:
            payload = {"content": "", **payload, "type": _MESSAGE_CLASSES[path[-1]]}
        return self._from_object(".".join(path), payload)

    def _from_object(self, class_name: str, payload: Any) -> Any:
        if not isinstance(payload, dict):
            return {CLASS: class_name, "value": payload}
        if is_message(payload):
            return self.shared_message(as_message(payload))
        return {CLASS: class_name, **payload}


def as_message(item: Any) -> Message:
    """Read an item of a message list. An item that is no message becomes a message's content."""
    if isinstance(item, Message):
        return item
    if is_message(item) or is_pair(item):
        with suppress(TypeError, AttributeError):
            return to_message(item)
    return to_message({"content": item})


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return isinstance(item, Message)
    role = item.get("role") or item.get("type")
    has_role = item.get("type") == "chat" or (isinstance(role, str) and role in ROLES)
    return has_role and ("content" in item or "tool_calls" in item)


def is_message_list(value: Any) -> bool:
    """Return whether the value is a list of one or more `Message`s, and of nothing else."""
    return isinstance(value, list) and set(map(type, value)) == {Message}


def is_pair(item: Any) -> bool:
    """Return whether the item is a message written as `(role, text)`."""
    is_two = isinstance(item, list) and len(item) == 2
    return is_two and isinstance(item[0], str) and item[0] in ROLES


def overwrites(value: Any) -> bool:
    """Return whether a write is an `Overwrite`, in any of its three stored forms."""
    return isinstance(value, dict) and (
        OVERWRITE in value
        or value.get("type") == OVERWRITE
        or str(value.get(CLASS)).endswith(".Overwrite")
    )


def as_list(value: Any) -> list[Any]:
    """Return a write's items. A node may write a list, a single item or `None`."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_text(value: Any, unreadable: str = "unreadable") -> str:
    """Return a string as it is, and any other value as JSON.

    `unreadable` is the word that stands for a part that could not be decoded.
    """

    def to_plain(part: Any) -> Any:
        if isinstance(part, Message):
            return {"role": part.role, "content": part.full_text}
        if isinstance(part, Unreadable):
            return f"<{unreadable}: {part.encoding}>"
        return repr(part)

    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=to_plain)
    except TypeError:  # A dict has a key that JSON does not allow.
        return repr(value)
