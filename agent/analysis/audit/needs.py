"""Whether a value was needed while it was missing. This is a guess from shared words."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

from ...middleware.text import (
    QUESTION_WORDS,
    REQUEST_WORDS,
    fold,
    plain,
    sentences_of,
    terms_of,
    words_of,
)
from ...middleware.values import Message
from ...values import Step
from ..matching import mentions
from ..requests import Answer
from ..search import Search
from .statements import VAGUE_TERMS, Spotter, Statement, arrivals

_ASKING_WORDS = (QUESTION_WORDS | REQUEST_WORDS).union(
    ("remember", "again", "forgot", "забыл", "забыла")
) - {"name"}
_WHO_AM_I = re.compile(r"\bwho (?:am i|i am)\b|\bкто я\b", re.IGNORECASE)
_TOLD = r"(?:told|said|gave|given|provided|mentioned|sent|shared|typed|answered|wrote)"
_TOLD_IN_RUSSIAN = r"(?:говорил|сказал|(?:на)?писал|назы?вал|да(?:ва)?л|сообщ[аи]л|указ(?:ыв)?ал)"
_COMPLAINT = re.compile(
    rf"\b(?:(?:already|just|as i|like i) {_TOLD}|{_TOLD}(?: \w+){{0,4}} (?:already|earlier|before)"
    rf"|i(?:'ve| have)? (?:told|gave|given) (?:it to )?you|you forgot|you(?:'ve| have) forgotten"
    rf"|(?:уже|же|ведь|только что)(?: \w+){{0,2}} {_TOLD_IN_RUSSIAN}|[тв]ы забыл)"
)
# Only this many messages are tried for each word, so that a long chat takes linear time.
_MOST_TRIES = 50


class Need(IntEnum):
    """How strong the sign is that a missing value was needed."""

    NONE = 0
    REPEATED = 1
    """The user said it again."""
    ASKED = 2
    """The user asked for it."""
    RETOLD = 3
    """The agent asked for it, and the user said it again."""
    COMPLAINED = 4
    """The agent asked, and the user protested at having said it already."""


class Absence(NamedTuple):
    """The turns in which a value was missing. It was back at some point of the last one."""

    statement: Statement
    first_turn: int
    last_turn: int | None = None
    is_in_reach: bool = False
    """Whether the agent could fetch the value. Then only a call's record shows that it did not."""
    earlier_texts: Collection[str] = ()
    """A message with one of these texts only starts an exchange over, and asks for nothing lost."""


@dataclass(frozen=True, eq=False)
class _Input:
    """A message of the user's, and what came around it."""

    turn: int
    message: Message
    prompt: str
    """The assistant's text just before it."""

    @cached_property
    def prompt_terms(self) -> set[str]:
        return set(terms_of(self.prompt))

    @cached_property
    def asked_terms(self) -> set[str]:
        text = self.message.text
        terms = set(terms_of("name имя")) if _WHO_AM_I.search(text) else set()
        for sentence in sentences_of(text):
            if not _ASKING_WORDS.isdisjoint(map(plain, words_of(sentence))):
                terms.update(terms_of(sentence))
        return terms - VAGUE_TERMS

    @cached_property
    def is_complaint(self) -> bool:
        return _COMPLAINT.search(fold(self.message.text).replace("’", "'")) is not None


class Dialogue:
    """What the user said along a thread's line, and the call that answered each turn."""

    def __init__(self, spotter: Spotter, line: Sequence[Step], answers: Sequence[Answer]) -> None:
        self._spotter = spotter
        self._line = line
        self._answers = {answer.turn: answer for answer in answers}
        self._rivals = cache(self._stated_by_noun)

    def needs(self, absences: Sequence[Absence]) -> list[Need]:
        if not absences:
            return []
        search = Search({each.statement.text for each in absences}, self._spotter.index)
        had = cache(lambda answer: search.in_messages(answer.input.certain))
        first_turn = min(each.first_turn for each in absences)
        repeating: dict[str, list[_Input]] = defaultdict(list)
        asking: dict[str, list[_Input]] = defaultdict(list)
        inputs = [said for said in self._inputs if said.turn >= first_turn]
        for said in inputs:
            for fact in search.in_message(said.message):
                repeating[fact].append(said)
            for term in said.asked_terms:
                asking[term].append(said)
        complaints = [said for said in inputs if said.is_complaint]

        def lacked(absence: Absence, turn: int) -> bool:
            answer = self._answers.get(turn)
            if absence.is_in_reach and not (answer and answer.input.is_exact):
                return False
            return answer is None or absence.statement.text not in had(answer)

        def need_of(absence: Absence) -> Need:
            statement = absence.statement
            repeats = list(_during(absence, repeating.get(statement.text, ())))
            need = Need.REPEATED if repeats else Need.NONE
            if statement.role == "user":
                for said in (*repeats, *_during(absence, complaints)):
                    if lacked(absence, said.turn - 1):
                        need = max(need, _need_shown_by(said, absence, said in repeats))
            if need >= Need.ASKED or not asking:
                return need
            for term in statement.label & asking.keys():
                for said in _during(absence, asking[term]):
                    if lacked(absence, said.turn) and not self._has_rival(statement, said):
                        return Need.ASKED
            return need

        return [need_of(absence) for absence in absences]

    @cached_property
    def _inputs(self) -> list[_Input]:
        inputs, prompt, seen = [], "", set()
        for step, message in arrivals(self._line):
            if message.role == "assistant":
                prompt = message.text
            elif message.role == "user" and not message.summary:
                is_edit = message.id in seen and any(m.id == message.id for m in step.before)
                if not is_edit:
                    inputs.append(_Input(step.turn, message, prompt))
                seen.add(message.id)
        return inputs

    def _has_rival(self, statement: Statement, said: _Input) -> bool:
        """Return whether the turn had another value that the question may as well be about."""
        shared = statement.label & said.asked_terms
        # The value itself is no rival, and nor is one that was stated together with it.
        sentence = f"{statement.value.before}{statement.text}{statement.value.after}"
        for noun in shared:
            for rival in self._rivals(said.turn).get(noun, ()):
                can_replace = rival.role == "user" or statement.role != "user"
                if can_replace and shared <= rival.label and not mentions(sentence, rival.text):
                    return True
        return False

    def _stated_by_noun(self, turn: int) -> dict[str | None, list[Statement]]:
        """Return the values that a turn's last call read or wrote."""
        if answer := self._answers.get(turn):
            step = self._line[min(answer.state, len(self._line) - 1)]
            messages = list(answer.input.offered or step.before)
            if answer.reply:
                messages.append(answer.reply)
        else:
            at = bisect_right(self._line, turn, key=lambda step: step.turn)
            messages = list(self._line[at - 1].after)
        stated = defaultdict(list)
        for message in messages:
            for statement in self._spotter.in_message(message):
                stated[statement.noun].append(statement)
        return stated


def _during(absence: Absence, inputs: Sequence[_Input]) -> Iterator[_Input]:
    start = bisect_left(inputs, absence.first_turn, key=lambda said: said.turn)
    source = absence.statement.source
    for said in inputs[start : start + _MOST_TRIES]:
        if absence.last_turn is not None and said.turn > absence.last_turn:
            return
        is_source = source is not None and said.message.id == source.id
        if not is_source and said.message.text not in absence.earlier_texts:
            yield said


def _need_shown_by(said: _Input, absence: Absence, repeats_it: bool) -> Need:
    """Judge a message that repeats a value of the user's, or protests, by what the agent said."""
    is_about_it = not absence.statement.label.isdisjoint(said.prompt_terms)
    if not said.is_complaint:
        return Need.RETOLD if is_about_it else Need.REPEATED
    if is_about_it or (repeats_it and "?" in said.prompt):
        return Need.COMPLAINED
    # A protest that names nothing may be about any value that is gone.
    return Need.ASKED if repeats_it or not absence.is_in_reach else Need.NONE
