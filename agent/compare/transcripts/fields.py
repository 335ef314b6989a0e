"""A record's fields, however their names are spelled."""

from typing import Any

from .names import fold
from .notes import Notes


class JsonObject(dict[str, Any]):
    __slots__ = ("line",)

    def __init__(self, line: int, /, **fields: Any) -> None:
        super().__init__(fields)
        self.line = line


class Fields:
    """What is never taken gets reported."""

    def __init__(self, source: JsonObject) -> None:
        self.source, self.line = source, source.line
        self._left: dict[str, str] = {}
        for name in source:
            key = fold(name)
            self._left[f"{key} {name}" if key in self._left else key] = name

    def has(self, *keys: str) -> bool:
        return not self._left.keys().isdisjoint(keys)

    def peek(self, key: str) -> Any:
        return self.source[self._left[key]] if key in self._left else None

    def take(self, *keys: str, of: Any = object) -> Any:
        """The value of the first of these fields that holds something of that type."""
        for key in keys:
            if key in self._left and isinstance(value := self.peek(key), of) and _filled(value):
                del self._left[key]
                return value
        return None

    def take_label(self, *keys: str) -> str:
        """An id or a name."""
        value = self.take(*keys, of=(str, int, float))
        return "" if value is None else str(value).strip()

    def take_object(self, *keys: str) -> "Fields | None":
        return Fields(value) if (value := self.take(*keys, of=JsonObject)) else None

    def report_rest(self, notes: Notes) -> None:
        for key, name in self._left.items():
            if _filled(self.source[name]) and key not in ("id", "type", "object", "lc"):
                notes.unread(name)


def _filled(value: Any) -> bool:
    return value not in (None, "", [], {})
