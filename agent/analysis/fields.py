"""The text in a state field or in a Store's item."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from ..checkpoints.decode import CLASS, Unreadable
from ..middleware.values import ARCHIVE_FIELD, Message
from .matching import mentions

_LINES_AT_ONCE = 5_000


def mentioned_in(value: Any, fact: str) -> bool:
    """Return whether any string or number inside the value holds the fact."""
    return any(mentions(text, fact) for text in texts_of(value))


def texts_of(value: Any) -> Iterator[str]:
    """Yield the value's text in pieces of many lines. Each string or number is a line."""
    lines = lines_of(value)
    while piece := list(islice(lines, _LINES_AT_ONCE)):
        yield "\n".join(piece)


def lines_of(value: Any) -> Iterator[str]:
    """Yield each string and number inside the value."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict) and CLASS in item:
            # This is an object. Its class and its attributes' names are not data.
            waiting += [inner for name, inner in reversed(item.items()) if name != CLASS]
        elif isinstance(item, dict):
            for name, inner in reversed(item.items()):
                waiting += (inner, name)
        elif isinstance(item, (list, tuple)):
            waiting += reversed(item)
        elif isinstance(item, Message):
            yield item.full_text
        elif isinstance(item, bytes):
            yield item.decode(errors="ignore")
        elif item is not None and not isinstance(item, Unreadable):
            yield str(item)


def archived_in(fields: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the rows of the `recall_archive` that an old thread's state holds, by message id.

    A row is a message's id, role, name and text.
    """
    match fields.get(ARCHIVE_FIELD):
        case {"messages": list(rows)}:
            return {row[0]: row for row in rows if _is_archive_row(row)}
    return {}


def _is_archive_row(row: Any) -> bool:
    return isinstance(row, list) and list(map(type, row)) == [str, str, str, str]
