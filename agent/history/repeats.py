"""Decoding a checkpoint without going through the messages that it repeats.

In SQLite every checkpoint holds the whole list, so a thread's bytes grow with the square of its
length. Comparing bytes is far quicker than decoding them: a known start of the list is cut out,
the rest is decoded, and the known items are put back.
"""

import os
from typing import Any

import ormsgpack

from .decode import DataOnlySerializer, is_message

_ARRAY_16 = b"\xdc"
"""In MessagePack, starts a list of 16 to 65,535 items. Two bytes of length follow."""
_WORTH_LEARNING = 32


class RepeatSkipper:
    def __init__(self, serde: DataOnlySerializer) -> None:
        self._serde = serde
        self._marker = os.urandom(16)
        self._key = ""
        self._items: list[Any] = []
        self._bytes = b""

    def loads(self, encoding: str, content: Any) -> Any:
        self._serde.keeper.admit(encoding, content)
        if encoding == "msgpack" and self._items and (checkpoint := self._skipping(content)):
            decoded = len(checkpoint["channel_values"][self._key]) - len(self._items)
            if decoded < _WORTH_LEARNING:
                return checkpoint
        else:
            checkpoint = self._serde.loads_admitted(encoding, content)
        self._items = []
        if encoding == "msgpack":
            self._learn(checkpoint, content)
        return checkpoint

    def _skipping(self, content: Any) -> Any:
        """`None` unless the list starts with the known items."""
        opening = ormsgpack.packb(self._key) + _ARRAY_16
        try:
            length_at = content.index(opening) + len(opening)
            if not content.startswith(self._bytes, length_at + 2):
                return None
            length = int.from_bytes(content[length_at : length_at + 2]) - len(self._items) + 1
            head = content[:length_at] + length.to_bytes(2) + ormsgpack.packb(self._marker)
            tail = content[length_at + 2 + len(self._bytes) :]
            checkpoint = self._serde.loads_admitted("msgpack", head + tail)
            items = checkpoint["channel_values"][self._key]
            # The same bytes may have been found in some other value.
            if items[0] != self._marker:
                return None
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            return None
        items[:1] = self._items
        return checkpoint

    def _learn(self, checkpoint: Any, content: bytes) -> None:
        try:
            values = checkpoint["channel_values"]
            lengths = {
                key: len(value)
                for key, value in values.items()
                if isinstance(value, list) and value and is_message(value[0])
            }
            key = max(lengths, key=lengths.__getitem__)
            if lengths[key] < _WORTH_LEARNING:
                return
            raw = ormsgpack.unpackb(
                content, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS
            )
            packed = ormsgpack.packb(raw["channel_values"][key], option=ormsgpack.OPT_NON_STR_KEYS)
        except (ValueError, TypeError, LookupError, AttributeError):
            return
        if packed.startswith(_ARRAY_16):
            self._key, self._items, self._bytes = key, values[key], packed[3:]
