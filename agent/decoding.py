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
_UTF8_LETTERS = re.compile(rb"(?:[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2,3})++")
_CYRILLIC_WORD = re.compile(rb"\B[\xc0-\xff]{2,}+\B")
_BYTE_ORDER_MARKS = re.compile(rb"^(?:\xef\xbb\xbf)+", re.MULTILINE)


def decode_text(data: bytes) -> str:
    return even_lines(as_utf8(data, "strict")[0]).decode()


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
    encoding = found["encoding"] or ""
    if not encoding or (encoding.startswith("cp") and _would_be_garbled(data, encoding)):
        encoding = "utf-8"  # Which refuses it, at the line that is not text.
    file, out = io.BytesIO(data), io.BytesIO()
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


def even_lines(text: bytes) -> bytes:
    """UTF-8 with one kind of line end, no byte-order marks, and no NUL."""
    text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in text:
        raise Problem(
            "Line {line} holds a NUL character: the file is binary. Save it as text.",
            line=text.count(b"\n", 0, text.index(b"\0")) + 1,
        )
    # Joined files have a mark at the start of each part, and `copy` ends them with Ctrl-Z.
    return _BYTE_ORDER_MARKS.sub(b"", text).removesuffix(b"\x1a")


def _would_be_garbled(data: bytes, code_page: str) -> bool:
    """Any bytes decode in a code page, so a wrong guess raises nothing by itself.

    chardet names one for UTF-8 with a damaged byte, and a Western one for Russian among English.
    """
    in_utf8 = sum(len(letters[0]) for letters in _UTF8_LETTERS.finditer(data))
    is_damaged_utf8 = 2 * in_utf8 >= len(data.translate(None, bytes(range(128))))
    return is_damaged_utf8 or bool(_CYRILLIC_WORD.search(data)) != (code_page == "cp1251")
