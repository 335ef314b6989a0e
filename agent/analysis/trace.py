"""Where a fact entered a thread, where it is now, and which step lost it.

The audit names a loss's node and reason with the same `where_lost`, `why_lost` and `why_hidden`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, Literal

from ..checkpoints.backends import StoreItem
from ..checkpoints.decode import REMOVE_ALL, Unreadable, as_list, overwrites
from ..checkpoints.diff import changes
from ..checkpoints.reader import History, branch
from ..checkpoints.steps import REQUEST_FIELDS
from ..middleware.text import FUNCTION_WORDS, LONGEST_WORD, plain, sentences_of, words_of
from ..middleware.values import ARCHIVE_FIELD, Message
from ..values import INPUT_NODE, Step, Write
from .fields import archived_in, mentioned_in, texts_of
from .matching import mentions
from .requests import ModelInput, with_requests

Status = Literal["hidden", "present", "summarized", "lost", "never_seen", "unknown"]
Reason = Literal[
    "trimmed",
    "not_shown_to_summarizer",
    "summarizer_skipped",
    "omitted_from_summary",
    "request_edited",
    "unknown",
]
Holds = Callable[[Iterable[Message]], bool]
"""Tells whether any of the messages has the fact."""

_REQUEST_FIELD = REQUEST_FIELDS[0]
"""This field is written anew for each call, so a fact in it does not count as stored."""

# LangChain stores this as the summary when nothing fits the summarizer's input limit.
_SKIPPED = "Previous conversation was too long to summarize."
# Prose has two words in a row, or is in a script that puts no spaces between words.
_PROSE = re.compile(r"\S \S|[\u0e00-\u9fff]{4}")
_MOST_STORE_ITEMS = 20
_CLAUSE_JOINT = re.compile(r"[,;] |\b(?:and|и|а)\b", re.IGNORECASE)
_SHORTEST_TELLING_WORD = 4


@dataclass(frozen=True, slots=True)
class Place:
    """A step of a thread. `node` is `None` if the data cannot tell which node acted."""

    turn: int
    node: str | None
    checkpoint: str


@dataclass(frozen=True, slots=True)
class Trace:
    """What became of one fact in one thread."""

    status: Status = "never_seen"
    entered: Place | None = None
    summarized: Place | None = None
    """Where the fact last left the ordinary messages for a summary or a field."""
    into_field: bool = False
    """Whether it left for a field."""
    first_loss: Place | None = None
    loss: Place | None = None
    reason: Reason | None = None
    """The reason for the latest loss."""
    ignored: Place | None = None
    """The latest answer that left the fact out, though it was sent and seems to be asked for."""
    fields: tuple[str, ...] = ()
    """The other state fields that hold the fact."""
    sent: bool | None = None
    """Whether the model's last request had the fact. This is `None` if nothing tells."""
    subgraph: str = ""
    """If the thread itself never held the fact, the namespace that the fields above describe."""
    inner_loss: Place | None = None
    """Where the latest subgraph run that held the fact lost it. The thread may keep a copy."""
    inner_run: str = ""
    """That run's namespace."""
    has_gaps: bool = False
    """Whether the fact could have come and gone in a step that is unreadable or not stored."""
    archived: frozenset[str] = frozenset()
    """The ids of the messages with the fact in an old thread's `recall_archive`."""
    is_recalled: bool = False
    """Whether the last request had the fact in a quotation that `recall` added."""


def trace_thread(history: History, thread: str, fact: str) -> Trace:
    """Follow the newest branch, and the latest subgraph run that held the fact."""
    trace = follow(fact, branch(history.steps(thread)))
    for namespace in reversed(history.subgraphs(thread)):
        inner = follow(fact, branch(history.steps(thread, namespace)))
        if inner.has_gaps and trace.status == "never_seen":
            trace = replace(trace, status="unknown", has_gaps=True)
        if inner.entered and not trace.entered:
            return replace(inner, subgraph=namespace)
        if inner.status in ("lost", "hidden"):
            # From outside, whatever a subgraph does to a request looks like an edit.
            reason = inner.reason if trace.status == "hidden" else trace.reason
            return replace(trace, inner_loss=inner.loss, inner_run=namespace, reason=reason)
        if inner.entered:
            break
    return trace


def store_items_with(history: History, fact: str) -> list[StoreItem]:
    """Return the first few items of the Store that hold the fact.

    A Store belongs to no thread, so only an item's namespace says whose the item is.
    """
    found = (item for item in history.backend.store_items() if mentioned_in(item.value, fact))
    return list(islice(found, _MOST_STORE_ITEMS))


def follow(fact: str, steps: Iterable[Step], start: Trace | None = None) -> Trace:
    """Trace a fact along one branch. `start` is its trace up to the first of these steps."""
    tracer = _Tracer(fact, start or Trace())
    for step, requests in with_requests(steps):
        tracer.add(step, requests)
    return tracer.result()


class _Tracer:
    """Updates a trace one step at a time."""

    def __init__(self, fact: str, start: Trace) -> None:
        self._fact = fact
        self._trace = start
        self._last_step: Step | None = None
        self._is_in_message = cache(lambda message: mentions(message.full_text, fact))
        # Most steps leave a field as it is, so each field is searched only when its value is new.
        self._field_values: dict[str, Any] = {}
        self._field_has_fact: dict[str, bool] = {}
        if start.fields == (ARCHIVE_FIELD,):
            self._update(status="lost", fields=())  # This undoes the last step of `result`.

    def add(self, step: Step, requests: Sequence[ModelInput]) -> None:
        self._read_start(step)
        if step.follows_gap:
            # This step stands for a whole turn, whose input came before its requests.
            self._read_state(step)
        for request in requests:
            self._read_request(step, request)
        if not step.follows_gap:
            self._read_state(step)
        self._last_step = step

    def result(self) -> Trace:
        if self._last_step and self._cannot_tell(self._last_step):
            return replace(self._trace, status="unknown")
        if self._trace.status == "lost" and self._trace.archived:
            return replace(self._trace, status="hidden", fields=(ARCHIVE_FIELD,))
        return self._trace

    def _read_start(self, step: Step) -> None:
        """Take in what the state before the step shows of checkpoints that cannot be read."""
        if self._trace.status == "unknown":
            stored = self._stored_as(step.before, self._trace.fields)
            self._update(status=stored if self._trace.entered else "never_seen")
        if not self._trace.has_gaps and (step.follows_gap or _is_in_doubt(step)):
            self._update(has_gaps=True)
        if step.parent is None and not self._trace.entered and self._holds(step.before):
            # The fact came in a checkpoint that has been pruned.
            self._update(status=self._stored_as(step.before, ()), entered=unattributed(step))

    def _read_request(self, step: Step, request: ModelInput) -> None:
        trace = self._trace
        is_stored = trace.status not in ("never_seen", "lost")
        if request.messages is None:
            self._update(sent=None, is_recalled=False)
        elif self._holds(request.messages):
            is_recalled = self._holds(m for m in request.messages if m.summary == "recall")
            self._update(sent=True if request.is_exact else None, is_recalled=is_recalled)
            if trace.status == "hidden":
                stored = step.after if step.follows_gap else step.before
                self._update(status=self._stored_as(stored, trace.fields))
            if is_stored and self._is_ignored(request):
                self._update(ignored=_place_of(step))
        else:
            self._update(sent=False, is_recalled=False)
            came_in_the_reply = trace.entered and trace.entered.checkpoint == step.checkpoint
            if is_stored and trace.status != "hidden" and not came_in_the_reply:
                self._lose("hidden", _place_of(request.shaped_by), why_hidden(request, self._holds))

    def _read_state(self, step: Step) -> None:
        old_fields, fields = self._trace.fields, self._fields_with_fact(step)
        if fields != old_fields:
            self._update(fields=fields)
        elif step.after is step.before:
            return
        status = self._stored_as(step.after, fields)
        # An unreadable step is as likely as the one after it to have made the change.
        after_gap = self._last_step is not None and self._last_step.unreadable
        if status == "lost":
            if self._trace.status in ("never_seen", "lost"):
                return
            if after_gap:
                self._lose("lost", unattributed(step), "unknown")
            else:
                place = where_lost(step, self._holds, old_fields)
                self._lose("lost", place, why_lost(step, self._holds))
        elif self._trace.status not in (status, "hidden"):
            writer = _place_of(step, lambda write: mentioned_in(write.value, self._fact))
            place = unattributed(step) if after_gap else writer
            self._update(status=status, entered=self._trace.entered or place)
            if status == "summarized":
                self._update(summarized=place, into_field=not self._holds(step.after))

    def _fields_with_fact(self, step: Step) -> tuple[str, ...]:
        for name, value in step.fields_after.items():
            is_new = name not in self._field_values or self._field_values[name] is not value
            if not is_new or name == _REQUEST_FIELD:
                continue
            self._field_values[name] = value
            if name == ARCHIVE_FIELD:
                self._read_archive(step)
            else:
                self._field_has_fact[name] = mentioned_in(value, self._fact)
        return tuple(name for name in step.fields_after if self._field_has_fact.get(name))

    def _read_archive(self, step: Step) -> None:
        if step.fields_after[ARCHIVE_FIELD] is None:
            self._update(archived=frozenset())  # The archive was moved back into the messages.
            return
        page = archived_in(step.fields_after)
        holders = {row[0] for row in page.values() if mentions(row[-1], self._fact)}
        self._update(archived=self._trace.archived.difference(page).union(holders))

    def _is_ignored(self, request: ModelInput) -> bool:
        """Return whether the user seems to ask for the fact, and the reply lacks it."""
        sent, reply = request.messages or (), request.reply
        if not reply or reply.tool_calls or self._holds([reply]):
            return False
        said = [message for message in sent if message.role == "user"]
        if not said or "?" not in said[-1].text or self._holds(said[-1:]):
            return False
        statements = (message.text for message in said if self._holds([message]))
        words = {word for text in statements for word in _words_beside(self._fact, text)}
        return any(mentions(said[-1].text, word) for word in words)

    def _cannot_tell(self, last: Step) -> bool:
        if self._trace.status == "never_seen":
            return self._trace.has_gaps
        # An unreadable field cannot take a fact out of the messages, but it may hold a lost one.
        return _is_in_doubt(last) if self._trace.status == "lost" else last.uncertain

    def _stored_as(self, messages: Sequence[Message], fields: tuple[str, ...]) -> Status:
        if self._holds(message for message in messages if not message.summary):
            return "present"
        if fields or self._holds(message for message in messages if message.summary):
            return "summarized"
        return "lost"

    def _holds(self, messages: Iterable[Message]) -> bool:
        return any(map(self._is_in_message, messages))

    def _lose(self, status: Status, place: Place, reason: Reason) -> None:
        first_loss = self._trace.first_loss or place
        self._update(status=status, loss=place, reason=reason, first_loss=first_loss)

    def _update(self, **changes: Any) -> None:
        self._trace = replace(self._trace, **changes)


def _is_in_doubt(step: Step) -> bool:
    values = step.fields_after.values()
    return step.uncertain or any(isinstance(value, Unreadable) for value in values)


def _words_beside(fact: str, text: str) -> set[str]:
    """Return the telling words of the clauses that state the fact."""
    clauses = (part for sentence in sentences_of(text) for part in _CLAUSE_JOINT.split(sentence))
    words = words_of(" ".join(clause for clause in clauses if mentions(clause, fact)))
    return {word for word in words if _is_telling(plain(word))}


def _is_telling(word: str) -> bool:
    is_sized = _SHORTEST_TELLING_WORD <= len(word) <= LONGEST_WORD
    return is_sized and word.isalpha() and word not in FUNCTION_WORDS


def _place_of(step: Step, did_it: Callable[[Write], bool] | None = None) -> Place:
    """Name the nodes whose writes `did_it` accepts. If there are none, name all that ran."""
    nodes = [write.node for write in step.returned if write.node and did_it and did_it(write)]
    names = ", ".join(dict.fromkeys(nodes or step.nodes))
    return Place(step.turn, names or None, step.checkpoint)


def unattributed(step: Step) -> Place:
    return Place(step.turn, None, step.checkpoint)


def where_lost(step: Step, holds: Holds, fields: Sequence[str] = ()) -> Place:
    """Name the nodes that rewrote a message with the fact, or one of the fields that had it."""
    holders = {message.id for message in step.before if holds([message])}
    return _place_of(step, lambda write: write.field in fields or _rewrites(write.value, holders))


def why_hidden(request: ModelInput, holds: Holds) -> Reason:
    """Return why a request lacked a fact that is still stored."""
    summaries = [message for message in request.messages or () if message.summary]
    if any(_SKIPPED in message.text for message in summaries):
        return "summarizer_skipped"
    if any(message.summary == "pin" for message in summaries):
        return "omitted_from_summary"
    return _summarizers_fault(request.shaped_by, holds) or "request_edited"


def why_lost(step: Step, holds: Holds) -> Reason:
    """Return why the fact was stored before this step and not after it."""
    changed = changes(step.before, step.after)
    # Only a new note counts, because an edited note is a redactor's work and not `pin`'s.
    if any(change.kind == "added" and change.message.summary == "pin" for change in changed):
        return "omitted_from_summary"
    summaries = [change.after for change in changed if change.after and change.after.summary]
    if summaries and summaries[0].text.endswith(_SKIPPED):
        return "summarizer_skipped"
    if reason := _summarizers_fault(step, holds):
        return reason
    was_removed = holds(change.message for change in changed if change.kind == "removed")
    return "trimmed" if was_removed and not may_have_summarized(step) else "unknown"


def _rewrites(value: Any, ids: set[str]) -> bool:
    """Return whether a written value replaces or removes any of the messages with these ids."""
    written = {item.id for item in as_list(value) if isinstance(item, Message)}
    return overwrites(value) or REMOVE_ALL in written or not written.isdisjoint(ids)


def _summarizers_fault(step: Step, holds: Holds) -> Reason | None:
    """Return how the summarizer lost the fact, or `None` if no summarizer answered in the step."""
    calls = [call for call in step.calls or () if call.purpose == "summary" and call.reply]
    if not calls:
        return None
    was_shown = any(holds(call.sent) for call in calls)
    return "omitted_from_summary" if was_shown else "not_shown_to_summarizer"


def may_have_summarized(step: Step) -> bool:
    """Return whether a step that removed messages also wrote something to stand in for them."""
    old_texts = {message.text for message in step.before}
    for at, message in enumerate(step.after):
        if message.summary and message not in step.before:
            return True
        if message.text not in old_texts and not _continues_the_chat(step, at):
            return True
    names = [name for name in step.changed_fields if name not in (_REQUEST_FIELD, ARCHIVE_FIELD)]
    written = [step.fields_after.get(name) for name in names]
    return any(_PROSE.search(text) for text in texts_of(written))


def _continues_the_chat(step: Step, at: int) -> bool:
    """Return whether a new message is plainly the user's input, a tool's result or the reply."""
    role = step.after[at].role
    if role == "assistant":
        is_last = at == len(step.after) - 1
        return at > 0 and is_last and step.after[at - 1].role in ("user", "tool")
    return role == "tool" or (role == "user" and step.nodes == (INPUT_NODE,))
