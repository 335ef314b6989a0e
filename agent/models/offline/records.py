"""Tool results as `key=value` statements, read from JSON or from a note's lines."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from .clauses import clauses_of
from .meaning import Clause, analyse, remembered

_CELL = r'"(?:[^"\\]|\\.)*"|[^\s"();]+'
_PAIR = re.compile(rf"(?<![\w.])([\w.]+)=({_CELL})")
_TABLE = re.compile(r"(?:\S+\(\)| ).* \[([^\[\]]*)\]:")
_TOOL_LINE = re.compile(r" *(?:[\w.-]+\(.*?\):|(?:[\w.]+: )?[\w.]+=)")
_USER_LABEL = re.compile(r"^user(?: (?!said)\S+)?: (?=\S+ \S)", re.IGNORECASE)


def read_note(lines: Iterable[str]) -> Iterator[Clause | str]:
    """The records in a summary or in `pin`'s note, and its other lines as they are."""
    columns: list[str] = []
    shared: dict[str, str] = {}
    for line in lines:
        if table := _TABLE.fullmatch(line):
            # A label before a bracket names a group of columns, and has no cell of its own.
            columns = re.findall(_CELL, re.sub(r"[^\s(]+\(", "(", table[1]))
            shared = _pairs(line)
        elif columns and line.startswith(" "):
            cells = (cell.strip('"') for cell in re.findall(_CELL, line))
            yield _record(dict(zip(columns, cells, strict=False)) | shared)
        elif _TOOL_LINE.match(line):
            columns = []
            if pairs := _pairs(line):
                yield _record(pairs)
            else:
                yield from clauses_of(line.partition(": ")[2].strip('"'), "tool")
        elif line.startswith("Assistant: "):
            yield from clauses_of(line.removeprefix("Assistant: "), "assistant")
        else:
            columns = []
            yield _USER_LABEL.sub("", line)


def fields_of(clause: Clause) -> dict[str, str]:
    return _pairs(clause.text) if clause.speaker == "tool" else {}


@remembered
def read_result(text: str) -> tuple[Clause, ...]:
    try:
        return tuple(map(_record, _flat_objects(json.loads(text))))
    except (ValueError, RecursionError):
        return clauses_of(text, "tool")


def _flat_objects(data: object) -> Iterator[dict[str, str]]:
    if isinstance(data, dict):
        if flat := {k: str(v) for k, v in data.items() if not isinstance(v, dict | list)}:
            yield flat
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _flat_objects(item)


def _pairs(line: str) -> dict[str, str]:
    return {key: value.strip('"') for key, value in _PAIR.findall(line)}


def _record(fields: Mapping[str, str]) -> Clause:
    text = " ".join(
        f'{key}="{" ".join(value.split())}"' if re.search(r"[\s();]", value) else f"{key}={value}"
        for key, value in fields.items()
    )
    return replace(analyse(text.replace("_", " "), "tool"), text=text, personal=False)
