"""Text out of a file, as editors and spreadsheets save it."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import chardet

from .problems import Problem

_CODE_PAGES = {
    "cp1251": "Windows-1251",
    "koi8-r": "KOI8-R",
    "cp866": "CP866",
    "cp1252": "Windows-1252",
}
ENCODING_CHOICES = ("utf-8", *_CODE_PAGES, "utf-16")
"""The encodings that a page offers. Any other that Python knows can be named too."""

# With no list to choose from, short Russian texts are taken for other alphabets.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", *_CODE_PAGES),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# A short line of English in Windows-1252 scores 0.02, and an alphabet that is not listed near 0.
_LEAST_CONFIDENCE = 0.01
_PIECE_BYTES = 65_536
_BYTE_ORDER_MARKS = re.compile(rb"^(?:\xef\xbb\xbf)+", re.MULTILINE)
_NON_ASCII_WORD = re.compile(rb"(?<![\w\x80-\xff])\w*+[\x80-\xff][\w\x80-\xff]*")


class Decoded(NamedTuple):
    text: bytes
    """The text as UTF-8. As one string, a text with one emoji would take four bytes a letter."""
    guessed_encoding: str | None = None
    note: Problem | None = None
    """A warning if a code page was guessed. Any bytes decode in one, so a wrong guess is silent."""


def as_utf8(
    data: bytes,
    errors: str = "surrogatepass",
    *,
    encoding: str | None = None,
    can_be_named: bool = False,
) -> Decoded:
    """Read the bytes in `encoding`, or else in the encoding that they seem to have.

    `can_be_named` says that the user has a way to name the encoding, which the advice then offers.
    """
    if can_be_named:
        advice = Problem("Name the file's encoding, or save it as UTF-8.")
    else:
        advice = Problem("Save the file as UTF-8.")
    if encoding is not None:
        _check_name(encoding)
        return Decoded(_recoded(data, encoding, errors, advice))
    guess = _guess(data)
    text = _recoded(data, guess, errors, advice)
    if guess not in _CODE_PAGES:
        return Decoded(text)
    note = Problem(
        "The file is not UTF-8, and was read as {encoding}, which is a guess."
        " Does “{word}” look wrong? {advice}",
        encoding=_CODE_PAGES[guess],
        word=_sample_word(text),
        advice=advice,
    )
    return Decoded(text, guess, note)


def _check_name(encoding: str) -> None:
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this refuses `base64` and `rot13`.
    except (LookupError, ValueError):
        raise Problem(
            "“{name}” is not a text encoding. Use one such as {names}.",
            name=encoding,
            names=", ".join(ENCODING_CHOICES),
        ) from None


def _guess(data: bytes) -> str:
    """Return the encoding. In doubt that is UTF-8, which is then refused at its first bad byte."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    encoding = found["encoding"] or "utf-8"  # chardet takes a terminal's colours for binary data.
    if encoding in _CODE_PAGES and found["confidence"] < _LEAST_CONFIDENCE:
        return "utf-8"
    return encoding


def _recoded(data: bytes, encoding: str, errors: str, advice: Problem) -> bytes:
    pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    text = io.BytesIO()
    try:
        for piece in codecs.iterdecode(pieces, encoding, errors):
            text.write(piece.encode(errors=errors))
    except UnicodeError as error:
        line = text.getvalue().count(b"\n") + 1
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise Problem(
            "Line {line} is not valid {encoding} text. {advice}"
            " Unpack an archive, and save XLSX or DOCX as text.",
            line=line,
            encoding=encoding.upper().removesuffix("-SIG"),
            advice=advice,
        ) from None
    if encoding in ("ascii", "utf-8"):
        return data  # The caller holds these bytes already, so the copy can go.
    return text.getvalue()


def _sample_word(text: bytes) -> str:
    """Return an early word with many non-ASCII letters. Quotes and dashes prove little."""
    matches = islice(_NON_ASCII_WORD.finditer(text), 100)
    words = [match[0][:60].decode(errors="ignore") for match in matches]
    return max(words, key=_count_non_ascii_letters, default="")


def _count_non_ascii_letters(word: str) -> int:
    return sum(char.isalpha() and not char.isascii() for char in word)


def even_lines(data: bytes) -> bytes:
    """Give UTF-8 one kind of line end and no byte-order marks. Refuse it if it holds a NUL."""
    data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        raise Problem(
            "Line {line} holds a NUL character: the file is binary. Save it as text.",
            line=data.count(b"\n", 0, data.index(b"\0")) + 1,
        )
    # Joined files have a mark at the start of each part, and `copy` ends them with Ctrl-Z.
    return _BYTE_ORDER_MARKS.sub(b"", data).removesuffix(b"\x1a")


def lines_of(text: bytes) -> Iterator[str]:
    """Decode UTF-8 a line at a time. A list of short lines would take six times the file's size."""
    return (line.decode(errors="surrogatepass") for line in io.BytesIO(text))
