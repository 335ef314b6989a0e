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
from ..reasons import Place, Reason, blame
from ..requests import Answer
from ..search import Search
from ..table import Lapse, Table
from .statements import VAGUE_TERMS, Spotter, Statement, arrivals
from .wording import Question, is_complaint, questions_in

# Only this many messages are tried for each word, so that a long chat takes linear time.
_MOST_TRIES = 50
# These say whose values can stand in for a missing one. An assistant may have made its own up.
_RIVAL_ROLES = {
    "user": ("user", "system"),
    "system": ("user", "system", "tool"),
    "tool": ("user", "system", "tool"),
    "assistant": ("user", "system", "tool", "assistant"),
}


class Need(IntEnum):
    """How strong the sign is that a missing value was needed."""

    NONE = 0
    REPEATED = 1
    """The user said it again."""
    ASKED = 2
    """The user or the agent asked for it."""
    RETOLD = 3
    """The agent asked for it, and the user said it again."""
    COMPLAINED = 4
    """The agent asked, and the user protested at having said it already."""


class Sign(NamedTuple):
    """The strongest sign that a missing value was needed."""

    need: Need
    turn: int = 0
    """The turn whose answer needed it, if that can be told."""


class Absence(NamedTuple):
    """The turns in which a value was missing. It was back at some point of the last one."""

    statement: Statement
    first_turn: int
    last_turn: int | None = None
    is_in_reach: bool = False
    """Whether the agent could fetch the value. Then only a call's record shows that it did not."""
    earlier_texts: Collection[str] = ()
    """A message with one of these texts only starts an exchange over, and asks for nothing lost."""
    is_strict: bool = False
    """Whether it takes most of a question's words to ask for the value."""
    has_rivals: bool = True
    """Whether a call that had another value of the same thing was well served."""


@dataclass(frozen=True, slots=True)
class Blame:
    """Call it for a lapse's place and reason. It holds no row, since there may be very many."""

    table: Table
    fact: str
    lapse: Lapse

    def __call__(self) -> tuple[Place, Reason]:
        return blame(self.table.row(self.fact), self.lapse)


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
    needed_in: int = 0

    @property
    def statement(self) -> Statement:
        return self.absence.statement

    @property
    def counts(self) -> bool:
        return self.is_harm or self.need >= Need.ASKED


@dataclass(frozen=True, slots=True, eq=False)
class _Said:
    """A message of the user's, or a reply that asks something."""

    turn: int
    message: Message
    questions: Sequence[Question]
    is_complaint: bool = False
    agents_questions: Sequence[Question] = ()
    """What the reply just before a user's message asked."""


class _LaterMessages:
    """Finds the messages that bear on a value, among those said while it was missing."""

    def __init__(self, messages: Sequence[_Said], search: Search) -> None:
        self._by_fact: dict[str, list[_Said]] = defaultdict(list)
        self._by_term: dict[str, list[_Said]] = defaultdict(list)
        self._complaints = [said for said in messages if said.is_complaint]
        for said in messages:
            if said.message.role == "user":
                for fact in search.in_message(said.message):
                    self._by_fact[fact].append(said)
            for term in set().union(*(question.terms for question in said.questions)) - VAGUE_TERMS:
                self._by_term[term].append(said)

    def repeating(self, absence: Absence) -> list[_Said]:
        return list(_during(absence, self._by_fact.get(absence.statement.text, ())))

    def complaining(self, absence: Absence) -> list[_Said]:
        return list(_during(absence, self._complaints))

    def asking(self, absence: Absence) -> Iterator[tuple[int, frozenset[str]]]:
        """Yield each question's turn, and the terms that it shares with the value."""
        if not self._by_term:
            return  # This spares working out the label.
        for term in absence.statement.label & self._by_term.keys():
            for said in _during(absence, self._by_term[term]):
                # An agent asks many things, so one shared word does not count.
                is_strict = absence.is_strict or said.message.role != "user"
                for question in said.questions:
                    shared = question.shared_with(absence.statement, is_strict=is_strict)
                    if shared and said.turn != absence.last_turn:
                        yield said.turn, shared


class Dialogue:
    """What the user said along a thread's line, and the call that answered each turn."""

    def __init__(self, spotter: Spotter, line: Sequence[Step], answers: Sequence[Answer]) -> None:
        self._spotter = spotter
        self._line = line
        self._answers = {answer.turn: answer for answer in answers}
        self._rivals: dict[int, dict[str | None, list[Statement]]] = {}

    def needs(self, absences: Sequence[Absence]) -> list[Sign]:
        if not absences:
            return []
        first_turn = min(each.first_turn for each in absences)
        search = Search((each.statement.fact for each in absences), self._spotter.index)
        later = _LaterMessages([said for said in self._said if said.turn >= first_turn], search)
        had = cache(lambda answer: search.in_messages(answer.input.certain))

        def lacked(absence: Absence, turn: int) -> bool:
            answer = self._answers.get(turn)
            if absence.is_in_reach and not (answer and answer.input.is_exact):
                return False
            return answer is None or absence.statement.text not in had(answer)

        def sign_of(absence: Absence) -> Sign:
            repeats = later.repeating(absence)
            sign = Sign(Need.REPEATED if repeats else Need.NONE)
            if absence.statement.role == "user":
                for said in (*repeats, *later.complaining(absence)):
                    if lacked(absence, said.turn - 1) or lacked(absence, said.turn):
                        need = _need_shown_by(said, absence, said in repeats)
                        sign = max(sign, Sign(need, said.turn - 1))
            for turn, shared in later.asking(absence):
                if lacked(absence, turn) and not self._has_rival(absence, turn, shared):
                    return Sign(max(sign.need, Need.ASKED), turn)
            return sign

        return [sign_of(absence) for absence in absences]

    def turns_with_questions(self) -> dict[int, set[str]]:
        """Return the terms of each turn's questions."""
        terms: dict[int, set[str]] = defaultdict(set)
        for said in self._said:
            for question in said.questions:
                terms[said.turn] |= question.terms
        return terms

    @cached_property
    def asked_terms(self) -> set[str]:
        return set().union(*self.turns_with_questions().values()) - VAGUE_TERMS

    @cached_property
    def _said(self) -> list[_Said]:
        found: list[_Said] = []
        seen: set[str] = set()
        asked: Sequence[Question] = ()
        for step, message in arrivals(self._line):
            is_edit = message.id in seen and any(old.id == message.id for old in step.before)
            seen.add(message.id)
            if is_edit or message.summary:
                continue
            if message.role == "user":
                questions, protests = tuple(questions_in(message.text)), is_complaint(message.text)
                found.append(_Said(step.turn, message, questions, protests, asked))
            elif message.role == "assistant" and not message.tool_calls:
                # "My" and "did" in an agent's question say nothing about the user's past.
                asked = tuple(q._replace(looks_back=False) for q in questions_in(message.text))
                if asked:
                    found.append(_Said(step.turn, message, asked))
        return found

    def _has_rival(self, absence: Absence, turn: int, shared: frozenset[str]) -> bool:
        """Return whether the turn had another value that the question may as well be about."""
        if not absence.has_rivals:
            return False
        statement = absence.statement
        # The value itself is no rival, and nor is one that was stated together with it.
        sentence = f"{statement.value.before}{statement.text}{statement.value.after}"
        if turn not in self._rivals:
            self._rivals[turn] = self._stated_by_noun(turn)
        for noun in shared:
            for rival in self._rivals[turn].get(noun, ()):
                if (
                    rival.role in _RIVAL_ROLES[statement.role]
                    and shared <= rival.label
                    and not mentions(sentence, rival.text)
                ):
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


def _during(absence: Absence, inputs: Sequence[_Said]) -> Iterator[_Said]:
    start = bisect_left(inputs, absence.first_turn, key=lambda said: said.turn)
    source = absence.statement.source
    for said in inputs[start : start + _MOST_TRIES]:
        if absence.last_turn is not None and said.turn > absence.last_turn:
            return
        is_source = source is not None and said.message.id == source.id
        if not is_source and said.message.text not in absence.earlier_texts:
            yield said


def _need_shown_by(said: _Said, absence: Absence, repeats_it: bool) -> Need:
    """Judge a message that repeats a value of the user's, or protests, by what the agent said."""
    questions = said.agents_questions
    is_about_it = any(question.may_ask_for(absence.statement) for question in questions)
    if not said.is_complaint:
        return Need.RETOLD if is_about_it else Need.REPEATED
    if is_about_it or (repeats_it and questions):
        return Need.COMPLAINED
    if absence.is_in_reach and not repeats_it:
        return Need.NONE
    # A protest that names nothing may be about any value that is gone.
    return Need.RETOLD if questions else Need.ASKED
