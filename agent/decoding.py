"""Text out of a file, as editors and spreadsheets save it."""

import io
import re

import chardet

from .problems import Problem

# With no list to choose from, short Russian texts are taken for other alphabets.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1251", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
_BYTE_ORDER_MARKS = re.compile(rb"^(?:\xef\xbb\xbf)+", re.MULTILINE)


def as_utf8(data: bytes, errors: str = "surrogatepass") -> tuple[bytes, str]:
    """The text, and the encoding that it had. By default, a lone surrogate is left to be named.

    Not a string, which one emoji would make take four bytes a letter.
    """
    found = chardet.detect(
        data.replace(b"\x1b[", b""),  # A terminal's colours would pass for binary data.
        max_bytes=len(data) + 1,
        include_encodings=_ENCODINGS,
        compat_names=False,
    )
    encoding, file, out = found["encoding"] or "utf-8", io.BytesIO(data), io.BytesIO()
    stream = io.TextIOWrapper(file, encoding, errors, newline="")
    try:
        while piece := stream.read(65_536):
            out.write(piece.encode(errors=errors))
    except UnicodeDecodeError as error:
        if not (kind := found["mime_type"] or "").startswith(("text/", "application/octet")):
            raise Problem(
                "The file is {kind}, not text. Unpack an archive, and save XLSX or DOCX as text.",
                kind=kind,
            ) from None
        raise Problem(
            "Line {line} is not valid {encoding} text. Save the file again as UTF-8.",
            line=data.count(b"\n", 0, file.tell() - len(error.object) + error.start) + 1,
            encoding=error.encoding.upper(),
        ) from None
    return (data if out.getvalue() == data else out.getvalue()), encoding


def guess_note(encoding: str) -> Problem | None:
    """Any bytes decode in a code page, so a wrong guess raises nothing."""
    said = Problem(
        "The file is not UTF-8, and was read as Windows-{page}, which is a guess."
        " If its letters look wrong, save it as UTF-8.",
        page=encoding[2:],
    )
    return said if encoding.startswith("cp") else None


def even_lines(data: bytes) -> bytes:
    """UTF-8 with one kind of line end, no byte-order marks, and no NUL."""
    data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        raise Problem(
            "Line {line} holds a NUL character: the file is binary. Save it as text.",
            line=data.count(b"\n", 0, data.index(b"\0")) + 1,
        )
    # Joined files have a mark at the start of each part, and `copy` ends them with Ctrl-Z.
    return _BYTE_ORDER_MARKS.sub(b"", data).removesuffix(b"\x1a")
