"""The table behind every verdict: where each fact is held after each step, and which calls had it.

A table covers one line of steps: a branch, or a subgraph's run. State 0 is the state before the
first step, and state `n` is the one after `n` steps. A row holds only the positions at which its
fact came or went, so the table does not grow with the facts times the steps.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..checkpoints.fields import guessed_fields
from ..checkpoints.steps import REQUEST_FIELDS
from ..middleware.values import ARCHIVE_FIELD
from ..values import Step
from .fields import archived_in
from .requests import Answer, Messages, answers_of
from .search import Search

_REQUEST_FIELD = REQUEST_FIELDS[0]
"""This field is written anew for each call, so a fact in it does not count as stored."""


@dataclass(frozen=True, slots=True)
class Spans:
    """A set of positions. Each of the sorted `bounds` starts or ends a stretch of them, in turn."""

    bounds: Sequence[int] = ()

    def __contains__(self, position: int) -> bool:
        return bisect_right(self.bounds, position) % 2 == 1

    def __or__(self, other: "Spans") -> "Spans":
        if not self.bounds or not other.bounds:
            return self if self.bounds else other
        bounds: list[int] = []
        for position in sorted({*self.bounds, *other.bounds}):
            was_inside = len(bounds) % 2 == 1
            if was_inside != (position in self or position in other):
                bounds.append(position)
        return Spans(bounds)

    def stretches(self) -> Iterator[tuple[int, int | None]]:
        """Yield each stretch's first position, and the one after its last if it has an end."""
        for at in range(0, len(self.bounds), 2):
            yield self.bounds[at], self.bounds[at + 1] if at + 1 < len(self.bounds) else None

    def gaps(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Yield the start and the stop of each stretch of that range that is not in the set."""
        while start < stop:
            at = bisect_right(self.bounds, start)
            end = min(self.bounds[at], stop) if at < len(self.bounds) else stop
            if at % 2 == 0:
                yield start, end
            start = end


class _Column:
    """For each fact, the positions at which one place held it."""

    def __init__(self) -> None:
        self._held: set[str] = set()
        self._bounds: dict[str, list[int]] = defaultdict(list)

    def note(self, position: int, facts: set[str], *, keeps_others: bool = False) -> None:
        for fact in facts - self._held if keeps_others else facts ^ self._held:
            self._bounds[fact].append(position)
        if keeps_others:
            self._held |= facts
        else:
            self._held = facts

    def spans(self, fact: str) -> Spans:
        return Spans(self._bounds.get(fact, ()))


class Table:
    """Reads a line of steps once, for all the facts of a search."""

    def __init__(
        self, steps: Sequence[Step], search: Search, answers: list[Answer] | None = None
    ) -> None:
        self.steps = steps
        self.search = search
        self.answers = answers_of(steps) if answers is None else answers
        self.known_answers = [each for each in self.answers if each.input.possible is not None]
        """The answers of which it can be told what they lacked."""
        self._said, self._summaries, self._offered = _Column(), _Column(), _Column()
        self._fields: dict[str, _Column] = defaultdict(_Column)
        self._archive: dict[str, set[str]] = {}
        """The facts of each message in an old thread's `recall_archive`, by the message's id."""
        self._read_states()
        self._read_answers()
        self._archived = set().union(*self._archive.values())

    def row(self, fact: str) -> "Row":
        fields = {name: column.spans(fact) for name, column in self._fields.items()}
        said = self._said.spans(fact)
        stored = in_messages = said | self._summaries.spans(fact)
        for spans in fields.values():
            stored |= spans
        offered = self._offered.spans(fact)
        return Row(self, fact, said, in_messages, fields, stored, offered, fact in self._archived)

    def _read_states(self) -> None:
        states = [(step.before, step.fields_before) for step in self.steps[:1]]
        states += [(step.after, step.fields_after) for step in self.steps]
        old_messages: Messages = ()
        old_fields: Mapping[str, Any] = {}
        values: dict[str, Any] = {}
        for state, (messages, fields) in enumerate(states):
            if messages is not old_messages:
                new, is_longer = _news(old_messages, messages)
                said = self.search.in_messages(m for m in new if not m.summary)
                summarized = self.search.in_messages(m for m in new if m.summary)
                self._said.note(state, said, keeps_others=is_longer)
                self._summaries.note(state, summarized, keeps_others=is_longer)
            if fields is not old_fields:
                values = self._read_fields(state, fields, values)
            old_messages, old_fields = messages, fields

    def _read_fields(
        self, state: int, fields: Mapping[str, Any], old_values: dict[str, Any]
    ) -> dict[str, Any]:
        """Search the fields whose values are new, and return all the values."""
        values = {name: fields[name] for name in fields if name != _REQUEST_FIELD}
        for name in {**old_values, **values}:
            value = values.get(name)
            if value is old_values.get(name):
                continue
            if name != ARCHIVE_FIELD:
                self._fields[name].note(state, self.search.in_value(value))
            elif value is None:
                self._archive.clear()  # The archive was moved back into the messages.
            else:
                for message_id, row in archived_in(values).items():
                    self._archive[message_id] = self.search.in_value(row[-1])
        return values

    def _read_answers(self) -> None:
        old: Messages = ()
        for position, answer in enumerate(self.known_answers):
            offered = answer.input.offered
            new, is_longer = _news(old, offered)
            self._offered.note(position, self.search.in_messages(new), keeps_others=is_longer)
            old = offered


def _news(old: Messages, messages: Messages) -> tuple[Messages, bool]:
    """Return the messages to search, and whether they only add to the old ones."""
    if messages[: len(old)] == old:
        return messages[len(old) :], True
    return messages, False


@dataclass(frozen=True, slots=True)
class Lapse:
    """A time for which a fact was out of the state, or stored and yet out of the requests."""

    state: int
    """The last state before it."""
    back_in_turn: int | None
    hidden_from: Answer | None = None
    """The first answer that lacked the stored fact. This is `None` if a step dropped the fact."""
    is_bridged: bool = False
    """Whether the answers still had the dropped fact, from a prompt or from the provider."""


@dataclass(frozen=True, slots=True)
class Row:
    """One fact's part of a table. Each `Spans` is of states, but `offered` is of known answers."""

    table: Table
    fact: str
    said: Spans
    """Where an ordinary message holds it, and not only a summary."""
    in_messages: Spans
    fields: Mapping[str, Spans]
    stored: Spans
    offered: Spans
    """The answers that had it, or may have."""
    is_archived: bool

    def fields_at(self, state: int) -> tuple[str, ...]:
        return tuple(name for name, spans in self.fields.items() if state in spans)

    def is_guessed(self, state: int) -> bool:
        """Return whether it is held only in fields that could not be rebuilt for certain."""
        if state in self.in_messages or state not in self.stored or not state:
            return False
        return guessed_fields(self.table.steps[state - 1].fields_after) >= {*self.fields_at(state)}

    def lapses(self) -> Iterator[Lapse]:
        """Yield the lapses in order. One that hides the fact ends at the latest with its drop."""
        known, stretches = self.table.known_answers, list(self.stored.stretches())
        for at, (start, stop) in enumerate(stretches):
            back = stretches[at + 1][0] if at + 1 < len(stretches) else None
            back_in_turn = None if back is None else self.table.steps[back - 1].turn
            # A call of the step that drops the fact is left out, since the drop explains it.
            first, last = _among(known, start), _among(known, None if stop is None else stop - 1)
            for hidden, shown in self.offered.gaps(first, last):
                turn = known[shown].turn if shown < last else back_in_turn
                yield Lapse(known[hidden].state, turn, known[hidden])
            if stop is not None:
                yield Lapse(stop - 1, back_in_turn, is_bridged=self._is_bridged(stop, back))

    def last_answer_lacked(self) -> bool | None:
        """Judge the last known answer since the fact was stored. Return `None` if there is none."""
        known = self.table.known_answers
        if not known or known[-1].state < self.stored.bounds[-1]:
            return None
        return len(known) - 1 not in self.offered

    def _is_bridged(self, start: int, stop: int | None) -> bool:
        answers, known = self.table.answers, self.table.known_answers
        at = _among(answers, start)
        if at == len(answers):
            # No call has followed. The next one will have what the provider keeps.
            is_continued = bool(answers) and answers[-1].input.is_continued
            holds = self.table.search.holds(self.fact)
            return is_continued and answers[-1].input.had(holds) is not False
        following = answers[at].input
        if not following.is_exact and not following.is_continued:
            return False
        first, last = _among(known, start), _among(known, stop)
        if following.is_exact:
            last = max(last, first + 1)  # The fact may have been said again before any call.
        return next(self.offered.gaps(first, last), None) is None


def _among(answers: Sequence[Answer], state: int | None) -> int:
    """Return the position of the first answer from that state on. `None` is after all states."""
    if state is None:
        return len(answers)
    return bisect_left(answers, state, key=lambda answer: answer.state)
