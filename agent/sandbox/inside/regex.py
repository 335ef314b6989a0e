"""`re` as a visitor's code sees it.

Monty's own `sub` silently misreads replacements such as `\\1XXXX`, and takes no function.
Its `$` does not match before a last line break.
"""

import re as monty
from typing import Any

from .core import EXPORTS, Namespace

VERBOSE = 64
_PATTERN_PARTS = r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|."
_LAYOUT = r"(\\[\s\S]|\[\^?\]?(?:\\.|[^\]\\])*\])|#.*|[ \t\n\r\f\v]+"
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
        if monty.search(r"\(\?[imsx]*a[imsx]*[:)]", pattern):
            raise NotImplementedError("(?a) → [a-zA-Z0-9_]")
        if flags & VERBOSE or pattern.startswith("(?x)"):
            pattern = monty.sub(_LAYOUT, r"\g<1>", pattern)
            flags &= ~VERBOSE
        if "$" in pattern and not is_multiline(pattern, flags):
            parts = monty.findall(_PATTERN_PARTS, pattern)
            pattern = "".join([r"(?=\n?\Z)" if part == "$" else part for part in parts])
        self._compiled = monty.compile(pattern, flags)

    def _whole(self, position: tuple[int, ...]) -> Any:
        """Return Monty's pattern, which can search only a whole string."""
        if position:
            raise NotImplementedError("search(text, start) → search(text[start:])")
        return self._compiled

    def _for_all(self, string: str, position: tuple[int, ...] = ()) -> Any:
        """Return Monty's pattern, unless it may miss one of two matches that start at one place."""
        found = [bool(match.group()) for match in self._compiled.finditer(string)]
        has_choice = "|" in self.pattern or "*?" in self.pattern or "??" in self.pattern
        has_empty = not all(found) or (found and self._compiled.match(""))
        if has_empty and (has_choice or (any(found) and not self.pattern.startswith("^"))):
            raise NotImplementedError("an empty match")
        return self._whole(position)

    def search(self, string: str, *position: int) -> Any:
        return self._whole(position).search(string)

    def match(self, string: str, *position: int) -> Any:
        return self._whole(position).match(string)

    def fullmatch(self, string: str, *position: int) -> Any:
        return self._whole(position).fullmatch(string)

    def findall(self, string: str, *position: int) -> Any:
        return self._for_all(string, position).findall(string)

    def finditer(self, string: str, *position: int) -> Any:
        return iter(self._for_all(string, position).finditer(string))

    def split(self, string: str, maxsplit: int = 0) -> Any:
        return self._for_all(string).split(string, maxsplit)

    def subn(self, repl: Any, string: str, count: int = 0) -> tuple[str, int]:
        # An empty match that is replaced by nothing changes nothing.
        compiled = (
            self._compiled
            if repl == "" and not count and "|" not in self.pattern
            else self._for_all(string)
        )
        matches = list(compiled.finditer(string))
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


def compile_pattern(pattern: Any, flags: int = 0) -> Pattern:
    return pattern if isinstance(pattern, Pattern) else Pattern(pattern, flags)


def searching(method: str) -> Any:
    """Return the module's function for a method that takes only the string."""
    return lambda pattern, string, flags=0: getattr(compile_pattern(pattern, flags), method)(string)


def split_by(pattern: Any, string: str, maxsplit: int = 0, flags: int = 0) -> Any:
    return compile_pattern(pattern, flags).split(string, maxsplit)


def replace_and_count(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> Any:
    return compile_pattern(pattern, flags).subn(repl, string, count)


EXPORTS["re"] = Namespace(
    **{name: searching(name) for name in ("search", "match", "fullmatch", "findall", "finditer")},
    **{name: getattr(monty, name) for name in ("I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL")},
    U=0,
    UNICODE=0,
    X=VERBOSE,
    VERBOSE=VERBOSE,
    Match=monty.Match,
    Pattern=Pattern,
    error=monty.error,
    escape=monty.escape,
    compile=compile_pattern,
    split=split_by,
    sub=lambda *args, **options: replace_and_count(*args, **options)[0],
    subn=replace_and_count,
)
