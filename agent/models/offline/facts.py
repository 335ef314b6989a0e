"""The clauses that a prompt holds: in messages, tool results, summaries and `pin`'s notes."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ...middleware.text import THIRD_PERSON, plain
from ...middleware.values import Message
from ...middleware.wording import SPEAKER_ROLES
from .clauses import clauses_of, sureness_of, without_lead_in
from .meaning import KIND_OF, Clause, analyse, cached_clauses, content_terms, term_of
from .wording import STOCK_PHRASE

SUMMARY_HEADER = "Here is a summary of the conversation to date:"
_LONGEST_TYPED = 500
_INTRODUCTION = re.compile("my name|меня зовут", re.IGNORECASE)
_VALUE = re.compile(r"\d[\w-]*|(?<= )[A-ZА-ЯЁ]\w+")
_BARE_VALUE = re.compile(r"(?i:it['’]s |it is |make that |это )?(\d[\w-]*|[A-ZА-ЯЁ]\w+)")

# These read the lines of a note.
_CELL = r'"(?:[^"\\]|\\.)*"|[^\s"();]+'
_PAIR = re.compile(rf"(?<![\w.])([\w.]+)=({_CELL})")
_TABLE = re.compile(r"(?:\S+\(\)| ).* \[([^\[\]]*)\]:")
_TOOL_LINE = re.compile(r" *(?:[\w.-]+\(.*?\):|(?:[\w.]+: )?[\w.]+=)")
_USER_LABEL = re.compile(r"^(?:user|пользователь)(?: (?!said|сказал)\S+)?: (?=\S+ \S)", re.I)


def clauses_in(messages: Iterable[Message]) -> Iterator[Clause]:
    """Yield everything that the messages state or ask, oldest first."""
    last_said: Clause | None = None
    name = ""
    sureness = {name: 0}
    for message in messages:
        is_paste = len(message.text) > _LONGEST_TYPED and not message.summary
        for at, clause in enumerate(_clauses(message)):
            if last_said and clause.speaker == "user" and not (clause.asks or message.summary):
                clause = _in_context(clause, last_said)
            if clause.user_name:
                given = term_of(plain(clause.user_name.split()[0]))
                is_own = message.role == "system" or (at == 0 and _INTRODUCTION.match(clause.text))
                is_echo = clause.speaker == "assistant" and given in sureness
                if is_echo or (name and is_paste and not is_own):
                    continue  # An echo makes a name no surer, and a pasted text names others.
                sureness[given] = max(sureness.get(given, 0), sureness_of(clause))
                if sureness[given] >= sureness[name]:
                    name = given
                else:
                    # So it is no name after all.
                    clause = analyse(without_lead_in(clause.text), clause.speaker)
            elif message.summary and clause.words and term_of(clause.words[0]) == name:
                # A summary speaks of the user by name.
                clause = replace(clause, personal=True, owners=clause.owners - {name})
            if clause.speaker == "user" and not clause.asks:
                last_said = clause
            yield clause


def _clauses(message: Message) -> Iterable[Clause]:
    if message.role == "tool":
        return read_result(message.text)
    if message.summary:
        return _summary_clauses(message)
    if message.role == "assistant":
        said = clauses_of(message.text, "assistant")
        return (clause for clause in said if not STOCK_PHRASE.search(clause.text))
    return clauses_of(message.text, "system" if message.role == "system" else "user")


def _summary_clauses(message: Message) -> Iterator[Clause]:
    lines = message.text.removeprefix(SUMMARY_HEADER).splitlines()
    if message.summary == "pin":
        lines = lines[1:]  # The first line is the note's header.
    for line in read_note(lines):
        if isinstance(line, Clause):
            yield line
            continue
        last = None
        for clause in clauses_of(line):
            last = _in_context(clause, last) if last else clause
            yield last


def _in_context(clause: Clause, before: Clause) -> Clause:
    """Resolve "no, it's 2087" and "she lives in Rome" by the statement before them."""
    if clause.corrects and (new := _BARE_VALUE.fullmatch(clause.text)):
        is_number = new[1][0].isdigit()
        values = [value for value in _VALUE.findall(before.text) if value[0].isdigit() == is_number]
        if values:
            head, _, tail = before.text.rpartition(values[-1])
            return next(iter(clauses_of(head + new[1] + tail)), clause)
    if clause.personal or clause.owners or THIRD_PERSON.isdisjoint(clause.words[:2]):
        return clause
    if before.user_name or "user" in before.words:
        return replace(clause, personal=True)
    things = before.owners or content_terms(map(plain, before.words))
    kinds = {KIND_OF[thing] for thing in things if thing in KIND_OF}
    return replace(
        clause,
        owners=before.owners,
        terms=clause.terms | things | kinds | before.names,
        antecedent=before.antecedent or before,
    )


def read_note(lines: Iterable[str]) -> Iterator[Clause | str]:
    """Yield a note's or a summary's records as clauses, and its other lines as they are."""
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
        elif SPEAKER_ROLES.get(line.partition(": ")[0]) == "assistant":
            yield from clauses_of(line.partition(": ")[2], "assistant")
        else:
            columns = []
            yield _USER_LABEL.sub("", line)


def fields_of(clause: Clause) -> dict[str, str]:
    """Return the fields of a tool's record. Any other clause has none."""
    return _pairs(clause.text) if clause.speaker == "tool" else {}


@cached_clauses
def read_result(text: str) -> tuple[Clause, ...]:
    """Return a clause for each object in a JSON result, or else the clauses of its text."""
    try:
        return tuple(map(_record, _flat_objects(json.loads(text))))
    except (ValueError, RecursionError):
        return clauses_of(text, "tool")


def _flat_objects(data: object) -> Iterator[dict[str, str]]:
    """Yield each object's plain fields, however deep the object is."""
    if isinstance(data, dict):
        flat = {key: str(item) for key, item in data.items() if not isinstance(item, dict | list)}
        if flat:
            yield flat
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _flat_objects(item)


def _pairs(line: str) -> dict[str, str]:
    return {key: value.strip('"') for key, value in _PAIR.findall(line)}


def _record(fields: Mapping[str, str]) -> Clause:
    """Return a tool's fields as one clause of `key=value` pairs."""
    pairs = []
    for key, value in fields.items():
        if re.search(r"[\s();]", value):
            value = '"' + " ".join(value.split()) + '"'
        pairs.append(f"{key}={value}")
    text = " ".join(pairs)
    return replace(analyse(text.replace("_", " "), "tool"), text=text, personal=False)
