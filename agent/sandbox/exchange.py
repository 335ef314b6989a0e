"""Messages into the sandbox and out of it. What comes out is JSON, and is checked as data.

A message goes in once, as its fields. After that both sides name it by its position among the
given messages, so an unchanged message comes back as `{"$message": position}` and stays the same
object. A new message comes back as `{"$message": fields}`. The other side is
`inside/messages.py`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langchain_core.messages.utils import (
    count_tokens_approximately,
    filter_messages,
    get_buffer_string,
    merge_message_runs,
    trim_messages,
)
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from .faults import LONGEST_CAUSE, Refused

MAX_GROWTH_BYTES = 20_000
_NO_GROWTH_FROM_BYTES = 500_000
_MAX_NEW_MESSAGES = 200
_TYPES = ("human", "ai", "system", "tool", "remove")
_FUNCTIONS: dict[str, Any] = {
    "convert_to_messages": convert_to_messages,
    "count_tokens_approximately": count_tokens_approximately,
    "filter_messages": filter_messages,
    "get_buffer_string": get_buffer_string,
    "merge_message_runs": merge_message_runs,
}
_LONGEST_SEPARATOR = 100
_DATA_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    NotImplementedError,
    TypeError,
    ValueError,
)


class _UncountedError(Exception):
    """LangChain's trimmer needs a count that only the sandbox can make."""


def parse_output(text: str) -> Any:
    """Parse the sandbox's JSON, and refuse a value that a checkpoint could not store."""
    with refusing_bad_data():
        value = from_json(text, allow_inf_nan=False)
        ormsgpack.packb(value)
        return value


@contextmanager
def refusing_bad_data() -> Iterator[None]:
    """Blame the visitor's code for an error that its data causes inside the block."""
    try:
        yield
    except _DATA_ERRORS as error:
        text = str(error).partition("\n")[0]
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            field = first["loc"][0] if first["loc"] else ""
            text = f"{error.title}.{field}: {first['msg']}"
        cause = text[:LONGEST_CAUSE]
        raise Refused("LangChain cannot use what it was given: {cause}", cause=cause) from None


class Exchange:
    """The messages of one run. `shared` are the lists whose changes LangChain would see."""

    def __init__(self, *shared: list[Any]) -> None:
        self._shared = shared
        self._given: list[BaseMessage] = []
        self._positions: dict[int, int] = {}
        """Each given message's position, by the message's `id()`."""
        self._given_blocks: list[Any] = []
        self._uncounted: list[BaseMessage] = []

    def write(self, **values: Any) -> str:
        """Return the values as JSON, with the fields of each new message. A list is of messages."""
        already_given = len(self._given)
        encoded = {
            name: list(map(self._give, value)) if isinstance(value, list) else value
            for name, value in values.items()
        }
        new = [vars(message) for message in self._given[already_given:]]
        return to_json([encoded, new], fallback=str).decode()

    def read(self, text: str) -> Any:
        """Return the sandbox's value. What the code changed in place is changed here too."""
        with refusing_bad_data():
            value, edits, lists = parse_output(text)
            for at, fields in dict(edits).items():
                edited = self._message({"$message": fields})
                check_growth([self._given[at]], [edited])
                vars(self._given[at]).update(vars(edited))
            for shared, items in zip(self._shared, lists, strict=True):
                unchanged = [{"$message": self._positions.get(id(message))} for message in shared]
                if items != unchanged:
                    changed = self.messages(items)
                    check_growth(shared, changed)
                    shared[:] = changed
            return value

    def messages(self, items: Any) -> list[Any]:
        """Return the LangChain messages that a list from the sandbox stands for."""
        with refusing_bad_data():
            if not isinstance(items, list):
                raise TypeError("messages must be a list")
            if len(items) > 2 * len(self._given) + _MAX_NEW_MESSAGES:
                raise ValueError(f"{len(items)} messages are too many")
            return [self._message(item) for item in items]

    def functions(self) -> dict[str, Callable[[str], str]]:
        """Return LangChain's functions of messages, as the sandbox asks for them."""
        return {
            "function": self._run_function,
            "trim_messages": self._trim_messages,
            "uncounted": lambda _: self.write(answer=self._uncounted),
        }

    def _run_function(self, text: str) -> str:
        with refusing_bad_data():
            name, items, options = self.read(text)
            # Such a string is repeated for each message.
            if any(isinstance(v, str) and len(v) > _LONGEST_SEPARATOR for v in options.values()):
                raise ValueError("a prefix or a separator is too long")
            return self.write(answer=_FUNCTIONS[name](self._bounded(items), **options))

    def _trim_messages(self, text: str) -> str:
        """`counts` names a counter, or holds the answers that the code's own has given so far."""

        def replay(messages: list[BaseMessage]) -> Any:
            if not counts:
                self._uncounted = list(messages)
                raise _UncountedError
            return counts.pop(0)

        with refusing_bad_data():
            items, counts, options = self.read(text)
            counter: Any = replay
            if isinstance(counts, str):
                counter = len if counts == "len" else "approximate"
            try:
                kept = trim_messages(self.messages(items), token_counter=counter, **options)
            except _UncountedError:
                return self.write(answer=None)
            return self.write(answer=kept)

    def _bounded(self, items: Any) -> list[Any]:
        """Return messages that may be joined into one text, which repeats would make huge."""
        messages = self.messages(items)
        if len(messages) > len(set(map(id, messages))):
            check_growth(self._given, messages)
        return messages

    def _give(self, message: BaseMessage) -> int:
        """Add the message to the given ones if it is new, and return its position."""
        if id(message) not in self._positions:
            self._positions[id(message)] = len(self._given)
            self._given.append(message)
            if isinstance(message.content, list):
                self._given_blocks += message.content
        return self._positions[id(message)]

    def _message(self, item: Any) -> BaseMessage:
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
        if isinstance(message.content, list):
            for block in message.content:
                # A provider's client would fetch a new image or file from its URL or path.
                if not _is_text(block) and block not in self._given_blocks:
                    raise TypeError("the sandbox allows only text in new content")
        return message


def _is_text(block: Any) -> bool:
    match block:
        case str() | {"type": "text", "text": str()}:
            return True
    return False


def check_growth(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> None:
    """Refuse a list that grew too much. A hook that doubled it each step would fill the server."""
    kept = {id(message) for message in before} & {id(message) for message in after}
    if len(kept) == len(after):
        return  # Nothing was added or repeated.
    size_before = _size(before)
    allowed = MAX_GROWTH_BYTES if size_before < _NO_GROWTH_FROM_BYTES else 0
    if _size(after) > size_before + allowed:
        raise Refused("It adds more than {limit} bytes of messages.", limit=allowed)


def _size(messages: Sequence[BaseMessage]) -> int:
    return sum(len(to_json(vars(message), fallback=str)) for message in messages)
