"""Telling a person where a file went wrong, and what of it was not carried over."""

from collections import Counter

from ...problems import Problem

MAX_NOTES = 30
MAX_NAMES = 20
_MOST_KEPT = 1_000


def at_line(line: int, cause: Problem) -> Problem:
    return Problem("Line {line}: {cause}", line=line, cause=cause)


def excerpt(value: object) -> str:
    """Enough of a value to recognise it by, on one printable line."""
    text = str(value).strip()
    shown = "".join(char if char.isprintable() else " " for char in text[:60])
    return shown + "…" * (len(text) > 60)


class Notes:
    """Says each thing once, with its first line and how often it happened."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[int, Problem]] = {}
        self._counts: Counter[str] = Counter()
        self._unread: dict[str, None] = {}
        self._further = 0

    def add(self, line: int, cause: Problem) -> None:
        key = str(cause)
        if key in self._first or len(self._first) < _MOST_KEPT:
            self._first.setdefault(key, (line, cause))
            self._counts[key] += 1
        else:
            self._further += 1

    def left_out(self, line: int, kind: object) -> None:
        self.add(line, Problem("An item of type “{kind}” was left out.", kind=excerpt(kind)))

    def discarded(self, line: int) -> None:
        self.add(line, Problem("A message that was edited or regenerated was left out."))

    def unread(self, name: str) -> None:
        """A field or column that holds something, and that no message needs."""
        if len(self._unread) <= MAX_NAMES:
            self._unread[name] = None

    def problems(self) -> tuple[Problem, ...]:
        found = []
        for line, cause in sorted(self._first.values(), key=lambda note: note[0])[:MAX_NOTES]:
            note, count = at_line(line, cause), self._counts[str(cause)]
            if count > 1:
                note = Problem("{note} Times in all: {count}.", note=note, count=count)
            found.append(note)
        if (further := len(self._first) + self._further - MAX_NOTES) > 0:
            found.append(Problem("Further notes: {count}.", count=further))
        if names := list(self._unread):
            shown = ", ".join(map(excerpt, names[:MAX_NAMES])) + ", …" * (len(names) > MAX_NAMES)
            found.append(Problem("These fields or columns were not read: {names}.", names=shown))
        return tuple(found)
