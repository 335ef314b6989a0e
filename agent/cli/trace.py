"""`threadglass trace`."""

from collections.abc import Iterator
from typing import Any

import click

from ..analysis.calls import CallMark
from ..analysis.matching import check_fact
from ..analysis.store import store_items_with
from ..analysis.trace import Trace, trace_thread
from .printing import print_table
from .source_options import open_threads, print_rows, source_options

_HEADERS = ("thread", "status", "entered", "lost", "node", "reason", "also")


@click.command()
@source_options
@click.argument("text")
def trace(db: str, text: str, thread: str | None, calls: str | None, as_json: bool) -> None:
    """Say for each thread in DB where TEXT is now, and which step lost it.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. TEXT is matched as whole
    words, in any letter case.
    """
    fact = check_fact(text)
    with open_threads(db, thread, calls, as_json) as (history, threads):
        store = {"store": list(map(str, store_items_with(history, thread or "", fact)))}
        traces = ((name, trace_thread(history, name, fact, with_calls=True)) for name in threads)
        rows = (_row(name, found) | store for name, found in traces)
        if as_json:
            print_rows(history, rows)
        else:
            print_table(_HEADERS, map(_cells, rows))


def _row(thread: str, found: Trace) -> dict[str, Any]:
    inner = found.inner_loss
    return {
        "thread": thread,
        "status": found.status,
        "node": found.loss.node if found.loss else None,
        "turn": found.loss.turn if found.loss else None,
        "reason": found.reason,
        "lost_in_thread": (found.loss.other_thread or thread) if found.loss else None,
        "entered": found.entered.turn if found.entered else None,
        "fields": found.fields,
        "ignored": found.ignored.turn if found.ignored else None,
        "subgraph": found.subgraph or None,
        "inner_loss": {"node": inner.node, "turn": inner.turn} if inner else None,
        "sent": found.sent,
        "at_provider": found.is_at_provider,
        "store_unrecorded": found.has_unrecorded_store,
        "calls": [_call(call) for call in found.calls],
    }


def _call(call: CallMark) -> dict[str, Any]:
    return {
        "turn": call.turn,
        "node": call.node,
        "subgraph": call.subgraph or None,
        "had": call.had,
        "purpose": call.purpose,
        "abandoned": call.is_abandoned,
    }


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    entered = f"turn {row['entered']}" if row["entered"] else ""
    lost = f"turn {row['turn']}" if row["turn"] else ""
    notes = "; ".join(_notes(row))
    return row["thread"], row["status"], entered, lost, row["node"], row["reason"], notes


def _notes(row: dict[str, Any]) -> Iterator[str]:
    status, sent = row["status"], row["sent"]
    for name in row["fields"]:
        yield f"in field {name}"
    if row["lost_in_thread"] not in (None, row["thread"]):
        yield f"that step is in thread {row['lost_in_thread']}"
    if row["at_provider"]:
        yield "the provider holds the history"
    elif status == "unknown":
        yield "some steps are unreadable or were not stored"
    if status in ("present", "summarized") and sent is None:
        yield "stored; what was sent is unknown"
    if status in ("present", "summarized") and sent is False:
        yield "stored, but no answer was sent it"
    if status == "hidden" and sent is None:
        yield "what was sent since then is unknown"
    if status in ("lost", "never_seen", "hidden") and sent:
        yield "yet the last call was sent it"
    if row["entered"] and row["calls"]:
        yield from _call_counts([call["had"] for call in row["calls"]])
    if row["store"]:
        items = row["store"][:3]
        if len(row["store"]) > 3:
            items.append("...")
        yield f"in the Store: {', '.join(items)}"
    elif row["store_unrecorded"]:
        yield "the Store's writes were not recorded"
    if row["ignored"]:
        yield f"sent but left out of the answer in turn {row['ignored']}"
    if row["subgraph"]:
        names = (part.partition(":")[0] for part in row["subgraph"].split("|"))
        yield f"only in subgraph {' > '.join(names)}"
    if inner := row["inner_loss"]:
        yield f"lost inside a subgraph in turn {inner['turn']} at {inner['node'] or '?'}"


def _call_counts(marks: list[bool | None]) -> Iterator[str]:
    if lacking := marks.count(False):
        yield f"{lacking} of {len(marks)} calls lacked it"
    if unknown := marks.count(None):
        yield f"unknown for {unknown} of {len(marks)} calls"
