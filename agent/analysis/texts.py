"""The text in a state field or a Store's item."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..checkpoints.decode import CLASS, Unreadable
from ..middleware.values import Message
from .matching import mentions


def mentioned_in(value: Any, fact: str) -> bool:
    return any(mentions(text, fact) for text in texts_of(value))


def texts_of(value: Any) -> Iterator[str]:
    """A value's text, a line for each string or number, in pieces of many lines."""
    lines = _lines(value)
    while some := list(islice(lines, 5_000)):
        yield "\n".join(some)


def _lines(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            # A dict's keys are data, but an object's class and attribute names are not.
            if CLASS in item:
                waiting += [inner for name, inner in reversed(item.items()) if name != CLASS]
            else:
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
