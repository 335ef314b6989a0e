"""Split a JSON file into records, so that only one record is parsed at a time.

A record is a line of JSONL, an element of the outermost array, or else a whole document.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...problems import Problem
from .builder import TranscriptBuilder
from .json_conversations import RecordReader
from .notes import Notes, excerpt

_JSON_START = re.compile(rb"""\s*(?:\{|//|/\*|\[\s*(?:[]\[{"']|\Z))""")
_ARRAY_OF_RECORDS = re.compile(rb"\[[\s\[]*+\{")
_NEXT_DOCUMENT = re.compile(rb"[^\s,]")
_NEXT_TOKEN = re.compile(rb"\S")


def is_json(source: bytes) -> bool:
    """Return whether the file starts as JSON does, or as JSON with a common mistake."""
    return bool(_JSON_START.match(source))


def read_json(source: bytes, builder: TranscriptBuilder) -> None:
    """Read one document, JSONL, or several documents in a row."""
    cursor = _Cursor(source, builder.notes)
    documents = RecordReader(builder)
    while cursor.skip_to(_NEXT_DOCUMENT):
        if _ARRAY_OF_RECORDS.match(source, cursor.position):
            elements = RecordReader(builder)
            for record in cursor.array_elements():
                elements.read(record)
            elements.close()
        else:
            documents.read(cursor.record())
    documents.close()


class _Cursor:
    """A position in the file, which keeps `notes.line` at the first line of the last record."""

    def __init__(self, source: bytes, notes: Notes) -> None:
        self.position = 0
        self._source = source
        # This text has a character for each byte, and serves only to find where a record ends.
        # Decoded as UTF-8, a whole file with one emoji would take four times its size.
        self._undecoded = source.decode("latin-1")
        self._scanner = json.JSONDecoder()
        self._parser = json.JSONDecoder(object_pairs_hook=self._object, parse_constant=_constant)
        self._notes = notes
        self._record_start = 0
        self._line = 1

    def skip_to(self, pattern: re.Pattern[bytes]) -> bytes:
        """Move to the pattern's next match and return it, or return b"" at the end of the file."""
        found = pattern.search(self._source, self.position)
        self.position = found.start() if found else len(self._source)
        return found[0] if found else b""

    def record(self) -> Any:
        """Parse the value that starts here, and move past it."""
        self._line += self._source.count(b"\n", self._record_start, self.position)
        self._notes.line = self._line
        self._record_start = self.position
        try:
            self.position = self._scanner.raw_decode(self._undecoded, self.position)[1]
        except json.JSONDecodeError as error:
            raise self._syntax_problem(error.pos, error.msg) from None
        except ValueError:
            raise Problem("A number has too many digits.") from None
        record = self._source[self._record_start : self.position]
        return self._parser.decode(record.decode(errors="surrogatepass"))

    def array_elements(self) -> Iterator[Any]:
        """Parse the array that starts here, one element at a time, and move past it."""
        separator = b","
        while separator == b",":
            self.position += 1
            self.skip_to(_NEXT_TOKEN)
            yield self.record()
            separator = self.skip_to(_NEXT_TOKEN)
        if separator != b"]":
            raise self._syntax_problem(self.position, "")
        self.position += 1

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            for name, count in Counter(name for name, _ in pairs).items():
                if count > 1:
                    note = Problem(
                        "“{name}” is given twice; the last one was read.", name=excerpt(name)
                    )
                    self._notes.add(note)
        return fields

    def _syntax_problem(self, position: int, complaint: str) -> Problem:
        """Name the mistake at which `json` stopped, and move `notes.line` to it."""
        source = self._source
        before = source[:position].rstrip()
        rest = source[position : position + 240].decode(errors="replace")
        line_start = source.rfind(b"\n", 0, position) + 1
        # A JSONL record that was cut short shows as a fault at the start of the next line.
        is_one_line = b"\n" not in before[self._record_start :]
        is_cut_record = is_one_line and position == line_start and rest.startswith(("{", "["))
        if not rest.strip() or is_cut_record or complaint.startswith("Unterminated"):
            position = len(before)
            cause = Problem("The JSON is cut short: a bracket or quote is open.")
        # Python 3.13 points at the comma, and older versions at the bracket.
        elif "trailing comma" in complaint or (before.endswith(b",") and rest[0] in "]}"):
            position = source.rindex(b",", 0, position + 1)
            cause = Problem("JSON allows no comma before a closing bracket.")
        elif complaint.startswith("Invalid control"):
            cause = Problem("A JSON string is not closed, or holds a raw line break or tab.")
        elif rest.startswith(("//", "/*", "#")):
            cause = Problem("JSON allows no comments.")
        elif rest[0] in "'“”«":
            cause = Problem("JSON needs straight double quotes around names and texts.")
        else:
            cause = Problem(
                "The JSON is not valid at column {column}, near “{text}”.",
                column=len(source[line_start:position].decode(errors="replace")) + 1,
                text=excerpt(rest.partition("\n")[0]),
            )
        self._notes.line = source.count(b"\n", 0, position) + 1
        return cause


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name  # pandas writes NaN for an empty cell.
