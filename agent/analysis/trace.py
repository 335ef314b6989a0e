"""Where a fact entered a thread, where it is now, and which step lost it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, Literal

from ..checkpoints.decode import Unreadable
from ..checkpoints.diff import changes
from ..checkpoints.lists import REMOVE_ALL, as_list, overwrites
from ..checkpoints.purposes import REQUEST_FIELDS
from ..checkpoints.reader import History, branch
from ..checkpoints.store_items import StoreItem
from ..middleware.values import ARCHIVE_FIELD, Message
from ..values import INPUT_NODE, Step, Write
from .archives import archived_in
from .matching import mentions
from .requests import Request, with_requests
from .texts import mentioned_in, texts_of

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

# What LangChain stores when nothing fits the summarizer's input limit.
_SKIPPED = "Previous conversation was too long to summarize."
_REQUEST_FIELD = REQUEST_FIELDS[0]
"""It is written anew for each call, so a fact in it is not stored."""
_CLAUSE_END = re.compile(r"[.,;!?\n]\s|\b(?:and|и|а)\b", re.IGNORECASE)
# Two words, or a script that puts no spaces between them.
_PROSE = re.compile(r"\S \S|[\u0e00-\u9fff]{4}")


@dataclass(frozen=True, slots=True)
class Place:
    turn: int
    node: str | None
    checkpoint: str


@dataclass(frozen=True, slots=True)
class Trace:
    status: Status = "never_seen"
    entered: Place | None = None
    summarized: Place | None = None
    """Where it last left the ordinary messages for a summary or a field."""
    into_field: bool = False
    """Whether that was for a field."""
    first_loss: Place | None = None
    loss: Place | None = None
    reason: Reason | None = None
    """Of the latest loss."""
    ignored: Place | None = None
    """The latest answer that left it out, though it was sent and seems to have been asked for."""
    fields: tuple[str, ...] = ()
    """The other state fields that hold it."""
    sent: bool | None = None
    """Whether the model's last request had it. `None` if nothing tells."""
    subgraph: str = ""
    """The namespace that all the above is about, if the thread itself never held the fact."""
    inner_loss: Place | None = None
    """Where the latest subgraph run that held it lost it. The thread may keep a copy."""
    inner_run: str = ""
    """That run's namespace."""
    has_gaps: bool = False
    """Whether it could have come and gone in a step that is unreadable or was not stored."""
    archived: frozenset[str] = frozenset()
    """The ids of the messages with it that `recall` retains."""
    is_recalled: bool = False
    """Whether the last request had it in a quotation of `recall`'s."""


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
    """The first few. A Store belongs to no thread, so only an item's namespace says whose it is."""
    items = history.backend.store_items()
    return list(islice((item for item in items if mentioned_in(item.value, fact)), 20))


def follow(fact: str, steps: Iterable[Step], start: Trace | None = None) -> Trace:
    """Trace a fact along one branch. `start` is its trace up to the first of these steps."""
    in_message = cache(lambda message: mentions(message.full_text, fact))
    in_text = cache(lambda text: mentions(text, fact))

    def holds(messages: Iterable[Message]) -> bool:
        return any(map(in_message, messages))

    trace = start or Trace()
    if trace.fields == (ARCHIVE_FIELD,):
        trace = replace(trace, status="lost", fields=())
    step: Step | None = None
    # Each field's last value and whether that holds the fact: most steps leave it as it is.
    searched: dict[str, tuple[Any, bool]] = {}
    after_gap = False
    for step, requests in with_requests(steps):
        if trace.status == "unknown":
            stored = _stored_as(step.before, trace.fields, holds)
            trace = replace(trace, status=stored if trace.entered else "never_seen")
        if not trace.has_gaps and (step.follows_gap or _is_in_doubt(step)):
            trace = replace(trace, has_gaps=True)
        if step.parent is None and not trace.entered and holds(step.before):
            # It came in a checkpoint that has been pruned.
            entered = Place(step.turn, None, step.checkpoint)
            trace = replace(trace, status=_stored_as(step.before, (), holds), entered=entered)
        for request in () if step.follows_gap else requests:
            trace = _after_request(trace, step, request, fact, holds)
        for name, value in step.fields_after.items():
            if name != _REQUEST_FIELD and (name not in searched or searched[name][0] is not value):
                searched[name] = (value, name != ARCHIVE_FIELD and mentioned_in(value, fact))
                trace = _after_archiving(trace, step, in_text) if name == ARCHIVE_FIELD else trace
        fields = tuple(name for name in step.fields_after if searched.get(name, (None, False))[1])
        if step.after is not step.before or fields != trace.fields:
            trace = _after_change(trace, step, fields, fact, holds, after_gap)
        # A step that stands for a whole turn had its input before its requests.
        for request in requests if step.follows_gap else ():
            trace = _after_request(trace, step, request, fact, holds)
        after_gap = step.unreadable
    if step and _cannot_tell(trace, step):
        return replace(trace, status="unknown")
    if trace.status == "lost" and trace.archived:
        return replace(trace, status="hidden", fields=(ARCHIVE_FIELD,))
    return trace


def _after_archiving(trace: Trace, step: Step, in_text: Callable[[str], bool]) -> Trace:
    if step.fields_after[ARCHIVE_FIELD] is None:
        return replace(trace, archived=frozenset())  # It has been moved back into the messages.
    page = archived_in(step.fields_after)
    holders = {key for key, (*_, text) in page.items() if in_text(text)}
    return replace(trace, archived=trace.archived.difference(page).union(holders))


def _cannot_tell(trace: Trace, last: Step) -> bool:
    if trace.status == "never_seen":
        return trace.has_gaps
    # An unreadable field cannot take a fact out of the messages, but it may hold a lost one.
    return _is_in_doubt(last) if trace.status == "lost" else last.uncertain


def _is_in_doubt(step: Step) -> bool:
    return step.uncertain or any(isinstance(v, Unreadable) for v in step.fields_after.values())


def _after_request(trace: Trace, step: Step, request: Request, fact: str, holds: Holds) -> Trace:
    has_it = None if request.messages is None else holds(request.messages)
    if (sent := has_it if request.is_exact or not has_it else None) != trace.sent:
        trace = replace(trace, sent=sent)
    quoted = (m for m in request.messages or () if m.summary == "recall")
    if (is_recalled := bool(has_it) and holds(quoted)) != trace.is_recalled:
        trace = replace(trace, is_recalled=is_recalled)
    if has_it is None or trace.status in ("never_seen", "lost"):
        return trace
    if not has_it:
        is_from_reply = trace.entered and trace.entered.checkpoint == step.checkpoint
        if trace.status == "hidden" or is_from_reply:
            return trace
        return _lose(trace, "hidden", _place(request.shaped_by), why_hidden(request, holds))
    if trace.status == "hidden":
        stored = step.after if step.follows_gap else step.before
        trace = replace(trace, status=_stored_as(stored, trace.fields, holds))
    return replace(trace, ignored=_place(step)) if _ignores(request, fact, holds) else trace


def _after_change(
    trace: Trace, step: Step, fields: tuple[str, ...], fact: str, holds: Holds, after_gap: bool
) -> Trace:
    status, had = _stored_as(step.after, fields, holds), trace.fields
    if fields != trace.fields:
        trace = replace(trace, fields=fields)
    if status == "lost":
        if trace.status in ("never_seen", "lost"):
            return trace
        if after_gap:
            # The unreadable step is as likely to have done it.
            return _lose(trace, "lost", Place(step.turn, None, step.checkpoint), "unknown")
        return _lose(trace, "lost", where_lost(step, holds, had), why_lost(step, holds))
    if trace.status in (status, "hidden"):
        return trace
    place = _place(step, lambda write: mentioned_in(write.value, fact))
    if after_gap:
        place = replace(place, node=None)
    if status == "summarized":
        trace = replace(trace, summarized=place, into_field=not holds(step.after))
    return replace(trace, status=status, entered=trace.entered or place)


def _stored_as(messages: Sequence[Message], fields: tuple[str, ...], holds: Holds) -> Status:
    if not holds(messages):
        return "summarized" if fields else "lost"
    return "present" if holds(m for m in messages if not m.summary) else "summarized"


def _lose(trace: Trace, status: Status, place: Place, reason: Reason) -> Trace:
    return replace(
        trace, status=status, loss=place, reason=reason, first_loss=trace.first_loss or place
    )


def where_lost(step: Step, holds: Holds, fields: Sequence[str] = ()) -> Place:
    holders = {message.id for message in step.before if holds([message])}
    return _place(step, lambda write: write.field in fields or _rewrites(write.value, holders))


def why_hidden(request: Request, holds: Holds) -> Reason:
    if any(m.summary and _SKIPPED in m.text for m in request.messages or ()):
        return "summarizer_skipped"
    if any(m.summary == "pin" for m in request.messages or ()):
        return "omitted_from_summary"
    return _summarizers_fault(request.shaped_by, holds) or "request_edited"


def why_lost(step: Step, holds: Holds) -> Reason:
    changed = changes(step.before, step.after)
    # `pin` never edits a note, but a redactor does.
    if any(change.kind == "added" and change.message.summary == "pin" for change in changed):
        return "omitted_from_summary"
    written = [change.after for change in changed if change.after]
    summary = next((message for message in written if message.summary), None)
    if summary and summary.text.endswith(_SKIPPED):
        return "summarizer_skipped"
    if reason := _summarizers_fault(step, holds):
        return reason
    removed = holds(change.message for change in changed if change.kind == "removed")
    return "trimmed" if removed and not may_have_summarized(step) else "unknown"


def _summarizers_fault(step: Step, holds: Holds) -> Reason | None:
    if answered := [call for call in step.calls or () if call.purpose == "summary" and call.reply]:
        shown = any(holds(call.sent) for call in answered)
        return "omitted_from_summary" if shown else "not_shown_to_summarizer"
    return None


def may_have_summarized(step: Step) -> bool:
    """Whether a step that removed messages also wrote something that could stand in for them."""
    old_texts = {message.text for message in step.before}
    for at, message in enumerate(step.after):
        is_new = message.text not in old_texts
        if is_new and (message.summary or not _continues_the_chat(step, at)):
            return True
        if message.summary and message not in step.before:
            return True
    written = (name for name in step.changed_fields if name not in (_REQUEST_FIELD, ARCHIVE_FIELD))
    return any(_PROSE.search(t) for name in written for t in texts_of(step.fields_after.get(name)))


def _continues_the_chat(step: Step, at: int) -> bool:
    """Whether a new message is plainly the user's input, a tool's result or the reply."""
    role = step.after[at].role
    if role == "assistant":
        return 0 < at == len(step.after) - 1 and step.after[at - 1].role in ("user", "tool")
    return role == "tool" or (role == "user" and step.nodes == (INPUT_NODE,))


def _ignores(request: Request, fact: str, holds: Holds) -> bool:
    sent, reply = request.messages or (), request.reply
    if not reply or reply.tool_calls or holds([reply]):
        return False
    question = next((m for m in reversed(sent) if m.role == "user"), None)
    if not question or "?" not in question.text or holds([question]):
        return False
    # It was asked for if the question shares a telling word with the clause that stated it.
    stated = (m.text for m in sent if m.role == "user" and holds([m]))
    clauses = (c for text in stated for c in _CLAUSE_END.split(text) if mentions(c, fact))
    words = {word for clause in clauses for word in re.findall(r"\b[^\W\d_]{4,40}\b", clause)}
    return any(mentions(question.text, word) for word in words if word.lower() not in _COMMON)


_COMMON = frozenset(
    {"have", "that", "this", "with", "from", "please", "меня", "есть", "этот", "пожалуйста"}
)


def _place(step: Step, did_it: Callable[[Write], bool] | None = None) -> Place:
    """Name the nodes whose writes did it, or failing that all that ran."""
    doers = [write.node for write in step.returned if write.node and did_it and did_it(write)]
    return Place(step.turn, ", ".join(dict.fromkeys(doers or step.nodes)) or None, step.checkpoint)


def _rewrites(value: Any, ids: set[str]) -> bool:
    written = {item.id for item in as_list(value) if isinstance(item, Message)}
    return overwrites(value) or REMOVE_ALL in written or bool(written & ids)
