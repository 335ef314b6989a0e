"""Read a transcript, telling its format from its content alone.

Each reader hands messages to a `TranscriptBuilder`, and keeps `builder.notes.line` at the line that
it is reading. That line is put in front of its notes, and of any `Problem` that it raises.

To add a program's JSON export, write a function in `exports.py`, or for a tracing service in
`trace_formats.py`. To add a format that is not JSON, write a module like `table.py`, and give it a
branch in `_read_any_format`.
"""

import re
from dataclasses import replace

from ...decoding import Decoded, as_utf8, even_lines
from ...problems import Problem
from .builder import TranscriptBuilder
from .conversation import Transcript
from .json_file import read_json
from .notes import at_line
from .plain import opens_as_dialogue, read_plain
from .sessions import read_sessions
from .table import find_header, read_table

MAX_MEGABYTES = 50
MAX_BYTES = MAX_MEGABYTES * 1024 * 1024
MAX_LINES = 2_000_000
# A record of tiny values, such as `[],[],`, takes thirty times its size to hold.
MAX_BRACKETS = 3_000_000
MAX_MESSAGES = 200_000
PUBLIC_MAX_MESSAGES = 100_000

_DATABASE_STARTS = (b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"PGDMP")
# A comment or a single quote is a mistake in JSON, and no sign of another format.
_JSON_START = re.compile(rb"""\s*(?:\{|//|/\*|\[\s*(?:[]\[{"']|\Z))""")
# Text that was pasted with its Markdown code fence.
_FENCED = re.compile(rb"(\s*+)``` *+\S*+ *+(\n.*\n)```\s*+", re.DOTALL)


def read_transcript(
    data: bytes | str, *, public: bool = False, encoding: str | None = None
) -> Transcript:
    """Read a file or a pasted text, or raise a `Problem` that gives the line and the cause.

    `public` lowers the limit on messages. `encoding` names a file's encoding, in place of a guess.
    """
    builder = TranscriptBuilder(PUBLIC_MAX_MESSAGES if public else MAX_MESSAGES)
    source, guessed_encoding, note = _decoded(data, encoding)
    if note:
        builder.notes.add(note)
    source = _clean_source(source)
    try:
        _read_any_format(source, builder)
        read_sessions(builder)
    except Problem as cause:
        raise at_line(builder.notes.line, cause) from None
    except RecursionError:
        raise at_line(builder.notes.line, Problem("The JSON is nested too deeply.")) from None
    return replace(builder.finish(), guessed_encoding=guessed_encoding)


def _decoded(data: bytes | str, encoding: str | None) -> Decoded:
    """Return the text as UTF-8, unless it is a database or too large."""
    source = data if isinstance(data, bytes) else data.encode(errors="surrogatepass")
    if source.startswith(_DATABASE_STARTS):
        raise Problem(
            "This is a database, not a transcript. Open it in Inspect, then choose “From Inspect”"
            " in Compare."
        )
    if len(source) > MAX_BYTES:
        raise Problem("The transcript is over {limit} MB. Split it.", limit=MAX_MEGABYTES)
    if isinstance(data, bytes):
        return as_utf8(data, encoding=encoding, can_be_named=True)
    return Decoded(source)


def _clean_source(source: bytes) -> bytes:
    """Return the text with plain line ends, unless it is empty or over a limit."""
    source = even_lines(source)
    if fenced := _FENCED.fullmatch(source):
        source = fenced[1] + fenced[2]
    if not source or source.isspace():
        raise Problem("The transcript is empty.")
    if source.count(b"\n") > MAX_LINES:
        raise Problem("The transcript has over {limit} lines. Split it.", limit=MAX_LINES)
    if _JSON_START.match(source) and sum(map(source.count, b"[{,")) > MAX_BRACKETS:
        raise Problem(
            "There are over {limit} brackets and separators. Split the file.", limit=MAX_BRACKETS
        )
    return source


def _read_any_format(source: bytes, builder: TranscriptBuilder) -> None:
    if _JSON_START.match(source):
        read_json(source, builder)
        return
    header = find_header(source)
    # A message in plain text may quote a table.
    if header and not opens_as_dialogue(source, within_lines=header.line or 3):
        read_table(source, header, builder)
    else:
        read_plain(source, builder)
