"""JSON values, one or many, whose objects know the line on which they start."""

import json
import json.scanner
import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from ...problems import Problem
from .assembly import MAX_MARKS, Assembly
from .fields import JsonObject
from .notes import at_line, excerpt

MAX_DEPTH = 100

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_LIST_OF_RECORDS = re.compile(r"\[[\s\[]*+\{")
_BATCH_MARKS = 1_000


class Receiver(Protocol):
    def add(self, line: int, value: Any) -> None: ...
    def close(self) -> None: ...


class JsonReader:
    """Runs `json`'s parser in Python, which, unlike the one in C, says where each value starts."""

    def __init__(self, source: bytes, assembly: Assembly, line: int = 1) -> None:
        self._text = source.decode("latin-1")  # A character a byte. Each string is decoded apart.
        self._assembly, self._line = assembly, line
        self._counted_to = self._depth = self._marks = 0
        self._records: Receiver | None = None
        self._batch: list[tuple[int, Any]] = []
        parser: Any = json.JSONDecoder(
            object_pairs_hook=tuple, parse_float=_float, parse_constant=_constant
        )
        array, members = parser.parse_array, parser.parse_object
        parser.parse_array = lambda at, _, *rest: array(at, self._value, *rest)
        parser.parse_object = lambda at, strict, _, *rest: members(at, strict, self._value, *rest)
        self._scan = json.scanner.py_make_scanner(parser)  # type: ignore[attr-defined]

    def read(self, receiver: Callable[[Assembly], Receiver]) -> None:
        """A document, JSONL, or documents one after another. Few records are held at once."""
        text, end, outer = self._text, 0, receiver(self._assembly)
        self._text = ""  # The parser refers back to the reader, which so outlives the reading.
        if sum(map(text.count, "[{,")) > MAX_MARKS:
            raise _too_many_marks(MAX_MARKS)
        while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
            line, self._marks = self._line_at(text, start), 0
            self._records = (
                receiver(self._assembly) if _LIST_OF_RECORDS.match(text, start) else None
            )
            try:
                value, end = self._value(text, start)
            except (StopIteration, json.JSONDecodeError) as error:
                raise _syntax_fault(text, start, error) from None
            except ValueError:
                raise at_line(self._line, Problem("A number has too many digits.")) from None
            if self._records:
                self._hand_on(self._records)
                self._records.close()
            else:
                outer.add(line, value)
        outer.close()

    def only_value(self) -> Any:
        with suppress(Problem, StopIteration, ValueError):
            value, end = self._value(self._text, 0)
            return value if end == len(self._text) else None
        return None

    def _value(self, text: str, start: int) -> tuple[Any, int]:
        line, nests = self._line, text.startswith(("{", "["), start)
        self._marks += 1 + nests
        if self._marks > self._assembly.max_marks:
            raise at_line(line, _too_many_marks(self._assembly.max_marks))
        if nests:
            self._assembly.pause()
            line = self._line_at(text, start)
            if self._depth == MAX_DEPTH:
                cause = Problem("The JSON is nested over {limit} levels deep.", limit=MAX_DEPTH)
                raise at_line(line, cause)
        self._depth += 1
        value, end = self._scan(text, start)
        self._depth -= 1
        if isinstance(value, tuple):
            value = self._object(value, line)
        elif isinstance(value, str) and not value.isascii():
            self._assembly.check_length(line, end - start)
            value = json.loads(text[start:end].encode("latin-1").decode(errors="surrogatepass"))
        if self._depth == 1 and self._records:
            self._batch.append((line, value))
            if self._marks > _BATCH_MARKS:
                self._hand_on(self._records)
            return None, end
        return value, end

    def _object(self, pairs: tuple[tuple[str, Any], ...], line: int) -> JsonObject:
        built = JsonObject(line)
        for key, value in pairs:
            if (name := sys.intern(key if key.isascii() else _decoded(key))) in built:
                cause = Problem(
                    "“{name}” is given twice; the last one was read.", name=excerpt(name)
                )
                self._assembly.notes.add(line, cause)
            built[name] = value
        return built

    def _hand_on(self, receiver: Receiver) -> None:
        batch, self._batch, self._marks = self._batch, [], 0
        for line, value in batch:
            receiver.add(line, value)

    def _line_at(self, text: str, position: int) -> int:
        self._line += text.count("\n", self._counted_to, position)
        self._counted_to = position
        return self._line


def embedded(text: str, assembly: Assembly, line: int) -> Any:
    """The one JSON value inside a string or a cell, or `None` if there is no such thing."""
    # Read as one line, which is the line of the string itself.
    source = text.strip().replace("\n", "\r").encode(errors="surrogatepass")
    return JsonReader(source, assembly, line).only_value()


def _syntax_fault(text: str, start: int, error: StopIteration | json.JSONDecodeError) -> Problem:
    position = error.value if isinstance(error, StopIteration) else error.pos
    before, rest, said = text[start:position].rstrip(), text[position : position + 240], str(error)
    last_good, line_start = start + len(before), text.rfind("\n", 0, position) + 1
    # A JSONL record that was cut short shows as a fault on the next line.
    cut_record = position == line_start and rest[:1] in "{[" and "\n" not in before
    if not rest.strip() or cut_record or said.startswith("Unterminated"):
        position, cause = last_good, Problem("The JSON is cut short: a bracket or quote is open.")
    # Python 3.13 points at the comma, and older ones at the bracket.
    elif "trailing comma" in said or (before.endswith(",") and rest[0] in "]}"):
        position = position if rest[0] == "," else last_good
        cause = Problem("JSON allows no comma before a closing bracket.")
    elif said.startswith("Invalid control"):
        cause = Problem("A JSON string is not closed, or holds a raw line break or tab.")
    elif (rest := rest.encode("latin-1").decode(errors="replace")).startswith(("//", "/*", "#")):
        cause = Problem("JSON allows no comments.")
    elif rest[0] in "'“”«":
        cause = Problem("JSON needs straight double quotes around names and texts.")
    else:
        letters = (
            text[line_start:position].encode("latin-1").translate(None, bytes(range(128, 192)))
        )
        cause = Problem(
            "The JSON is not valid at column {column}, near “{text}”.",
            column=len(letters) + 1,
            text=excerpt(rest.partition("\n")[0]),
        )
    return at_line(text.count("\n", 0, position) + 1, cause)


def _too_many_marks(limit: int) -> Problem:
    return Problem("There are over {limit} brackets and separators. Split the file.", limit=limit)


def _decoded(key: str) -> str:
    with suppress(UnicodeError):  # It was written in escapes, which the parser has decoded.
        return key.encode("latin-1").decode()
    return key


def _float(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name  # pandas writes NaN for an empty cell.
