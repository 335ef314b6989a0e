"""Writing `pin`'s note: `label=value` pairs, and tables where records share their labels."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import TypeAlias

from ..wording import Wording
from .records import ARGUMENTS, UNLABELLED, Entry, Record, values

_PLAIN = re.compile(r"""[^\s"'`()<>;=\\]+""")
_THREE_DIGITS = re.compile(r"\d{3}(?!\d)")
_MISSING = "-"
_FEW_VALUES = 24

_Columns: TypeAlias = dict[str, "_Columns"]


def write_note(entries: Sequence[Entry], wording: Wording) -> str:
    """Return the note. Only this module starts a line, so no tool's text can pass for a user's."""
    lines = [wording.note]
    assistant = wording.speakers["assistant"]
    for entry in entries:
        if entry.tool is None:
            lines += [f"{assistant}: {asked}" for asked in entry.record if asked]
            lines.append(_statement(entry, wording) + _count(entry.times, wording))
    results = (entry for entry in entries if entry.tool is not None)
    for (tool, times), run in groupby(results, key=lambda entry: (entry.tool or "", entry.times)):
        lines += _calls(_quote(tool), [entry.record for entry in run], _count(times, wording))
    return "\n".join(lines)


def _statement(entry: Entry, wording: Wording) -> str:
    user = wording.speakers["user"]
    said = " ".join(values(entry.record))
    if entry.speaker:
        return f"{user} {_quote(entry.speaker)}: {said}"
    # "User: Thanks" would read as the user's name.
    return f"{user}: {said}" if " " in said else f"{user} {wording.said}: {said}"


def _count(times: int, wording: Wording) -> str:
    return f" [{wording.times.format(count=times)}]" if times > 1 else ""


def _calls(tool: str, records: Sequence[Record], count: str) -> Iterator[str]:
    # Pairs are easier to read than a table, and for a few values they cost little more.
    has_many = sum(1 for record in records for _ in values(record)) > _FEW_VALUES
    if not count and has_many and _is_table(records):
        yield from _table(f"{tool}()", records, "")
        return
    for record in records:
        returned = dict(record)
        asked = returned.pop(ARGUMENTS, [])
        listed = " ".join(map(_pairs, asked)) if isinstance(asked, list) else _quote(asked)
        first, *inner = _record(f"{tool}({listed})", returned, "")
        yield first + count
        yield from inner


def _record(title: str, record: Record, indent: str) -> Iterator[str]:
    """Yield one line of pairs, then indented lines for each list of records inside."""
    lists = {label: v for label, v in record.items() if isinstance(v, list) and _is_listing(v)}
    rest = {label: value for label, value in record.items() if label not in lists}
    yield f"{indent}{title}: {_pairs(rest)}".rstrip()
    for label, rows in lists.items():
        if _is_table(rows):
            yield from _table(_quote(label), rows, indent + " ")
        else:
            for row in rows:
                yield from _record(_quote(label), row, indent + " ")


def _table(title: str, rows: Sequence[Record], indent: str) -> Iterator[str]:
    shared, rows = _hoist(rows)
    columns = _columns(rows)
    if shared:
        title += f" all({_pairs(shared)})"
    yield f"{indent}{title} [{_header(columns)}]:"
    yield from (f"{indent} {_cells(row, columns)}" for row in rows)


def _is_listing(rows: Sequence[Record]) -> bool:
    """Return whether the rows are several records, or hold several. Single words do not count."""
    fields = [field for row in rows for field in row.items()]
    if len(rows) == 1:
        return any(isinstance(value, list) and _is_listing(value) for _, value in fields)
    return any(label or not isinstance(value, str) or " " in value for label, value in fields)


def _is_table(rows: Sequence[Record]) -> bool:
    """Return whether the rows are alike enough for one header to pay."""
    labels = {label for row in rows for label in row}
    cells = len(labels) * len(rows)
    return len(rows) > 1 and UNLABELLED not in labels and 2 * sum(map(len, rows)) > cells


def _hoist(rows: Sequence[Record]) -> tuple[Record, Sequence[Record]]:
    """Return the fields that all the rows share, and the rows without those fields."""
    shared = {k: v for k, v in rows[0].items() if all(row.get(k) == v for row in rows[1:])}
    rest = [{k: v for k, v in row.items() if k not in shared} for row in rows]
    return (shared, rest) if len(rows) > 2 and all(rest) else ({}, rows)


def _columns(rows: Sequence[Record]) -> _Columns:
    nested: dict[str, list[Record]] = {}
    for row in rows:
        for label, value in row.items():
            nested.setdefault(label, []).extend(value if isinstance(value, list) else ())
    return {label: _columns(inner) for label, inner in nested.items()}


def _header(columns: _Columns) -> str:
    return " ".join(
        _quote(label) + (f"({_header(inner)})" if any(inner) else "")
        for label, inner in columns.items()
    )


def _cells(row: Record, columns: _Columns) -> str:
    cells = []
    for label, inner in columns.items():
        value = row.get(label)
        if isinstance(value, list):
            cells.append(f"({'; '.join(_cells(item, inner) for item in value)})")
        else:
            cells.append(_MISSING if value is None else _quote(value))
    line = "".join(cells[:1])
    for previous, cell in pairwise(cells):
        # With a space between them, the cells 2 and 500 would read as the number 2 500.
        could_join = previous[-1].isdigit() and _THREE_DIGITS.match(cell)
        line += ("\t" if could_join else " ") + cell
    return line


def _pairs(record: Record) -> str:
    parts = []
    for label, value in record.items():
        name = _quote(label) if label else ""
        if isinstance(value, list):
            parts.append(f"{name}({'; '.join(map(_pairs, value))})")
        else:
            parts.append(f"{name}={_quote(value)}" if name else _quote(value))
    return " ".join(parts)


def _quote(text: str) -> str:
    if text != _MISSING and _PLAIN.fullmatch(text):
        return text
    return json.dumps(" ".join(text.split()), ensure_ascii=False)
