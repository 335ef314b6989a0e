"""`threadglass trace`."""

from typing import Any

import click

from ..analysis.matching import check_fact
from ..analysis.trace import Trace, store_items_with, trace_thread
from ..checkpoints.external.database import open_database
from .printing import print_table
from .source_options import calls_option, thread_option
from .steps import print_rows, print_warning, threads_of

_HEADERS = ("thread", "status", "entered", "lost", "node", "reason", "also")


@click.command(short_help="Find the step that lost a fact.")
@click.argument("db")
@click.argument("text")
@thread_option
@calls_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def trace(db: str, text: str, thread: str | None, calls: str | None, as_json: bool) -> None:
    """Say for each thread in DB where TEXT is now, and which step lost it.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. TEXT is matched as whole
    words, in any letter case.
    """
    fact = check_fact(text)
    with open_database(db, calls=calls) as history:
        names = threads_of(history, thread)
        in_store = {"store": list(map(str, store_items_with(history, fact)))}
        rows = (_row(name, trace_thread(history, name, fact)) | in_store for name in names)
        if as_json:
            print_rows(history, rows)
        else:
            print_table(_HEADERS, map(_cells, rows))
            print_warning(history)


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
    notes = [f"in field {name}" for name in row["fields"]]
    if row["status"] == "unknown":
        notes.append("some steps are unreadable or were not stored")
    if row["status"] in ("present", "summarized") and row["sent"] is None:
        notes.append("stored; what was sent is unknown")
    if row["status"] == "hidden" and row["sent"] is None:
        notes.append("what was sent since then is unknown")
    if row["status"] in ("lost", "never_seen", "hidden") and row["sent"]:
        notes.append("yet the last call was sent it")
    if row["store"]:
        notes.append(
            f"in the Store: {', '.join(row['store'][:3])}" + ", ..." * bool(row["store"][3:])
        )
    if row["ignored"]:
        notes.append(f"sent but left out of the answer in turn {row['ignored']}")
    if row["subgraph"]:
        names = (part.partition(":")[0] for part in row["subgraph"].split("|"))
        notes.append(f"only in subgraph {' > '.join(names)}")
    if inner := row["inner_loss"]:
        notes.append(f"lost inside a subgraph in turn {inner['turn']} at {inner['node'] or '?'}")
    turns = (row[name] and f"turn {row[name]}" for name in ("entered", "turn"))
    return row["thread"], row["status"], *turns, row["node"], row["reason"], "; ".join(notes)
