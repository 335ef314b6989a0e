"""Text out of a file, as editors and spreadsheets save it."""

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
_SIGNATURES = {
    b"PK\x03\x04": "ZIP/XLSX/DOCX",
    b"\xd0\xcf\x11\xe0": "XLS/DOC",
    b"%PDF-": "PDF",
    b"{\\rtf": "RTF",
    b"\x1f\x8b": "gzip",
    b"SQLite format 3\x00": "SQLite",
    b"PAR1\x15": "Parquet",
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
}
_PIECE = 65_536


def decode_text(data: bytes) -> str:
    return "".join(text_pieces(data, encoding_of(data)))


def encoding_of(data: bytes) -> str:
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise Problem(
                "The file is in {kind} format, not plain text. Unpack it or save it as text.",
                kind=kind,
            )
    # The sample starts where the encodings begin to differ, since a whole file takes much memory.
    telling = re.search(rb"[\x80-\xff]", data)
    start = max(telling.start() // 4 * 4 - 200, 0) if telling else 0
    # A terminal's colours and a closing Ctrl-Z would pass for binary data.
    sample = data[start : start + _PIECE].replace(b"\x1b[", b"").removesuffix(b"\x1a")
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"  # Decoding then names the line that is not text.


def text_pieces(data: bytes, encoding: str, errors: str = "strict") -> Iterator[str]:
    """The text in small pieces, with one kind of line end, no byte-order marks, and no NUL."""
    file = io.BytesIO(data)
    stream, line = io.TextIOWrapper(file, encoding, errors, newline="\n"), 1
    try:
        while text := stream.read(_PIECE) + stream.readline(_PIECE):
            text += stream.readline(2) if text.endswith("\r") else ""
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
            # Joined files have a mark at the start of each part, and `copy` ends them with Ctrl-Z.
            text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
            if "\0" in text:
                raise Problem(
                    "Line {line} holds a NUL character: the file is binary. Save it as text.",
                    line=line + text.count("\n", 0, text.index("\0")),
                )
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        raise Problem(
            "Line {line} is not valid {encoding} text. Save the file again as UTF-8.",
            line=data.count(b"\n", 0, file.tell() - len(error.object) + error.start) + 1,
            encoding=error.encoding.upper(),
        ) from None
