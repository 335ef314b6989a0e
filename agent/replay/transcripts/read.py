"""Read recorded conversations, telling their format from the content alone."""

from collections.abc import Callable

from ...decoding import decode_text, normalize_text
from ...problems import Problem
from .assembly import Assembly
from .conversation import Transcript
from .json_records import looks_like_json, read_json
from .plain import opens_as_dialogue, read_plain
from .table import find_header, read_table

MAX_MEGABYTES = 50
MAX_BYTES = MAX_MEGABYTES * 1024 * 1024
MAX_LINES = 2_000_000


def read_transcript(data: bytes | str, *, pause: Callable[[], None] | None = None) -> Transcript:
    """Raises a `Problem` that gives the line and the cause.

    `pause` is called often. It may wait, or raise to cancel the reading.
    """
    size = len(data if isinstance(data, bytes) else data[: MAX_BYTES + 1].encode(errors="replace"))
    if size > MAX_BYTES:
        raise Problem("The transcript is over {limit} MB. Split it.", limit=MAX_MEGABYTES)
    text = _unfenced(decode_text(data) if isinstance(data, bytes) else normalize_text(data))
    if not text.strip():
        raise Problem("The transcript is empty.")
    if text.count("\n") > MAX_LINES:
        raise Problem("The transcript has over {limit} lines. Split it.", limit=MAX_LINES)

    assembly = Assembly(pause or (lambda: None))
    if looks_like_json(text):
        read_json(text, assembly)
        return assembly.finish("OpenAI chat")
    header = find_header(text)
    # A table may be quoted inside a plain-text message.
    if header and not opens_as_dialogue(text, header.line or 3):
        read_table(text, header, assembly)
        return assembly.finish("TSV" if header.delimiter == "\t" else "CSV")
    read_plain(text, assembly)
    return assembly.finish("User/Assistant")


def _unfenced(text: str) -> str:
    """Text pasted with its Markdown code fence. The lines keep their numbers."""
    before, fence, rest = text.partition("```")
    if fence and not before.strip() and rest.rstrip().endswith("\n```"):
        language, _, body = rest.rstrip().removesuffix("```").partition("\n")
        if len(language.split()) <= 1:
            return f"{before}\n{body}"
    return text
