"""`threadglass steps`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from ..analysis.window.bars import Bar
from ..analysis.window.meter import bars_of_every_branch
from ..checkpoints.decode import as_text
from ..checkpoints.diff import changes
from ..middleware.messages import compact_json
from ..middleware.values import Message
from ..values import ModelCall, Step, StoreWrite
from .printing import print_table
from .source_options import open_threads, print_rows, source_options

_SIGNS = {"removed": "-", "added": "+", "edited": "~"}
_SHOWN_CHARS = 100
_SHOWN_UNSENT = 3


@click.command()
@source_options
def steps(db: str, thread: str | None, calls: str | None, as_json: bool) -> None:
    """List each step in DB, what it changed, and what it sent to a model.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`.
    """
    with open_threads(db, thread, calls, as_json) as (history, threads):
        if as_json:
            measured = (
                pair for name in threads for pair in bars_of_every_branch(history.steps(name))
            )
            print_rows(history, (_row(step) | _records(step, bars) for step, bars in measured))
        else:
            found = (step for name in threads for step in history.steps(name))
            print_table(("thread", "turn", "nodes", "messages", "changes"), _table(found))


def _row(step: Step) -> dict[str, Any]:
    changed: dict[str, list[dict[str, str]]] = {kind: [] for kind in _SIGNS}
    for change in changes(step.before, step.after):
        changed[change.kind].append(_message(change.message))
    return {
        "thread": step.thread,
        "checkpoint": step.checkpoint,
        "parent": step.parent,
        "turn": step.turn,
        "nodes": step.nodes,
        "before": len(step.before),
        "after": len(step.after),
        **changed,
        "fields": step.changed_fields,
        "interrupts": [compact_json(asked) for asked in step.interrupts],
        "errors": [e if isinstance(e, str) else compact_json(e) for e in step.errors],
        "unreadable": step.unreadable,
        "follows_unreadable": step.follows_unreadable,
    }


def _message(message: Message) -> dict[str, str]:
    return {"id": message.id, "role": message.role, "text": message.full_text}


def _records(step: Step, bars: Sequence[Bar]) -> dict[str, Any]:
    """Return the fields that come from records, and not from checkpoints."""
    writes = [_store_write(write) for write in step.store_writes]
    rows = {id(call): _call(call, bar) for call, bar in zip(step.all_calls, bars, strict=False)}
    return {
        "calls": [rows[id(call)] for call in step.calls] if step.calls else None,
        "unfinished_calls": [rows[id(call)] for call in step.unfinished_calls],
        "unreadable_calls": step.has_unreadable_calls,
        "store": writes if step.records_store or writes else None,
        "unfinished_store": [_store_write(write) for write in step.unfinished_store_writes],
    }


def _call(call: ModelCall, bar: Bar) -> dict[str, Any]:
    tokens = bar.parts._asdict()
    if not bar.has_tools_recorded:
        tokens["tools"] = None
    return {
        "purpose": call.purpose,
        "model": call.model,
        "node": call.node,
        "subgraph": call.subgraph,
        "selected_by": call.selected_by,
        "continues": call.continues,
        "sent": [_message(message) for message in call.sent],
        "tools": call.tools,
        "usage": call.usage,
        "failed": bar.has_failed,
        "tokens": tokens,
        "repeated_tokens": None if bar.is_continued else bar.reuse.shared,
        "prefix_broken_by": (bar.broken.node or "unknown") if bar.broken else None,
        "cache_read": bar.cache_read,
        "context_limit": bar.limit,
    }


def _store_write(write: StoreWrite) -> dict[str, Any]:
    return {
        "namespace": write.namespace,
        "key": write.key,
        "before": write.before,
        "after": write.after,
    }


def _table(found: Iterable[Step]) -> Iterator[tuple[object, ...]]:
    turns: dict[str, int] = {}
    checkpoint_above = None
    for step in found:
        lines = list(_describe(step))
        if step.parent and step.parent != checkpoint_above:
            lines.insert(0, f"forks from a step in turn {turns[step.parent]}")
        counts = f"{len(step.before)} > {len(step.after)}"
        yield step.thread, step.turn, ", ".join(step.nodes), counts, "\n".join(lines)
        turns[step.checkpoint] = step.turn
        checkpoint_above = step.checkpoint


def _describe(step: Step) -> Iterator[str]:
    """Yield the lines of the table's last column."""
    row = _row(step)
    for kind, sign in _SIGNS.items():
        for message in row[kind]:
            yield f"{sign} {message['role']}: {_start(message['text'])}"
    unsent = _unsent(step)
    for message in unsent[:_SHOWN_UNSENT]:
        yield f"not sent as stored: {message.role}: {_start(message.full_text)}"
    if len(unsent) > _SHOWN_UNSENT:
        yield f"and {len(unsent) - _SHOWN_UNSENT} more"
    for name in row["fields"]:
        yield f"~ field {name}"
    for write in step.store_writes:
        yield from _describe_write(write)
    for call in step.unfinished_calls:
        yield f"then, unfinished: a call by {call.node or 'an unknown node'}"
    for write in step.unfinished_store_writes:
        yield from (f"then, unfinished: {line}" for line in _describe_write(write))
    for asked in row["interrupts"]:
        yield f"interrupt: {_start(asked)}"
    for error in row["errors"]:
        yield f"then raised: {_start(error)}"
    if step.unreadable:
        yield "unreadable"
    if step.follows_unreadable:
        yield "(with the unreadable step's changes)"
    if step.has_unreadable_calls:
        yield "a record cannot be read, or is from another run"


def _describe_write(write: StoreWrite) -> Iterator[str]:
    item = _start(f"{write.namespace}/{write.key}")
    for sign, value in (("-", write.before), ("+", write.after)):
        if value is not None:
            yield f"{sign} Store {item}: {_start(as_text(value))}"


def _unsent(step: Step) -> list[Message]:
    """Return the stored messages that an answering call lacked, or had with another text."""
    unsent = []
    for call in step.calls or ():
        if call.purpose == "reply":
            sent = {message.full_text for message in call.sent}
            unsent += [message for message in step.before if message.full_text not in sent]
    return unsent


def _start(text: str) -> str:
    start = " ".join(text[:_SHOWN_CHARS].split())
    return f"{start}..." if len(text) > _SHOWN_CHARS else start
