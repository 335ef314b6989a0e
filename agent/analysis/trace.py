"""Where a fact entered a thread, where it is now, and which step lost it.

`follow` reads that off the fact's row in the table of one line of steps. `trace_thread` adds what
lies beside the line: abandoned branches, subgraphs and the Store.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from ..checkpoints.decode import Unreadable
from ..checkpoints.reader import History, branch
from ..middleware.values import ARCHIVE_FIELD
from ..values import Step
from .asides import Aside, abandoned_branches, subgraph_runs, unstored_states
from .calls import CallMark, mark_calls
from .ignored import is_ignored
from .reasons import Place, Reason, blame, place_of, writer_of
from .search import Search
from .store import has_unrecorded_store, place_of_write, writes_of_user
from .table import Row, Table

Status = Literal["hidden", "present", "summarized", "lost", "never_seen", "unknown"]


@dataclass(frozen=True, slots=True)
class Trace:
    """What became of one fact in one thread."""

    status: Status = "never_seen"
    entered: Place | None = None
    """Where it first appeared. That may be on an abandoned branch, or in the run `subgraph`."""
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
    """Whether the last call that answered the user had the fact, or `None` if nothing tells."""
    subgraph: str = ""
    """If the thread itself never held the fact, the namespace of the run that did."""
    inner_loss: Place | None = None
    """Where the latest subgraph run that held the fact lost it. The thread may keep a copy."""
    inner_run: str = ""
    """That run's namespace."""
    has_gaps: bool = False
    """Whether the fact could have come and gone in a step that is unreadable or not stored."""
    is_kept_for_recall: bool = False
    """Whether it is hidden by `recall`, which sends it when a turn seems to need it."""
    is_recalled: bool = False
    """Whether the last request had the fact in a quotation that `recall` added."""
    is_at_provider: bool = False
    """Whether the state has dropped it, and the model's provider keeps the history."""
    has_unrecorded_store: bool = False
    """Whether a Store could have lost it in a write that is not on record."""
    calls: tuple[CallMark, ...] = ()
    """Every recorded call of the thread, if they were asked for."""


def trace_thread(
    history: History,
    thread: str,
    fact: str,
    *,
    steps: Sequence[Step] | None = None,
    tip: str | None = None,
    with_calls: bool = False,
) -> Trace:
    """Trace a fact along the branch that ends at `tip`, or along the newest, and beside it.

    A caller that has read all the thread's steps passes them as `steps`.
    """
    if steps is None:
        steps = history.steps(thread)
    line, search = branch(steps, tip), Search.for_one(fact)
    trace = _follow(fact, search, line)
    left = chain(abandoned_branches(steps, line), unstored_states(line))
    trace = _with_branches(trace, fact, search, left)
    runs = subgraph_runs(history, thread, steps, line, newest_first=True)
    trace = _with_subgraphs(trace, fact, search, line, runs)
    if erasure := writes_of_user(history, thread).last_erasure(fact):
        trace = _with_erasure(trace, place_of_write(history, erasure, steps))
    if trace.status == "never_seen" and history.hides_subgraphs(thread):
        trace = replace(trace, status="unknown", has_gaps=True)
    trace = replace(trace, has_unrecorded_store=has_unrecorded_store(history, line))
    if with_calls:
        trace = replace(trace, calls=mark_calls(steps, line, search.holds(fact)))
    return trace


def can_follow(start: Trace, steps: Sequence[Step]) -> bool:
    """Return whether these steps are all that it takes to go on from a trace."""
    if ARCHIVE_FIELD in start.fields or any(step.fields_after.get(ARCHIVE_FIELD) for step in steps):
        return False
    calls = (call for step in steps for call in (*(step.calls or ()), *step.unfinished_calls))
    return not any(call.subgraph or call.continues for call in calls)


def follow(fact: str, steps: Sequence[Step], start: Trace | None = None) -> Trace:
    """Trace a fact along one line of steps. `start` is its trace after the turn before them."""
    return _follow(fact, Search.for_one(fact), steps, start)


def _follow(fact: str, search: Search, steps: Sequence[Step], start: Trace | None = None) -> Trace:
    trace = start or Trace()
    if not steps:
        return trace
    row = Table(steps, search).row(fact)
    was_hidden = trace.status == "hidden" and 0 in row.stored
    trace = _with_arrivals(trace, row)
    trace = _with_losses(trace, row, was_hidden)
    trace = _with_answers(trace, row)
    return _with_status(trace, row, was_hidden)


def _with_arrivals(trace: Trace, row: Row) -> Trace:
    steps = row.table.steps
    if not trace.entered and row.stored.bounds:
        state = row.stored.bounds[0]
        # A fact that the first state holds came in a step that has been pruned.
        earlier = Place(steps[0].turn, None, steps[0].checkpoint)
        trace = replace(trace, entered=writer_of(steps[state - 1], row.fact) if state else earlier)

    def is_summarized(state: int) -> bool:
        return state in row.stored and state not in row.said

    for state in sorted({*row.said.bounds, *row.stored.bounds}, reverse=True):
        if state and is_summarized(state) and not is_summarized(state - 1):
            place = writer_of(steps[state - 1], row.fact)
            return replace(trace, summarized=place, into_field=state not in row.in_messages)
    return trace


def _with_losses(trace: Trace, row: Row, was_hidden: bool) -> Trace:
    lapses = list(row.lapses())
    if any(answer.input.is_continued for answer in row.table.answers):
        lapses = [lapse for lapse in lapses if not lapse.is_bridged]
    if was_hidden and lapses and lapses[0].hidden_from in row.table.known_answers[:1]:
        del lapses[0]  # This lapse began before the first step.
    if not lapses:
        return trace
    loss, reason = blame(row, lapses[-1])
    first_loss = trace.first_loss or blame(row, lapses[0])[0]
    return replace(trace, first_loss=first_loss, loss=loss, reason=reason)


def _with_answers(trace: Trace, row: Row) -> Trace:
    steps, answers, holds = row.table.steps, row.table.answers, row.table.search.holds(row.fact)
    for answer in reversed(answers):
        is_stored = answer.state in row.stored
        if is_stored and answer.state < len(steps) and is_ignored(row.fact, answer, holds):
            trace = replace(trace, ignored=place_of(steps[answer.state]))
            break
    last = steps[-1]
    if last.next_nodes and (not answers or answers[-1].turn != last.turn):
        # The last turn has stopped short of an answer. No model is called before these hooks end.
        is_before_model = all(".before_" in node for node in last.next_nodes)
        return replace(trace, sent=False if is_before_model else None, is_recalled=False)
    if not answers:
        return trace
    read = answers[-1].input
    return replace(
        trace,
        sent=read.had(holds),
        is_recalled=holds(message for message in read.certain if message.summary == "recall"),
        is_kept_for_recall=answers[-1].is_from_recall,
        is_at_provider=read.is_continued,
    )


def _with_status(trace: Trace, row: Row, was_hidden: bool) -> Trace:
    steps = row.table.steps
    now, last = len(steps), steps[-1]
    has_gaps = trace.has_gaps or any(step.follows_gap or _is_in_doubt(step) for step in steps)
    status: Status
    if now in row.stored:
        is_hidden = row.last_answer_lacked()
        if is_hidden is None:
            is_hidden = was_hidden and len(row.stored.bounds) == 1
        status = "present" if now in row.said else "summarized"
        if is_hidden:
            status = "hidden"
    elif trace.entered:
        # An unreadable field cannot take a fact out of the messages, but it may hold a lost one.
        status = "unknown" if _is_in_doubt(last) else "lost"
    else:
        status = "unknown" if has_gaps else "never_seen"
    is_at_provider = status == "lost" and trace.is_at_provider and trace.sent is not False
    is_archived = status == "lost" and row.is_archived
    if is_at_provider:
        status = "present" if trace.sent else "unknown"
    if is_archived:
        status = "hidden"
    return replace(
        trace,
        status="unknown" if last.uncertain or row.is_guessed(now) else status,
        fields=(ARCHIVE_FIELD,) if is_archived else row.fields_at(now),
        has_gaps=has_gaps,
        is_kept_for_recall=is_archived or (status == "hidden" and trace.is_kept_for_recall),
        is_at_provider=is_at_provider,
    )


def _is_in_doubt(step: Step) -> bool:
    values = step.fields_after.values()
    return step.uncertain or any(isinstance(value, Unreadable) for value in values)


def _with_subgraphs(
    trace: Trace, fact: str, search: Search, line: Sequence[Step], runs: Iterable[Aside]
) -> Trace:
    """Add what the latest subgraph run that held the fact did with it."""
    has_messages = any(step.after for step in line)
    for run in runs:
        if not has_messages and not run.can_lose:
            continue  # Such a graph's own tasks look like subagents, and there is no caller's list.
        inner = _follow(fact, search, run.steps)
        if inner.has_gaps and trace.status == "never_seen":
            trace = replace(trace, status="unknown", has_gaps=True)
        if inner.entered:
            return _with_run(trace, line, run, inner)
    return trace


def _with_run(trace: Trace, line: Sequence[Step], run: Aside, inner: Trace) -> Trace:
    if run.can_lose and inner.status in ("lost", "hidden") and not inner.sent:
        # From outside, whatever a subgraph does to a request looks like an edit.
        is_inner_edit = trace.status == "hidden" and trace.reason == "request_edited"
        reason = inner.reason if is_inner_edit else trace.reason
        trace = replace(trace, inner_loss=inner.loss, inner_run=run.subgraph, reason=reason)
    if trace.entered:
        return trace
    if run.can_lose and not any(step.after for step in line):
        return replace(inner, subgraph=run.subgraph)  # The conversation itself is in the subgraph.
    trace = replace(trace, entered=inner.entered, subgraph=run.subgraph)
    if run.is_over:
        return _with_loss(replace(trace, status="lost"), run.place, run.reason)
    if trace.sent is False and inner.status in ("present", "summarized"):
        return _with_loss(replace(trace, status="hidden"), run.place, run.reason)
    return replace(inner, subgraph=run.subgraph, sent=trace.sent)


def _with_branches(trace: Trace, fact: str, search: Search, branches: Iterable[Aside]) -> Trace:
    """Add the loss of a fact that came in on a branch or a state which the thread left behind."""
    if trace.status not in ("lost", "never_seen", "unknown"):
        return trace
    for left in branches:
        row = Table(left.steps, search).row(fact)
        if row.stored.bounds and 0 not in row.stored and _is_latest(left.place, trace):
            entered = trace.entered or _with_arrivals(Trace(), row).entered
            trace = _with_loss(_as_lost(replace(trace, entered=entered)), left.place, left.reason)
    return trace


def _with_erasure(trace: Trace, place: Place | None) -> Trace:
    """Add the write that took the fact out of the user's Store."""
    if not place or not _is_latest(place, trace) or trace.status == "hidden":
        return trace
    if trace.status not in ("present", "summarized"):
        trace = _as_lost(trace)
    elif place.other_thread:
        return trace  # This thread has its own copy, and did no harm.
    return _with_loss(trace, place, "store_overwritten")


def _as_lost(trace: Trace) -> Trace:
    if trace.status == "unknown" and trace.loss:
        return trace  # The newest state is unreadable, and may hold the fact.
    return replace(trace, status="lost")


def _is_latest(place: Place, trace: Trace) -> bool:
    return trace.loss is None or trace.loss.checkpoint < place.checkpoint


def _with_loss(trace: Trace, place: Place, reason: Reason) -> Trace:
    return replace(trace, first_loss=trace.first_loss or place, loss=place, reason=reason)
