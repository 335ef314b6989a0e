"""The steps of a thread that dropped or hid a value."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...checkpoints.diff import changes
from ...checkpoints.purposes import REQUEST_FIELDS
from ...checkpoints.reader import History, branch
from ...middleware.values import ARCHIVE_FIELD, Message
from ...values import Step
from ..requests import Request, with_requests
from ..texts import texts_of
from ..trace import Place, Reason, where_lost, why_hidden, why_lost
from .asking import asked_terms, label_terms
from .spotting import Value, answers_in, keys_of, values_in

_REDACTOR = "PIIMiddleware"
_PIECE_CHARS = 50_000
_PIECE = re.compile(rf".{{1,{_PIECE_CHARS}}}\S{{0,200}}", re.DOTALL)
_ROLE_ORDER = {"user": 0, "system": 1, "assistant": 2, "tool": 3}


@dataclass(frozen=True, slots=True)
class Loss:
    place: Place
    reason: Reason
    values: tuple[str, ...]
    """Those that were asked for first, and then the user's own."""
    asked: bool
    from_user: bool
    subgraph: str

    @property
    def harm(self) -> tuple[bool, bool, int]:
        return self.asked, self.from_user, len(self.values)


@dataclass(frozen=True, slots=True)
class Audit:
    losses: Sequence[Loss] = ()
    """Likeliest harm first."""
    is_blind: bool = False
    """Whether a model answered with no record of its request, which may have hidden more."""
    has_gaps: bool = False


class _Exposed(NamedTuple):
    """A value whose own message has gone. It may live on in a summary, a field or an echo."""

    value: Value
    source: Message
    removed_by: Step | None = None
    """The step that took its last copy from the messages, unless it wrote it to a field."""


class _Lost(NamedTuple):
    exposed: _Exposed
    step: Step
    request: Request | None
    """The one that lacked it, if it is still stored."""


def audit_thread(history: History, thread: str) -> Audit:
    """Follow the newest branch, and every subgraph run."""
    steps = branch(history.steps(thread))
    texts = _Texts()
    said = _Said(texts, steps)
    outer = _Walk(texts, steps)
    has_gaps = any(step.uncertain or step.follows_gap for step in steps)
    del steps
    losses: list[Loss] = []
    # A nested agent is handed the whole list each time, and loses the same values again.
    inner_keys: set[frozenset[str]] = set()
    for namespace in history.subgraphs(thread):
        inner = _Walk(texts, branch(history.steps(thread, namespace)))
        new = [lost for lost in inner.lost if lost.exposed.value.keys not in inner_keys]
        inner_keys.update(lost.exposed.value.keys for lost in new)
        losses += _by_step(new, said, texts, namespace)
    own = [lost for lost in outer.lost if lost.exposed.value.keys not in inner_keys]
    losses += _by_step(own, said, texts, "")
    losses.sort(key=lambda loss: loss.place.checkpoint)
    losses.sort(key=lambda loss: loss.harm, reverse=True)
    return Audit(losses, outer.is_blind, has_gaps)


class _Texts:
    """What is worked out about a text, once for a thread."""

    def __init__(self) -> None:
        self._keys: dict[str, set[str]] = {}
        self._fields: dict[str, tuple[Any, set[str]]] = {}

    def keys(self, text: str) -> set[str]:
        if text not in self._keys:
            self._keys[text] = self._keys_in([text])
        return self._keys[text]

    def holds(self, keys: frozenset[str], messages: Iterable[Message]) -> bool:
        return any(keys <= self.keys(message.full_text) for message in messages)

    def missing(self, wanted: set[str], messages: Sequence[Message]) -> set[str]:
        for message in messages:
            if not wanted:
                break
            wanted = wanted - self.keys(message.full_text)
        return wanted

    def field_keys(self, name: str, value: Any) -> set[str]:
        if name not in self._fields or self._fields[name][0] is not value:
            self._fields[name] = (value, self._keys_in(texts_of(value)))
        return self._fields[name][1]

    def _keys_in(self, texts: Iterable[str]) -> set[str]:
        """A piece at a time, within the memory that reading a thread may take."""
        keys: set[str] = set()
        for text in texts:
            for piece in _PIECE.findall(text) if len(text) > _PIECE_CHARS else [text]:
                keys |= keys_of(piece)
        return keys


class _Walk:
    """Along one branch."""

    def __init__(self, texts: _Texts, steps: Iterable[Step]) -> None:
        self.texts = texts
        self.lost: list[_Lost] = []
        self.is_blind = False
        self._exposed: dict[frozenset[str], _Exposed] = {}
        self._gone: set[Message] = set()
        self._question: Message | None = None
        self._last_reply = ""
        self._confirmed = 0
        for step, requests in with_requests(steps):
            for request in requests:
                self._sent(step, request)
            if not step.uncertain and step.after is not step.before:
                self._stored(step)

    def _stored(self, step: Step) -> None:
        left = [change.before for change in changes(step.before, step.after) if change.before]
        if left and all(node.startswith(_REDACTOR) for node in step.nodes or [""]):
            self._gone.update(left)
            # A summary may have been the last to hold what is redacted.
            for keys in [keys for keys in self._exposed if self.texts.holds(keys, left)]:
                if not self.texts.holds(keys, step.after):
                    del self._exposed[keys]
        elif left:
            self._expose(left)
            if missing := self.texts.missing(set().union(*self._exposed), step.after):
                self._left_the_messages(missing, left, step)

    def _left_the_messages(self, missing: set[str], left: list[Message], step: Step) -> None:
        fields = {
            name: self.texts.field_keys(name, value)
            for name, value in step.fields_after.items()
            if name not in (*REQUEST_FIELDS, ARCHIVE_FIELD)
        }
        self._lose(missing.difference(*fields.values()), step, None)
        if in_fields := [k for k in self._exposed if k & missing and self.texts.holds(k, left)]:
            written = [fields[name] for name in step.changed_fields if name in fields]
            for keys in in_fields:
                remover = None if any(keys <= field for field in written) else step
                self._exposed[keys] = self._exposed[keys]._replace(removed_by=remover)

    def _sent(self, step: Step, request: Request) -> None:
        if request.messages is None:
            self.is_blind = True
            return
        self.is_blind |= not request.is_exact
        # What was just dropped is no loss if the request has it from elsewhere, such as a Store.
        self.lost[self._confirmed :] = (
            lost
            for lost in self.lost[self._confirmed :]
            if not self.texts.holds(lost.exposed.value.keys, request.messages)
        )
        if tuple(request.messages[-len(step.before) :]) != step.before:
            sent = {message.id: message for message in request.messages}
            self._expose(m for m in step.before if sent.get(m.id) != m)
        self._lose(self.texts.missing(set().union(*self._exposed), request.messages), step, request)
        self._confirmed = len(self.lost)

    def _expose(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message in self._gone:
                continue
            self._gone.add(message)
            if message.role == "user" and not message.summary:
                self._question = message
            # What a summary holds was exposed when its own message went.
            for value in () if message.summary else self._values(message):
                # An assistant's names are mostly general knowledge, unless it repeats the user's.
                if message.role == "assistant" and value.is_name and not self._is_echo(value):
                    continue
                self._exposed.setdefault(value.keys, _Exposed(value, message))

    def _values(self, message: Message) -> Iterator[Value]:
        yield from values_in(message.text, message.role)
        if message.role == "user":
            yield from answers_in(message.text, self._last_reply)
        self._last_reply = message.text if message.role == "assistant" else ""

    def _is_echo(self, value: Value) -> bool:
        return self._question is not None and self.texts.holds(value.keys, [self._question])

    def _lose(self, missing: set[str], step: Step, request: Request | None) -> None:
        for keys in [keys for keys in self._exposed if keys & missing] if missing else ():
            exposed = self._exposed.pop(keys)
            # Only a field had it, and this request shows that the model does not get that field.
            if request and exposed.removed_by and not self.texts.holds(keys, step.before):
                self.lost.append(_Lost(exposed, exposed.removed_by, None))
            else:
                self.lost.append(_Lost(exposed, request.shaped_by if request else step, request))


class _Said:
    """The user's messages, for the last turn in which each word was stated or asked about."""

    def __init__(self, texts: _Texts, steps: Sequence[Step]) -> None:
        added = ((s.turn, c) for s in steps for c in changes(s.before, s.after) if not c.before)
        self._unread = [(turn, c.message) for turn, c in added if c.message.role == "user"]
        self._texts = texts
        self._stated: dict[str, tuple[int, str]] = {}
        self._asked: dict[str, tuple[int, str]] = {}

    def asks_for(self, exposed: _Exposed, turn: int) -> bool:
        """Whether a message from that turn on asks for the value, or repeats it."""
        while self._unread and self._unread[-1][0] >= turn:
            at, message = self._unread.pop()
            for key in () if message.summary else self._texts.keys(message.full_text):
                self._stated.setdefault(key, (at, message.id))
            for term in () if message.summary else asked_terms(message.text):
                self._asked.setdefault(term, (at, message.id))

        def is_later(last: tuple[int, str] | None) -> bool:
            return last is not None and last[0] >= turn and last[1] != exposed.source.id

        if all(is_later(self._stated.get(key)) for key in exposed.value.keys):
            return True
        terms = label_terms(exposed.value) if self._asked else ()
        return any(is_later(self._asked.get(term)) for term in terms)


def _by_step(lost: Sequence[_Lost], said: _Said, texts: _Texts, subgraph: str) -> Iterator[Loss]:
    groups: dict[str, list[_Lost]] = {}
    for each in lost:
        groups.setdefault(each.step.checkpoint, []).append(each)
    for group in groups.values():
        turn = group[0].step.turn
        ranked = sorted(
            (not said.asks_for(each.exposed, turn), _ROLE_ORDER[each.exposed.source.role], at)
            for at, each in enumerate(group)
        )
        exposed, step, request = group[ranked[0][2]]
        holds = partial(texts.holds, exposed.value.keys)
        place = where_lost(step, holds)
        reason = why_hidden(request, holds) if request else why_lost(step, holds)
        if step.follows_unreadable:
            place, reason = Place(turn, None, step.checkpoint), "unknown"
        yield Loss(
            place=place,
            reason=reason,
            values=tuple(dict.fromkeys(group[at].exposed.value.text for *_, at in ranked)),
            asked=not ranked[0][0],
            from_user=any(role == 0 for _, role, _ in ranked),
            subgraph=subgraph,
        )
