"""Keys, paths and addresses, as their shapes and their names tell them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from ..workspace.database.base import SCOPE_END

SHORTEST_KEY = 8

_KEY_NAMES = (
    r"(?:api|access|secret|private|openai|anthropic|license)[_-]?key|client[_-]?secret"
    r"|(?:api|access|auth|bearer|bot|refresh|session)[_-]?token|passw(?:or)?d|authorization"
    r"|_(?:pass|pwd|secret|token)|session_?id"
)
_PRIVATE_NAME = re.compile(
    rf"(?i)(?:{_KEY_NAMES}|(?<![a-z])(?:token|dsn|cookie)|_secret|credentials?"
    r"|base[_-]?url|api[_-]?base|(?:database|db)[_-]?ur[li]|connection[_-]?string)$"
)
KEYS = re.compile(
    r"(?:\b|(?<=\\n))(?:(?:sk-|AIza|gh[pousr]_|github_pat_|xox[abps]-|lsv2_|gsk_|hf_|tvly-|xai-"
    r"|[sr]k_(?:live|test)_)[\w*-]{12,}|AKIA[A-Z\d]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<!\d)\d{8,10}:[\w-]{30,}|(?<=hooks\.slack\.com/)[\w/]+|(?<=/api/webhooks/)[\w/-]+"
    r"|(?<=Bearer )[\w.~+/=-]{12,}|(?<=://)[^/\s]+(?=@)"
    r"|\b(?:postgres(?:ql)?|mysql|mongodb|redis|sqlite)(?:\+\w+)?://[^\s\"'\\]+"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
)
"""Keys that their own shape gives away, the password in a URL, and a database's URL."""
NAMED_KEY = re.compile(
    rf"(?i)((?:{_KEY_NAMES}|[?&](?:key|token))(?:\\?[\"']\s*:|\s*=|(?<=key):)\s*(?:\\?[\"'])?)"
    rf"(?![\w.]+[(\[])[^\s\"'\\&,;)]{{{SHORTEST_KEY},}}"
)
"""A value after a key's name, as in JSON or in a URL. The first group is all but the value.

A call or a subscript, such as `os.environ[...]`, is code and no key.
"""
TOLD_PASSWORD = re.compile(
    r"(?i)((?:password|пароль)(?: is|\s*[:—-])?\s+)(?=[^\s\d]*\d)[^\s\"'\\]{5,}(?<![.,])"
)
"""A password in a sentence. A digit tells it from a word such as "wrong"."""

_FOLDERS = "home|Users|root|tmp|var|private|mnt|mount|media|opt|srv|usr|etc|app|data|work(?:space)?"


def _paths(folder: str) -> re.Pattern[str]:
    start = rf"(?:/(?:{folder})/|~/|[A-Za-z]:(?:\\|/(?!/))|file://)"
    # Only a path in quotes can be told to go on past a space, and none goes on past its extension.
    quoted = rf"(?<=[\"']){start}(?:(?!\.\w{{1,5}}\s)[^\"'\n]){{1,300}}(?=[\"'])"
    return re.compile(rf"{quoted}|(?:(?<![\w/.])|(?<=\\n)){start}[^\s\"'<>),;]*[^\s\"'<>),;.:]")


MACHINE_PATHS = _paths(_FOLDERS)
"""Paths that start as a computer's own do. An agent's virtual files and a site's pages do not."""
ADDRESSES = re.compile(
    _paths(r"[\w.-]+").pattern
    + r"|\b\w{2,20}://[^\s\"'<>)]+|(?<=host=')[^']+|(?<=server at \")[^\"]+"
    + r"|(?<![\w./\\-])[\w.-]+(?:[/\\]+[\w.-]+)+\.[a-z]\w{0,5}\b|\b\d{1,3}(?:\.\d{1,3}){3}\b"
)
"""Any path, URL or host. They are looked for only in errors, and in a model's name."""


def is_private_name(name: object) -> bool:
    """Return whether a field, a setting or a variable of that name holds a key or an address."""
    return isinstance(name, str) and _PRIVATE_NAME.search(name) is not None


def keys_in_environment() -> Iterator[str]:
    for name, value in os.environ.items():
        # A short value, such as the password `postgres`, may as well be a word of the conversation.
        if is_private_name(name) and len(value) >= 12:
            yield value


def parts_of_location(location: str) -> Iterator[str]:
    """Yield the ways in which a text could give away a database's path or URL."""
    if "://" not in location:
        if location:
            yield os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111
        return
    yield location
    with suppress(ValueError):
        password = urlsplit(location).password or ""
        if len(password) >= SHORTEST_KEY:
            yield from (password, unquote(password))


def without_workspace(thread: str) -> str:
    """Return a thread's own id. In a shared database, its workspace's id stands before that."""
    return thread.rpartition(SCOPE_END)[2]
