"""Messages into the sandbox and out of it. What comes out is JSON, and is checked as data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langchain_core.messages.utils import count_tokens_approximately, trim_messages
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from ..problems import Problem
from .workers import Refused

MAX_GROWTH = 20_000
_LARGEST_GROWN = 500_000
_MOST_NEW = 200
_TYPES = ("human", "ai", "system", "tool", "remove")


def parsed(text: str) -> Any:
    with checking():
        value = from_json(text, allow_inf_nan=False)
        ormsgpack.packb(value)  # As a checkpoint will be.
        return value


@contextmanager
def checking() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{error.title}.{first['loc'][0] if first['loc'] else ''}: {first['msg']}"
        problem = Problem("LangChain cannot use what it was given: {cause}", cause=cause[:300])
        raise Refused(problem) from None


class Exchange:
    """One run's messages. `shared` are the lists whose changes LangChain would see."""

    def __init__(self, *shared: list[Any]) -> None:
        self._shared = shared
        self._given: list[BaseMessage] = []
        self._positions: dict[int, int] = {}
        self._blocks: list[Any] = []

    def write(self, **values: Sequence[BaseMessage] | int) -> str:
        known = len(self._given)
        named = {
            k: v if isinstance(v, int) else list(map(self._give, v)) for k, v in values.items()
        }
        return to_json([named, list(map(vars, self._given[known:]))], fallback=str).decode()

    def read(self, text: str) -> Any:
        """The value. What the code changed in place is changed here too, as in real Python."""
        with checking():
            value, edits, lists = parsed(text)
            for at, fields in dict(edits).items():
                edited = self.message({"$message": fields})
                check_growth([self._given[at]], [edited])
                vars(self._given[at]).update(vars(edited))
            for shared, items in zip(self._shared, lists, strict=True):
                if items != [{"$message": self._positions.get(id(m))} for m in shared]:
                    check_growth(shared, changed := self.messages(items))
                    shared[:] = changed
            return value

    def messages(self, items: Any) -> list[Any]:
        with checking():
            if not isinstance(items, list):
                raise TypeError("messages must be a list")
            if len(items) > 2 * len(self._given) + _MOST_NEW:
                raise ValueError(f"{len(items)} messages are too many")
            return list(map(self.message, items))

    def message(self, item: Any) -> BaseMessage:
        match item:
            case {"$message": int(at)}:
                return self._given[at]
            case {"$message": {"type": kind} as fields} if kind in _TYPES:
                data = {"id": fields["id"]} if kind == "remove" else fields
                (message,) = messages_from_dict([{"type": kind, "data": data}])
            case [{"$message": _}, *_] | []:
                raise TypeError("the list of messages holds another list. Unpack it with *.")
            case str() | [str(), str()] | {"role": str()} | {"type": "human" | "ai" | "tool"}:
                (message,) = convert_to_messages([item])
            case _:
                raise TypeError(f"this is not a message: {item!r}")
        for block in message.content if isinstance(message.content, list) else ():
            # A provider's client would fetch a new image or file from its URL or path.
            is_text = isinstance(block, str) or (
                block.get("type") == "text" and isinstance(block.get("text"), str)
            )
            if not is_text and block not in self._blocks:
                raise TypeError("the sandbox allows only text in new content")
        return message

    def count_tokens_approximately(self, text: str) -> str:
        with checking():
            items, options = self.read(text)
            return self.write(answer=count_tokens_approximately(self.messages(items), **options))

    def trim_messages(self, text: str) -> str:
        with checking():
            items, by_count, options = self.read(text)
            counter: Any = len if by_count else "approximate"
            kept = trim_messages(self.messages(items), token_counter=counter, **options)
            return self.write(answer=kept)

    def _give(self, message: BaseMessage) -> int:
        if id(message) not in self._positions:
            self._positions[id(message)] = len(self._given)
            self._given.append(message)
            self._blocks += message.content if isinstance(message.content, list) else ()
        return self._positions[id(message)]


def check_growth(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> None:
    """A hook that doubled the list at each step would soon fill the server."""
    old = set(map(id, before))
    if len(set(map(id, after)) & old) == len(after):
        return
    was, now = (sum(len(to_json(vars(m), fallback=str)) for m in ms) for ms in (before, after))
    allowed = MAX_GROWTH if was < _LARGEST_GROWN else 0
    if now > was + allowed:
        raise Refused(Problem("It adds more than {limit} bytes of messages.", limit=allowed))
