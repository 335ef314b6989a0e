"""Read recorded conversations, telling their format from the content alone."""

import re

from ...decoding import as_utf8, even_lines, guess_note
from ...problems import Problem
from .assembly import Assembly
from .conversation import Transcript
from .json_values import JsonReader
from .plain import opens_as_dialogue, read_plain
from .table import find_header, read_table

MAX_MEGABYTES = 50
MAX_BYTES = MAX_MEGABYTES * 1024 * 1024
MAX_LINES = 2_000_000

_DATABASE_STARTS = (b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"PGDMP")
_JSON_START = re.compile(rb"""\s*(?:\{|//|/\*|\[\s*(?:[]\[{"']|\Z))""")
# Text pasted with its Markdown code fence.
_FENCED = re.compile(rb"(\s*+)``` *+\S*+ *+(\n.*\n)```\s*+", re.DOTALL)


def read_transcript(data: bytes | str, *, public: bool = False) -> Transcript:
    """Raises a `Problem` that gives the line and the cause.

    `public` lowers the limits.
    """
    assembly = Assembly(public=public)
    source = data if isinstance(data, bytes) else data.encode(errors="surrogatepass")
    if source.startswith(_DATABASE_STARTS):
        raise Problem(
            "This is a database, not a transcript. Open it in Inspect, then choose “From Inspect”"
            " in Compare."
        )
    if len(source) > MAX_BYTES:
        raise Problem("The transcript is over {limit} MB. Split it.", limit=MAX_MEGABYTES)
    source, encoding = as_utf8(data) if isinstance(data, bytes) else (source, "utf-8")
    if note := guess_note(encoding):
        assembly.notes.add(1, note)
    source = even_lines(source)
    if fenced := _FENCED.fullmatch(source):
        source, fenced = fenced[1] + fenced[2], None
    if not source or source.isspace():
        raise Problem("The transcript is empty.")
    if source.count(b"\n") > MAX_LINES:
        raise Problem("The transcript has over {limit} lines. Split it.", limit=MAX_LINES)

    if _JSON_START.match(source):
        text, source = source.decode("latin-1"), b""  # So that it is held only once.
        JsonReader(assembly).read(text)
        del text
    # A table may be quoted inside a plain-text message.
    elif (header := find_header(source)) and not opens_as_dialogue(source, header.line or 3):
        read_table(source, header, assembly)
    else:
        read_plain(source, assembly)
    return assembly.finish()
