"""Split a JSON file into records, so that only one record is parsed at a time.

A record is a line of JSONL, an element of the outermost array, or else a whole document.
"""

import json
import re
from collections import Counter
from typing import Any

from ...problems import Problem
from .builder import TranscriptBuilder
from .json_conversations import RecordReader
from .notes import Notes, excerpt

_ARRAY_OF_RECORDS = re.compile(rb"\[[\s\[]*+\{")
_NEXT_DOCUMENT = re.compile(rb"[^\s,]")
_NEXT_TOKEN = re.compile(rb"\S")


def read_json(source: bytes, builder: TranscriptBuilder) -> None:
    """Read one document, JSONL, or several documents in a row."""
    cursor = _FilePosition(source, builder.notes)
    documents = RecordReader(builder)
    while cursor.skip_to(_NEXT_DOCUMENT):
        if not _ARRAY_OF_RECORDS.match(source, cursor.position):
            documents.read(cursor.record())
            continue
        elements = RecordReader(builder)
        separator = b","
        while separator == b",":
            cursor.position += 1
            cursor.skip_to(_NEXT_TOKEN)
            elements.read(cursor.record())
            separator = cursor.skip_to(_NEXT_TOKEN)
        if separator != b"]":
            raise cursor.fault(cursor.position, "Expecting ',' delimiter")
        cursor.position += 1
        elements.close()
    documents.close()


class _FilePosition:
    """A position in the file, which keeps `notes.line` at the first line of the last record."""

    def __init__(self, source: bytes, notes: Notes) -> None:
        self.position = 0
        self._source = source
        # This text has a character for each byte, and serves only to find where a record ends.
        # Decoded as UTF-8, a whole file with one emoji would take four times its size.
        self._undecoded = source.decode("latin-1")
        self._notes = notes
        self._record_start = 0
        self._line = 1
        self._scanner = json.JSONDecoder()
        # pandas writes NaN for an empty cell.
        constants = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
        self._parser = json.JSONDecoder(
            object_pairs_hook=self._object, parse_constant=constants.get
        )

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
            raise self.fault(error.pos, error.msg) from None
        except ValueError:
            raise Problem("A number has too many digits.") from None
        record = memoryview(self._source)[self._record_start : self.position]
        return self._parser.decode(str(record, errors="surrogatepass"))

    def fault(self, position: int, complaint: str) -> Problem:
        rest = self._source[position : position + 240].decode(errors="replace")
        if not rest.strip() or complaint.startswith("Unterminated"):
            return Problem("The JSON is cut short: a bracket or quote is open.")
        return Problem(
            "This record is not valid JSON near “{text}” on line {line}: {cause}. JSON needs"
            " straight double quotes, and allows no comments or trailing commas.",
            line=self._source.count(b"\n", 0, position) + 1,
            text=excerpt(rest.partition("\n")[0]),
            cause=complaint.removesuffix(" at"),
        )

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            for name in Counter(name for name, _ in pairs) - Counter(fields.keys()):
                note = Problem(
                    "“{name}” is given twice; the last one was read.", name=excerpt(name)
                )
                self._notes.add(note)
        return fields
