"""The steps of a thread that dropped or hid a value.

The audit walks along a branch. When a message leaves the state or a request, its values are put
under watch. A watched value is lost at the first step or request that has no other copy of it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from ...checkpoints.diff import changes
from ...checkpoints.reader import History, branch
from ...checkpoints.steps import REQUEST_FIELDS
from ...middleware.text import (
    QUESTION_WORDS,
    REQUEST_WORDS,
    plain,
    sentences_of,
    terms_of,
    words_of,
)
from ...middleware.values import ARCHIVE_FIELD, Message
from ...values import Step
from ..fields import texts_of
from ..matching import Fact, FactFinder, IndexedText, parse_fact
from ..requests import ModelInput, with_requests
from ..trace import Place, Reason, unattributed, where_lost, why_hidden, why_lost
from .spotting import Value, answers_in, values_in

_REDACTOR = "PIIMiddleware"
_ROLE_ORDER = {"user": 0, "system": 1, "assistant": 2, "tool": 3}

_ASKING_WORDS = (QUESTION_WORDS | REQUEST_WORDS).union(
    ("remember", "again", "forgot", "забыл", "забыла")
) - {"name"}
_WHO_AM_I = re.compile(r"\bwho (?:am i|i am)\b|\bкто я\b", re.IGNORECASE)
_VAGUE_TERMS = frozenset(terms_of("number id номер"))
_FIELD_END = re.compile(r"""["'], """)
_LABEL_WORDS = 6
# A value of one of these shapes can be asked for by these words, whatever its sentence said.
_WORDS_BY_SHAPE = {
    re.compile(r"https?:"): "link url ссылка",
    re.compile(r"\S+@"): "email mail почта",
    re.compile(r"\+\d|.?.?\(\d"): "phone телефон",
}


@dataclass(frozen=True, slots=True)
class Loss:
    """The values that one step dropped or hid."""

    place: Place
    reason: Reason
    values: tuple[str, ...]
    """The values that were asked for come first, and then the user's own."""
    asked: bool
    from_user: bool
    subgraph: str


@dataclass(frozen=True, slots=True)
class Audit:
    losses: Sequence[Loss] = ()
    """The oldest comes first. `ranking.py` orders them by how much they matter."""
    is_blind: bool = False
    """Whether a model answered with no record of its request, which may have hidden more."""
    has_gaps: bool = False


@dataclass(slots=True, eq=False)
class _Watched:
    """A value whose own message has gone. It may live on in a summary, a field or an echo."""

    value: Value
    fact: Fact
    source: Message
    removed_by: Step | None = None
    """The step that took the last copy from the messages, unless it wrote one to a field."""


class _LostValue(NamedTuple):
    watched: _Watched
    step: Step
    request: ModelInput | None
    """The request that lacked the value, if the value is still stored."""


def audit_thread(history: History, thread: str) -> Audit:
    """Follow the newest branch, and every subgraph run."""
    texts = _Texts()
    steps = branch(history.steps(thread))
    questions = _Questions(texts, steps)
    outer = _Walk(texts, steps)
    has_gaps = any(step.uncertain or step.follows_gap for step in steps)
    del steps  # This frees their memory before the subgraphs are read.

    losses: list[Loss] = []
    # A nested agent is handed the whole list each time, and so loses the same values again.
    reported: set[tuple[str, ...]] = set()
    for namespace in [*history.subgraphs(thread), ""]:
        walk = _Walk(texts, branch(history.steps(thread, namespace))) if namespace else outer
        new = [lost for lost in walk.lost if lost.watched.fact.key not in reported]
        reported.update(lost.watched.fact.key for lost in new)
        losses += _by_step(new, questions, texts, namespace)
    losses.sort(key=lambda loss: loss.place.checkpoint)
    return Audit(losses, outer.is_blind, has_gaps)


class _Texts:
    """Searches a thread's messages and fields, and indexes each of them only once."""

    def __init__(self) -> None:
        self._index = cache(IndexedText)
        self._fields: dict[str, tuple[Any, list[IndexedText]]] = {}

    def of_message(self, message: Message) -> IndexedText:
        return self._index(message.full_text)

    def of_field(self, name: str, value: Any) -> list[IndexedText]:
        if name not in self._fields or self._fields[name][0] is not value:
            self._fields[name] = (value, [IndexedText(text) for text in texts_of(value)])
        return self._fields[name][1]

    def holds(self, fact: Fact, messages: Iterable[Message]) -> bool:
        return any(self.of_message(message).holds(fact) for message in messages)


def _missing(watched: Collection[_Watched], texts: Iterable[IndexedText]) -> list[_Watched]:
    if not watched:
        return []
    finder = FactFinder(each.fact for each in watched)
    found: set[str] = set()
    for text in texts:
        found.update(fact.text for fact in finder.found_in(text))
        if len(found) == len(watched):
            break
    return [each for each in watched if each.fact.text not in found]


class _Walk:
    """Goes through the steps of one branch, and collects the values that they lose."""

    def __init__(self, texts: _Texts, steps: Iterable[Step]) -> None:
        self.lost: list[_LostValue] = []
        self.is_blind = False
        self._texts = texts
        self._watched: dict[tuple[str, ...], _Watched] = {}
        self._gone: set[Message] = set()
        self._last_input: Message | None = None
        self._last_reply = ""
        # This many of the lost values have also been missing from a request.
        self._confirmed = 0
        for step, requests in with_requests(steps):
            for request in requests:
                self._read_request(step, request)
            if not step.uncertain and step.after is not step.before:
                self._read_state(step)

    def _read_state(self, step: Step) -> None:
        left = [change.before for change in changes(step.before, step.after) if change.before]
        if not left:
            return
        is_redaction = bool(step.nodes) and all(node.startswith(_REDACTOR) for node in step.nodes)
        if is_redaction:
            self._gone.update(left)
        else:
            self._watch(left)
        missing = self._missing_from(self._watched.values(), step.after)
        if is_redaction:
            # A summary may have been the last message to hold what is now redacted.
            for watched in self._held_by(missing, left):
                del self._watched[watched.fact.key]
        elif missing:
            self._look_in_fields(missing, left, step)

    def _look_in_fields(self, missing: list[_Watched], left: list[Message], step: Step) -> None:
        """Lose the values that no message holds any more, unless a state field has them."""
        fields = {
            name: self._texts.of_field(name, value)
            for name, value in step.fields_after.items()
            if name not in (*REQUEST_FIELDS, ARCHIVE_FIELD)
        }
        for watched in _missing(missing, (text for texts in fields.values() for text in texts)):
            self._lose(watched, step, None)
        in_fields = [watched for watched in missing if watched.fact.key in self._watched]
        if moved := self._held_by(in_fields, left):
            written = (text for name in step.changed_fields for text in fields.get(name, ()))
            not_written = set(_missing(moved, written))
            for watched in moved:
                watched.removed_by = step if watched in not_written else None

    def _read_request(self, step: Step, request: ModelInput) -> None:
        sent = request.messages
        if sent is None or not request.is_exact:
            self.is_blind = True
        if sent is None:
            return
        # A value that was just dropped is no loss if the request has it from elsewhere.
        self.lost[self._confirmed :] = [
            lost
            for lost in self.lost[self._confirmed :]
            if not self._texts.holds(lost.watched.fact, sent)
        ]
        if tuple(sent[-len(step.before) :]) != step.before:
            by_id = {message.id: message for message in sent}
            self._watch(message for message in step.before if by_id.get(message.id) != message)
        for watched in self._missing_from(self._watched.values(), sent):
            if watched.removed_by and not self._texts.holds(watched.fact, step.before):
                # Only a field had the value, and the model is evidently not sent that field.
                self._lose(watched, watched.removed_by, None)
            else:
                self._lose(watched, request.shaped_by, request)
        self._confirmed = len(self.lost)

    def _watch(self, messages: Iterable[Message]) -> None:
        """Start to watch the values of messages that have left the state or a request."""
        for message in messages:
            is_known = message in self._gone
            self._gone.add(message)
            # What a summary holds has been watched since its own message went.
            if is_known or message.summary:
                continue
            values = values_in(message.text, message.role)
            if message.role == "user":
                values += answers_in(message.text, self._last_reply)
                self._last_input = message
            self._last_reply = message.text if message.role == "assistant" else ""
            for value in values:
                fact = parse_fact(value.text)
                if fact.key not in self._watched and self._is_worth_watching(value, fact, message):
                    self._watched[fact.key] = _Watched(value, fact, message)

    def _is_worth_watching(self, value: Value, fact: Fact, source: Message) -> bool:
        # The matcher may read the source otherwise, and a trace would then never see the value.
        if not self._texts.holds(fact, [source]):
            return False
        if source.role == "assistant" and value.is_name:
            # An assistant's names are mostly general knowledge, unless it repeats the user's.
            return self._last_input is not None and self._texts.holds(fact, [self._last_input])
        return True

    def _missing_from(
        self, watched: Collection[_Watched], messages: Iterable[Message]
    ) -> list[_Watched]:
        return _missing(watched, map(self._texts.of_message, messages))

    def _held_by(self, watched: list[_Watched], messages: Iterable[Message]) -> set[_Watched]:
        return set(watched).difference(self._missing_from(watched, messages))

    def _lose(self, watched: _Watched, step: Step, request: ModelInput | None) -> None:
        del self._watched[watched.fact.key]
        self.lost.append(_LostValue(watched, step, request))


class _Questions:
    """Guesses from shared words whether the user asked for a value after it was lost."""

    def __init__(self, texts: _Texts, steps: Sequence[Step]) -> None:
        self._texts = texts
        self._asked_terms = cache(_asked_terms)
        self._said: list[tuple[int, Message]] = []
        for step in steps:
            for change in changes(step.before, step.after):
                message = change.message
                if not change.before and message.role == "user" and not message.summary:
                    self._said.append((step.turn, message))

    def asked_for(self, lost: Sequence[_LostValue]) -> set[_Watched]:
        """Return the values that a message repeats or asks about, from their loss's turn on."""
        first_turn = min(each.step.turn for each in lost)
        finder = FactFinder(each.watched.fact for each in lost)
        # These give the turn and the id of the last such message, by value and by term.
        repeated: dict[str, tuple[int, str]] = {}
        asked: dict[str, tuple[int, str]] = {}
        for turn, message in self._said:
            if turn >= first_turn:
                for fact in finder.found_in(self._texts.of_message(message)):
                    repeated[fact.text] = (turn, message.id)
                for term in self._asked_terms(message.text):
                    asked[term] = (turn, message.id)
        wanted = set()
        for watched, step, _ in lost:
            later = [repeated.get(watched.fact.text)]
            if asked:
                later += map(asked.get, _label_terms(watched.value))
            for turn, message_id in filter(None, later):
                if turn >= step.turn and message_id != watched.source.id:
                    wanted.add(watched)
        return wanted


def _asked_terms(text: str) -> set[str]:
    """Return what the text's questions and requests are about."""
    terms = set(terms_of("name имя")) if _WHO_AM_I.search(text) else set()
    for sentence in sentences_of(text):
        if not _ASKING_WORDS.isdisjoint(map(plain, words_of(sentence))):
            terms.update(terms_of(sentence))
    return terms - _VAGUE_TERMS


def _label_terms(value: Value) -> list[str]:
    """Return what the words around the value are about."""
    words = _FIELD_END.split(value.before)[-1].split()[-_LABEL_WORDS:]
    if value.is_name:
        words.append(value.text)  # `terms_of` needs the name to see that "I'm Ada" gives one.
    words += _FIELD_END.split(value.after)[0].split()[:_LABEL_WORDS]
    words += [kind for shape, kind in _WORDS_BY_SHAPE.items() if shape.match(value.text)]
    return terms_of(" ".join(words))


def _by_step(
    lost: Sequence[_LostValue], questions: _Questions, texts: _Texts, subgraph: str
) -> Iterator[Loss]:
    """Yield one loss for each step. Its node and reason are those of its first value."""
    if not lost:
        return
    asked_for = questions.asked_for(lost)

    def importance(each: _LostValue) -> tuple[bool, int]:
        return each.watched not in asked_for, _ROLE_ORDER[each.watched.source.role]

    groups: dict[str, list[_LostValue]] = {}
    for each in lost:
        groups.setdefault(each.step.checkpoint, []).append(each)
    for group in groups.values():
        group.sort(key=importance)
        watched, step, request = group[0]
        holds = partial(texts.holds, watched.fact)
        place = where_lost(step, holds)
        reason = why_hidden(request, holds) if request else why_lost(step, holds)
        if step.follows_unreadable:
            place, reason = unattributed(step), "unknown"
        yield Loss(
            place=place,
            reason=reason,
            values=tuple(dict.fromkeys(each.watched.value.text for each in group)),
            asked=watched in asked_for,
            from_user=any(each.watched.source.role == "user" for each in group),
            subgraph=subgraph,
        )
