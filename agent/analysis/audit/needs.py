"""Whether a value was needed while it was missing. This is a guess from shared words."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

from ...middleware.values import Message
from ...values import Step
from ..matching import mentions
from ..reasons import Place, Reason
from ..requests import Answer
from ..search import Search
from .questions import Question, is_complaint, questions_in
from .statements import VAGUE_TERMS, Spotter, Statement, arrivals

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


@dataclass(slots=True)
class Suspect:
    """A value that was missing for a time, which may or may not count as a loss."""

    absence: Absence
    checkpoint: str
    blame: Callable[[], tuple[Place, Reason]]
    """This is called only for the value that heads a loss, since it takes time."""
    is_harm: bool = True
    """If false, it counts only if it was needed."""
    need: Need = Need.NONE

    @property
    def statement(self) -> Statement:
        return self.absence.statement

    @property
    def counts(self) -> bool:
        return self.is_harm or self.need >= Need.ASKED


@dataclass(frozen=True, eq=False)
class _Input:
    """A message of the user's, and what came around it."""

    turn: int
    message: Message
    prompt: str
    """The assistant's text just before it."""

    @cached_property
    def questions(self) -> list[Question]:
        return questions_in(self.message.text)

    @cached_property
    def agents_questions(self) -> list[Question]:
        return questions_in(self.prompt)

    @cached_property
    def is_complaint(self) -> bool:
        return is_complaint(self.message.text)


class _LaterInputs:
    """Finds the user's messages that bear on a value, among those said while it was missing."""

    def __init__(self, inputs: Sequence[_Input], search: Search) -> None:
        self._by_fact: dict[str, list[_Input]] = defaultdict(list)
        self._by_term: dict[str, list[_Input]] = defaultdict(list)
        self._complaints = [said for said in inputs if said.is_complaint]
        for said in inputs:
            for fact in search.in_message(said.message):
                self._by_fact[fact].append(said)
            for term in set().union(*(question.terms for question in said.questions)) - VAGUE_TERMS:
                self._by_term[term].append(said)

    def repeating(self, absence: Absence) -> list[_Input]:
        return list(_during(absence, self._by_fact.get(absence.statement.text, ())))

    def complaining(self, absence: Absence) -> list[_Input]:
        return list(_during(absence, self._complaints))

    def asking(self, absence: Absence) -> Iterator[tuple[int, frozenset[str]]]:
        """Yield each question's turn, and the terms that it shares with the value."""
        if not self._by_term:
            return  # This spares working out the label.
        label = absence.statement.label - VAGUE_TERMS
        for term in label & self._by_term.keys():
            for said in _during(absence, self._by_term[term]):
                for question in said.questions:
                    is_about_it = question.is_about(label, absence.statement.noun)
                    if is_about_it and said.turn != absence.last_turn:
                        yield said.turn, label & question.terms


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
        first_turn = min(each.first_turn for each in absences)
        search = Search({each.statement.text for each in absences}, self._spotter.index)
        later = _LaterInputs([said for said in self._inputs if said.turn >= first_turn], search)
        had = cache(lambda answer: search.in_messages(answer.input.certain))

        def lacked(absence: Absence, turn: int) -> bool:
            answer = self._answers.get(turn)
            if absence.is_in_reach and not (answer and answer.input.is_exact):
                return False
            return answer is None or absence.statement.text not in had(answer)

        def need_of(absence: Absence) -> Need:
            repeats = later.repeating(absence)
            need = Need.REPEATED if repeats else Need.NONE
            if absence.statement.role == "user":
                for said in (*repeats, *later.complaining(absence)):
                    if lacked(absence, said.turn - 1) or lacked(absence, said.turn):
                        need = max(need, _need_shown_by(said, absence, said in repeats))
            for turn, shared in later.asking(absence):
                if lacked(absence, turn) and not self._has_rival(absence.statement, turn, shared):
                    return max(need, Need.ASKED)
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

    def _has_rival(self, statement: Statement, turn: int, shared: frozenset[str]) -> bool:
        """Return whether the turn had another value that the question may as well be about."""
        # The value itself is no rival, and nor is one that was stated together with it.
        sentence = f"{statement.value.before}{statement.text}{statement.value.after}"
        for noun in shared:
            for rival in self._rivals(turn).get(noun, ()):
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
    statement, questions = absence.statement, said.agents_questions
    is_about_it = any(question.is_about(statement.label, statement.noun) for question in questions)
    if not said.is_complaint:
        return Need.RETOLD if is_about_it else Need.REPEATED
    if is_about_it or (repeats_it and questions):
        return Need.COMPLAINED
    if absence.is_in_reach and not repeats_it:
        return Need.NONE
    # A protest that names nothing may be about any value that is gone.
    return Need.RETOLD if questions else Need.ASKED
