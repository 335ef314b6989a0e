"""The values that no message had, and that lay in a field or the Store when they were asked for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ...values import Step
from ..fields import texts_of
from ..reasons import Place, culprit
from ..requests import Answer
from ..search import Search
from ..store import UserWrites
from ..table import Table
from .needs import Absence, Blame, Dialogue, Suspect
from .statements import VAGUE_TERMS, Statement, stated_in_item, stated_in_text

_MOST_LINES = 50
"""For each question, only this many lines of the fields are read for values."""


class _Held(NamedTuple):
    statement: Statement
    written: str
    replaced: str | None
    """The ids of the write that stored the value, and of the item's next write."""

    def is_there_at(self, call_id: str) -> bool:
        return self.written < call_id and (self.replaced is None or call_id < self.replaced)


_by_term: WeakKeyDictionary[UserWrites, dict[str, list[_Held]]] = WeakKeyDictionary()


def left_in_fields(
    line: Sequence[Step], answers: list[Answer], dialogue: Dialogue
) -> Iterator[Suspect]:
    """Yield each time that a call lacked a number or a code which an earlier turn left in a field.

    Fields are full of an agent's working notes, so only lines with a question's words are read.
    """
    if not any(answer.input.is_exact for answer in answers):
        return
    fields_before = {step.turn: step.fields_before for step in reversed(line)}
    if not any(fields_before.values()):
        return
    statements: dict[str, tuple[Statement, int]] = {}
    for turn, terms in dialogue.turns_with_questions().items():
        for text in islice(_lines_with(terms - VAGUE_TERMS, fields_before[turn]), _MOST_LINES):
            for statement in stated_in_text(text, "tool"):
                if any(map(str.isdigit, statement.text)):
                    statements.setdefault(statement.text, (statement, turn))
    if not statements:
        return
    table = Table(line, Search(each.fact for each, _ in statements.values()), answers)
    for statement, turn in statements.values():
        row = table.row(statement.text)
        if row.in_messages.bounds:
            continue  # It is judged with the values of the messages.
        for lapse in row.lapses():
            step = culprit(row, lapse)
            absence = Absence(statement, max(turn, step.turn), lapse.back_in_turn, is_in_reach=True)
            yield Suspect(absence, step.checkpoint, Blame(table, row.fact, lapse), is_harm=False)


def _lines_with(terms: set[str], fields: Mapping[str, Any]) -> Iterator[str]:
    # A term is a stem, and so is nearly always the start of its word.
    clue = re.compile("|".join(map(re.escape, terms)), re.IGNORECASE)
    for text in texts_of(list(fields.values())) if terms else ():
        yield from (line for line in text.splitlines() if clue.search(line))


def left_in_store(
    user: UserWrites, line: Sequence[Step], answers: Sequence[Answer], dialogue: Dialogue
) -> Iterator[Suspect]:
    """Yield, for each turn's last call, the stored values that share a word with a question."""
    if not user.all:
        return
    if user not in _by_term:
        _by_term[user] = _index(user)
    last_answers = {answer.turn: answer for answer in answers}
    for turn, terms in dialogue.turns_with_questions().items():
        answer = last_answers.get(turn)
        if not answer or not answer.call:
            continue
        step = line[min(answer.state, len(line) - 1)]
        place = Place(turn, answer.call.node, step.checkpoint)
        held = (each for term in sorted(terms) for each in _by_term[user].get(term, ()))
        there = (each.statement for each in held if each.is_there_at(answer.call.id))
        yield from (_suspect(statement, place) for statement in dict.fromkeys(there))


def _index(user: UserWrites) -> dict[str, list[_Held]]:
    by_term = defaultdict(list)
    next_writes: dict[tuple[str, str], str] = {}
    for write in reversed(user.all):
        item = write.namespace, write.key
        for statement in stated_in_item(write.after):
            for term in statement.label:
                by_term[term].append(_Held(statement, write.id, next_writes.get(item)))
        next_writes[item] = write.id
    return by_term


def _suspect(statement: Statement, place: Place) -> Suspect:
    absence = Absence(statement, place.turn, place.turn + 1, is_in_reach=True)
    return Suspect(absence, place.checkpoint, lambda: (place, "request_edited"), is_harm=False)
