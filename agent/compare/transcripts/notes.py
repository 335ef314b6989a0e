"""Notes that tell a person what a file held and the transcript does not."""

from collections import Counter

from ...problems import Problem

_SHOWN_NOTES = 30
_SHOWN_FIELDS = 20
_EXCERPT_LENGTH = 60


def at_line(line: int, cause: Problem) -> Problem:
    return Problem("Line {line}: {cause}", line=line, cause=cause)


def excerpt(value: object) -> str:
    """Return enough of a value to recognise it by, on one printable line."""
    text = str(value).strip()
    shown = "".join(char if char.isprintable() else " " for char in text[:_EXCERPT_LENGTH])
    if len(text) > _EXCERPT_LENGTH:
        shown += "…"
    return shown


class Notes:
    """Collects notes. Each is said once, with its first line and how often it happened."""

    def __init__(self) -> None:
        self.line = 1
        """The line that is being read. In JSON, it is the first line of the record."""
        self._first: dict[str, tuple[int, Problem]] = {}
        self._counts: Counter[str] = Counter()
        self._unread_fields: list[str] = []

    def add(self, cause: Problem, line: int | None = None) -> None:
        """Add a note on the given line, or else on the line that is being read."""
        text = str(cause)
        self._first.setdefault(text, (line or self.line, cause))
        self._counts[text] += 1

    def left_out(self, kind: object) -> None:
        self.add(Problem("An item of type “{kind}” was left out.", kind=excerpt(kind)))

    def discarded(self, line: int | None = None) -> None:
        self.add(Problem("A message that was edited or regenerated was left out."), line)

    def unread(self, field: str) -> None:
        """Name a field or a column that holds something, and that no message needs."""
        if len(self._unread_fields) <= _SHOWN_FIELDS and field not in self._unread_fields:
            self._unread_fields.append(field)

    def problems(self) -> tuple[Problem, ...]:
        """Return the notes in the order of their lines, and then the unread fields."""
        notes = []
        for line, cause in sorted(self._first.values(), key=lambda note: note[0])[:_SHOWN_NOTES]:
            note = at_line(line, cause)
            count = self._counts[str(cause)]
            if count > 1:
                note = Problem("{note} Times in all: {count}.", note=note, count=count)
            notes.append(note)
        further = len(self._first) - _SHOWN_NOTES
        if further > 0:
            notes.append(Problem("Further notes: {count}.", count=further))
        if self._unread_fields:
            names = ", ".join(map(excerpt, self._unread_fields[:_SHOWN_FIELDS]))
            if len(self._unread_fields) > _SHOWN_FIELDS:
                names += ", …"
            notes.append(Problem("These fields or columns were not read: {names}.", names=names))
        return tuple(notes)
