"""JSON values, one or many, whose objects know the line on which they start."""

import json
import json.scanner
import math
import re
import sys
from contextlib import suppress
from typing import Any

from ...problems import Problem
from .assembly import MAX_MARKS, Assembly, drained
from .fields import JsonObject
from .json_records import Collection
from .notes import at_line, excerpt

MAX_DEPTH = 100

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_LIST_OF_RECORDS = re.compile(r"\[[\s\[]*+\{")
_BATCH_MARKS = 1_000


class JsonReader:
    """Runs `json`'s parser in Python, which, unlike the one in C, says where each value starts."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly, self._line = assembly, 1
        self._counted_to = self._depth = self._marks = 0
        self._records: Collection | None = None
        self._batch: list[tuple[int, Any]] = []
        parser: Any = json.JSONDecoder(
            object_pairs_hook=tuple, parse_float=_float, parse_constant=_constant
        )
        array, members = parser.parse_array, parser.parse_object
        parser.parse_array = lambda at, _, *rest: array(at, self._value, *rest)
        parser.parse_object = lambda at, strict, _, *rest: members(at, strict, self._value, *rest)
        self._scan = json.scanner.py_make_scanner(parser)  # type: ignore[attr-defined]

    def read(self, text: str) -> None:
        """A document, JSONL, or documents one after another. Few records are held at once.

        `text` is UTF-8 with a character for each byte. Each string in it is decoded apart.
        """
        end, outer = 0, Collection(self._assembly)
        if sum(map(text.count, "[{,")) > MAX_MARKS:
            raise _too_many_marks(MAX_MARKS)
        while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
            line, self._marks = self._line_at(text, start), 0
            is_list = _LIST_OF_RECORDS.match(text, start)
            self._records = Collection(self._assembly) if is_list else None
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

    def _value(self, text: str, start: int) -> tuple[Any, int]:
        line, nests = self._line, text.startswith(("{", "["), start)
        self._marks += 1 + nests
        if self._marks > self._assembly.max_marks:
            raise at_line(line, _too_many_marks(self._assembly.max_marks))
        if nests:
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
            with suppress(UnicodeError):  # It was written in escapes, which the parser has decoded.
                key = key.encode("latin-1").decode()
            if key in built:
                twice = Problem(
                    "“{name}” is given twice; the last one was read.", name=excerpt(key)
                )
                self._assembly.notes.add(line, twice)
            built[sys.intern(key)] = value
        return built

    def _hand_on(self, records: Collection) -> None:
        self._marks = 0
        for line, value in drained(self._batch):
            records.add(line, value)

    def _line_at(self, text: str, position: int) -> int:
        self._line += text.count("\n", self._counted_to, position)
        self._counted_to = position
        return self._line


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
        column = len(text[line_start:position].encode("latin-1").decode(errors="replace")) + 1
        near = excerpt(rest.partition("\n")[0])
        cause = Problem(
            "The JSON is not valid at column {column}, near “{text}”.", column=column, text=near
        )
    return at_line(text.count("\n", 0, position) + 1, cause)


def _too_many_marks(limit: int) -> Problem:
    return Problem("There are over {limit} brackets and separators. Split the file.", limit=limit)


def _float(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name  # pandas writes NaN for an empty cell.
