"""Text out of a file, as editors and spreadsheets save it."""

import codecs
import io
import re
from collections.abc import Iterator

import chardet

from .problems import Problem

# With no list to choose from, short Russian texts are taken for other alphabets.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1251", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
_PIECE_BYTES = 65_536
_BYTE_ORDER_MARKS = re.compile(rb"^(?:\xef\xbb\xbf)+", re.MULTILINE)


def as_utf8(data: bytes, errors: str = "surrogatepass") -> tuple[bytes, str]:
    """Return the text as UTF-8, and the encoding that it had.

    The text never becomes one string, since one emoji would make that take four bytes a letter.
    """
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    encoding = found["encoding"] or "utf-8"  # chardet takes a terminal's colours for binary data.
    pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    text = io.BytesIO()
    try:
        for piece in codecs.iterdecode(pieces, encoding, errors):
            text.write(piece.encode(errors=errors))
    except UnicodeDecodeError as error:
        raise Problem(
            "Line {line} is not valid {encoding} text. Save the file again as UTF-8."
            " Unpack an archive, and save XLSX or DOCX as text.",
            line=text.getvalue().count(b"\n") + error.object.count(b"\n", 0, error.start) + 1,
            encoding=error.encoding.upper(),
        ) from None
    if encoding in ("ascii", "utf-8"):
        return data, encoding  # The caller holds these bytes already, so the copy can go.
    return text.getvalue(), encoding


def guess_note(encoding: str) -> Problem | None:
    """Return a warning for a code page. Any bytes decode in one, so a wrong guess is silent."""
    if not encoding.startswith("cp"):
        return None
    return Problem(
        "The file is not UTF-8, and was read as Windows-{page}, which is a guess."
        " If its letters look wrong, save it as UTF-8.",
        page=encoding.removeprefix("cp"),
    )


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
