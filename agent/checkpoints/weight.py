"""How much memory a stored value would take once decoded, found without decoding it.

One byte of MessagePack can stand for a dict of 64 bytes, and the decoder has no limit of its own.
"""

from collections.abc import Callable

MOST_PER_BYTE = 112
"""A chain of dicts with one entry each."""

_ITEM = 16
_STRING = 50
_DICT = 170
_LIST = 60

# By a token's first byte: its weight, its fixed length, and how many bytes state a further length.
_TOKENS = (
    [(0, 1, 0)] * 0x80
    + [(_DICT, 1, 0)] * 16
    + [(_LIST, 1, 0)] * 16
    + [(_STRING + length, 1 + length, 0) for length in range(32)]
    + [(0, 1, 0)] * 4
    + [(_STRING, 1 + size, size) for size in (1, 2, 4)]  # Bytes.
    + [(_DICT, 2 + size, size) for size in (1, 2, 4)]  # Extensions.
    + [(_ITEM, 1 + length, 0) for length in (4, 8, 1, 2, 4, 8, 1, 2, 4, 8)]  # Numbers.
    + [(MOST_PER_BYTE * length, 2 + length, 0) for length in (1, 2, 4, 8, 16)]  # Short extensions.
    + [(_STRING, 1 + size, size) for size in (1, 2, 4)]
    + [(_LIST, 3, 0), (_LIST, 5, 0), (_DICT, 3, 0), (_DICT, 5, 0)]
    + [(_ITEM, 1, 0)] * 32
)
_EXTENSIONS = range(0xC7, 0xCA)
_PAUSE_BYTES = 10_000


def msgpack_weight(content: bytes, enough: int, pause: Callable[[], object]) -> int:
    """It stops counting at `enough`. An extension holds MessagePack of its own."""
    weight, spans = 0, [(0, len(content))]
    while spans and weight < enough:
        at, end = spans.pop()
        stop = min(end, at + _PAUSE_BYTES)
        while at < stop:
            first = content[at]
            own, length, size = _TOKENS[first]
            weight += own + _ITEM
            if size:
                stated = int.from_bytes(content[at + 1 : at + 1 + size])
                stated = max(0, min(stated, end - at - length))
                weight += stated
                if first in _EXTENSIONS:
                    spans.append((at + length, at + length + stated))
                at += stated
            at += length
        if at < end:
            spans.append((at, end))
            pause()
    return weight


def json_weight(content: bytes) -> int:
    """Punctuation within strings counts too, so this errs on the high side."""
    signs = {b"{": _DICT, b"[": _LIST, b",": 2 * _ITEM, b":": _ITEM, b'"': _STRING // 2}
    return len(content) + sum(content.count(sign) * weight for sign, weight in signs.items())
