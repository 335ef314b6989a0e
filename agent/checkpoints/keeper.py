"""What the reading of one thread keeps in memory: each value once, and within a limit."""

import sys
from collections.abc import Callable
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import ormsgpack

from ..middleware.values import Message
from ..problems import Problem
from ..settings import MB
from .weight import MOST_PER_BYTE, json_weight, msgpack_weight

_PACKING = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_DATACLASS
_UNPACKED_BYTES = 100_000
"""A thread's first values stay as they are, up to this size, so a small thread packs nothing."""
_NOT_WORTH_PACKING = 40
_ENTRY = 200
"""A small object, and its place in a dict."""


class TooLarge(Problem):
    pass


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        "Reading this would take more than {limit} MB of memory, which is the limit here. Run"
        " Threadglass on your own computer and open the file by its path.",
        limit=limit // MB,
    )


class Keeper:
    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        """In bytes."""
        self.pause: Callable[[], object] = lambda: None
        """Called often, so that other work can go first."""
        self.clear()

    def clear(self) -> None:
        self._used = 0
        self._unpacked = 0
        self._messages: dict[Message, Message] = {}
        self._texts: dict[str, str] = {}
        self._values: dict[bytes, Any] = {}

    def count(self, size: int) -> None:
        self._used += size

    def check(self) -> None:
        """Apart from `count`, since a decoder takes any error in its hook for bad data."""
        self.pause()
        if self.limit and self._used > self.limit:
            raise too_large(self.limit)

    def admit(self, encoding: str, content: Any) -> None:
        """Refuse a stored value that would swell past the limit when decoded."""
        self.check()
        if not self.limit or not isinstance(content, bytes | str):
            return
        if len(content) * MOST_PER_BYTE > self.limit:
            data = content.encode() if isinstance(content, str) else content
            is_json = encoding != "msgpack"
            weight = json_weight(data) if is_json else msgpack_weight(data, self.limit, self.pause)
            if weight >= self.limit:
                raise too_large(self.limit)

    def message(self, message: Message) -> Message:
        # Equal messages can differ in their thinking, which a request may have dropped.
        if (kept := self._messages.get(message)) and kept.thinking == message.thinking:
            return kept
        parts = [message.id, message.name, message.tool_call_id, *message.tool_calls]
        parts += [part for c in message.tool_calls for part in (c.id, c.name, c.arguments)]
        self.count(_ENTRY + sum(sys.getsizeof(part) for part in parts if part))
        # The same text is often stored first without an id, and then with one.
        if (text := self._texts.get(message.text)) is None:
            self._texts[message.text] = message.text
            self.count(sys.getsizeof(message.text))
        elif text is not message.text:
            message = replace(message, text=text)
        self._messages[message] = message
        return message

    def value(self, value: Any) -> Any:
        """An equal value that is kept already, or else this one, `Packed` if it is large."""
        if value is None or isinstance(value, Message):
            return value
        if isinstance(value, list) and value and set(map(type, value)) == {Message}:
            self.count(sys.getsizeof(value))
            return value
        objects: dict[bytes, Any] = {}

        def mark(item: Any) -> ormsgpack.Ext:
            name = hash(item).to_bytes(8, signed=True)
            objects[name] = item
            return ormsgpack.Ext(0, name)

        try:
            content = ormsgpack.packb(value, default=mark, option=_PACKING)
        except TypeError:
            # JSON can hold what MessagePack cannot, such as half of a surrogate pair.
            self.count(json_weight(repr(value).encode()))
            return value
        digest = blake2b(content, digest_size=16).digest()
        if digest not in self._values:
            self._values[digest] = value
            self.count(_ENTRY + msgpack_weight(content, sys.maxsize, self.pause))
        return self._values[digest]
