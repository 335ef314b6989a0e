"""`threadglass trace`."""

from collections.abc import Iterator
from typing import Any

import click

from ..analysis.matching import check_fact
from ..analysis.trace import Trace, store_items_with, trace_thread
from .printing import print_table
from .source_options import open_threads, print_rows, source_options

_HEADERS = ("thread", "status", "entered", "lost", "node", "reason", "also")


@click.command(short_help="Find the step that lost a fact.")
@source_options
@click.argument("text")
def trace(db: str, text: str, thread: str | None, calls: str | None, as_json: bool) -> None:
    """Say for each thread in DB where TEXT is now, and which step lost it.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. TEXT is matched as whole
    words, in any letter case.
    """
    fact = check_fact(text)
    with open_threads(db, thread, calls, as_json) as (history, threads):
        in_store = {"store": list(map(str, store_items_with(history, fact)))}
        rows = (_row(name, trace_thread(history, name, fact)) | in_store for name in threads)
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
        "entered": found.entered.turn if found.entered else None,
        "fields": found.fields,
        "ignored": found.ignored.turn if found.ignored else None,
        "subgraph": found.subgraph or None,
        "inner_loss": {"node": inner.node, "turn": inner.turn} if inner else None,
        "sent": found.sent,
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
    if status == "unknown":
        yield "some steps are unreadable or were not stored"
    if status in ("present", "summarized") and sent is None:
        yield "stored; what was sent is unknown"
    if status == "hidden" and sent is None:
        yield "what was sent since then is unknown"
    if status in ("lost", "never_seen", "hidden") and sent:
        yield "yet the last call was sent it"
    if row["store"]:
        items = row["store"][:3]
        if len(row["store"]) > 3:
            items.append("...")
        yield f"in the Store: {', '.join(items)}"
    if row["ignored"]:
        yield f"sent but left out of the answer in turn {row['ignored']}"
    if row["subgraph"]:
        names = (part.partition(":")[0] for part in row["subgraph"].split("|"))
        yield f"only in subgraph {' > '.join(names)}"
    if inner := row["inner_loss"]:
        yield f"lost inside a subgraph in turn {inner['turn']} at {inner['node'] or '?'}"
