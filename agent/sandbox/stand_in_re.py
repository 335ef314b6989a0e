"""`re` as a visitor's code sees it. Like `stand_ins.py`, this runs only inside the sandbox.

Monty's own `sub` silently misreads replacements such as `\\1XXXX`, and takes no function.
Its `$` does not match before a last line break.
"""

import re as monty
from typing import Any

_PATTERN_PARTS = r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|."
_TEMPLATE_PARTS = r"(?s)\\g<(\w+)>|\\([1-9][0-9]?)|\\(.)|([^\\]+)"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "v": "\v", "a": "\a", "b": "\b", "\\": "\\"}


def expand(template: str, match: Any) -> str:
    """Fill a replacement's group references and escapes, as Python's `Match.expand` does."""
    pieces = []
    for name, number, escaped, plain in monty.findall(_TEMPLATE_PARTS, template):
        group = name or number
        if group:
            pieces.append(match.group(int(group) if group.isdigit() else group) or "")
        elif escaped.isascii() and escaped.isalnum() and escaped not in _ESCAPES:
            raise monty.error(f"bad escape \\{escaped}")
        else:
            pieces.append(plain or _ESCAPES.get(escaped, "\\" + escaped))
    return "".join(pieces)


def is_multiline(pattern: str, flags: int) -> bool:
    return bool(flags & monty.M or monty.search(r"\(\?[a-z]*m", pattern))


class Pattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        if "$" in pattern and not is_multiline(pattern, flags):
            parts = monty.findall(_PATTERN_PARTS, pattern)
            pattern = "".join([r"(?=\n?\Z)" if part == "$" else part for part in parts])
        self._compiled = monty.compile(pattern, flags)

    def _whole(self, position: tuple[int, ...]) -> Any:
        """Return Monty's pattern, which can search only a whole string."""
        if position:
            raise NotImplementedError("a pattern's pos and endpos")
        return self._compiled

    def search(self, string: str, *position: int) -> Any:
        return self._whole(position).search(string)

    def match(self, string: str, *position: int) -> Any:
        return self._whole(position).match(string)

    def fullmatch(self, string: str, *position: int) -> Any:
        return self._whole(position).fullmatch(string)

    def findall(self, string: str, *position: int) -> Any:
        return self._whole(position).findall(string)

    def finditer(self, string: str, *position: int) -> Any:
        return iter(self._whole(position).finditer(string))

    def split(self, string: str, maxsplit: int = 0) -> Any:
        return self._compiled.split(string, maxsplit)

    def subn(self, repl: Any, string: str, count: int = 0) -> tuple[str, int]:
        matches = list(self.finditer(string))
        if count:
            matches = matches[:count]
        pieces = []
        end = 0
        for match in matches:
            new = expand(repl, match) if isinstance(repl, str) else repl(match)
            pieces += [string[end : match.start()], new or ""]
            end = match.end()
        return "".join(pieces) + string[end:], len(matches)

    def sub(self, repl: Any, string: str, count: int = 0) -> str:
        return self.subn(repl, string, count)[0]


class ReModule:
    def __init__(self) -> None:
        for name in ("I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL", "error", "Match"):
            setattr(self, name, getattr(monty, name))
        self.U = self.UNICODE = 0

    def escape(self, pattern: str) -> str:
        return monty.escape(pattern)

    def compile(self, pattern: Any, flags: int = 0) -> Pattern:
        return pattern if isinstance(pattern, Pattern) else Pattern(pattern, flags)

    def search(self, pattern: Any, string: str, flags: int = 0) -> Any:
        return self.compile(pattern, flags).search(string)

    def match(self, pattern: Any, string: str, flags: int = 0) -> Any:
        return self.compile(pattern, flags).match(string)

    def fullmatch(self, pattern: Any, string: str, flags: int = 0) -> Any:
        return self.compile(pattern, flags).fullmatch(string)

    def findall(self, pattern: Any, string: str, flags: int = 0) -> Any:
        return self.compile(pattern, flags).findall(string)

    def finditer(self, pattern: Any, string: str, flags: int = 0) -> Any:
        return self.compile(pattern, flags).finditer(string)

    def split(self, pattern: Any, string: str, maxsplit: int = 0, flags: int = 0) -> Any:
        return self.compile(pattern, flags).split(string, maxsplit)

    def sub(self, pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> str:
        return self.compile(pattern, flags).sub(repl, string, count)

    def subn(self, pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> Any:
        return self.compile(pattern, flags).subn(repl, string, count)


EXPORTS = {"re": ReModule()}
