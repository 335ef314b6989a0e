"""One spelling for texts that are compared or searched."""

import re
import unicodedata

_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", unescaped(text)).casefold().replace("ё", "е")


def unescaped(text: str) -> str:
    """Tools often return JSON in which everything but ASCII is escaped."""
    if "\\" not in text:
        return text
    return _JSON_ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
