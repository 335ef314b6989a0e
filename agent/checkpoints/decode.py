"""Stored values as plain data. Nothing that a value names is imported or called."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import ormsgpack

from ..middleware.messages import ROLES, to_message
from ..middleware.values import Message
from .keeper import Keeper

CLASS = "<class>"
UNDECODABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What stored data of an unexpected shape can raise."""
_DELTA_SNAPSHOT = 7
_LAST_CONSTRUCTOR = 5
_LONGEST_KEY = 600
# LangChain.js stores a message's class and no `type`.
_MESSAGE_CLASSES = {
    f"{name}Message{chunk}": name.lower()
    for name in ("Human", "AI", "System", "Tool", "Function", "Chat", "Remove")
    for chunk in ("", "Chunk")
}


@dataclass(frozen=True, slots=True)
class Unreadable:
    encoding: str


class DataOnlySerializer:
    """A LangGraph serializer that reads a message as a `Message` and any other object as a dict.

    Each checkpoint repeats the whole list, so equal bytes are decoded once and share one value.
    """

    def __init__(self, keeper: Keeper | None = None) -> None:
        self.keeper = keeper or Keeper()
        self._messages: dict[bytes, Message] = {}

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        encoding, content = data
        self.keeper.admit(encoding, content)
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
        return Unreadable(encoding)

    def forget(self) -> None:
        self._messages.clear()
        self.keeper.clear()

    def _unpack(self, content: bytes) -> Any:
        return ormsgpack.unpackb(
            content, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS
        )

    def _extension(self, code: int, content: bytes) -> Any:
        if code == _DELTA_SNAPSHOT:
            return self._unpack(content)
        if code > _LAST_CONSTRUCTOR:
            return {CLASS: f"extension {code}", "bytes": len(content)}
        key = content if len(content) <= _LONGEST_KEY else blake2b(content).digest()
        if message := self._messages.get(key):
            return message
        module, name, payload, *_ = self._unpack(content)
        value = self._as_data(f"{module}.{name}", payload)
        if isinstance(value, Message):
            self._messages[key] = value
            self.keeper.count(sys.getsizeof(key))
        return value

    def _from_json(self, value: dict[str, Any]) -> Any:
        if "lc" not in value:
            return value
        if value.get("type") != "constructor":
            return None if value.get("type") == "undefined" else value
        path, payload = value["id"], value.get("kwargs") or value.get("args")
        if isinstance(payload, dict) and (kind := _MESSAGE_CLASSES.get(path[-1])):
            payload = {"content": "", **payload, "type": kind}
        return self._as_data(".".join(path), payload)

    def _as_data(self, name: str, payload: Any) -> Any:
        if not isinstance(payload, dict):
            return {CLASS: name, "value": payload}
        if is_message(payload):
            return self.keeper.message(as_message(payload))
        return {CLASS: name, **payload}


def as_message(item: Any) -> Message:
    if isinstance(item, Message):
        return item
    if is_pair(item):
        return to_message({"role": item[0], "content": item[1]})
    if is_message(item):
        with suppress(TypeError, AttributeError):
            return to_message(item)
    return to_message({"content": item})


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return isinstance(item, Message)
    role = item.get("role") or item.get("type")
    has_role = item.get("type") == "chat" or (isinstance(role, str) and role in ROLES)
    return has_role and ("content" in item or "tool_calls" in item)


def is_pair(item: Any) -> bool:
    """Whether it is a message written as `(role, text)`."""
    is_two = isinstance(item, list) and len(item) == 2
    return is_two and isinstance(item[0], str) and item[0] in ROLES
