"""`threadglass audit`."""

import json
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import click

from ..analysis.audit.losses import Loss, audit_thread
from ..checkpoints.external.database import open_database
from ..problems import Problem
from .printing import print_table, printable
from .source_options import calls_option, thread_option
from .steps import print_rows, print_warning, threads_of

_SHOWN_STEPS = 20
_SHOWN_VALUES = 6
_BY_HARM = "ORDER BY asked DESC, from_user DESC, count DESC, rowid"


@click.command(short_help="Find the names, numbers and identifiers that steps lost.")
@click.argument("db")
@thread_option
@calls_option
@click.option("--fail-on-loss", is_flag=True, help="Exit with 1 if anything was lost.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def audit(
    db: str, thread: str | None, calls: str | None, fail_on_loss: bool, as_json: bool
) -> None:
    """List the steps in DB that dropped or hid a name, a number or an identifier.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. The steps after which the
    user asked again come first.
    """
    totals = Counter(threads=0)
    # A temporary database, so that sorting takes no memory however many losses there are.
    with open_database(db, calls=calls) as history, closing(sqlite3.connect("")) as found:
        found.execute("CREATE TABLE losses (node, asked, from_user, count, row)")
        names, is_watched = threads_of(history, thread), sys.stderr.isatty()
        with click.progressbar(
            names, label="Audited", file=sys.stderr, hidden=not is_watched, show_pos=True
        ) as progress:
            for name in progress:
                result = audit_thread(history, name)
                rows = [(json.dumps(x.place.node), *x.harm, _row(name, x)) for x in result.losses]
                found.executemany("INSERT INTO losses VALUES (?, ?, ?, ?, ?)", rows)
                totals.update(steps=len(rows), losing=bool(rows), threads=1)
                totals.update(blind=result.is_blind, gaps=result.has_gaps)
        if as_json:
            print_rows(history, _rows(found, ""))
        else:
            _print_groups(found)
            print_warning(history)
    if is_watched or not as_json:
        click.echo(" ".join(_summary(totals)), err=as_json)
    if fail_on_loss and totals["steps"]:
        raise Problem("Steps that lost a value: {count}.", count=totals["steps"])
    if fail_on_loss and not totals["threads"]:
        raise Problem("--fail-on-loss has nothing to check: the database has no threads.")


def _row(thread: str, loss: Loss) -> str:
    row = {
        "thread": thread,
        "turn": loss.place.turn,
        "node": loss.place.node,
        "reason": loss.reason,
        "values": loss.values,
        "asked": loss.asked,
        "checkpoint": loss.place.checkpoint,
        "subgraph": loss.subgraph or None,
    }
    return json.dumps(row)


def _rows(found: sqlite3.Connection, where: str, *values: str) -> Iterator[dict[str, Any]]:
    return (
        json.loads(r)
        for (r,) in found.execute(f"SELECT row FROM losses {where} {_BY_HARM}", values)
    )


def _print_groups(found: sqlite3.Connection) -> None:
    groups = "SELECT node, count(*), sum(asked) FROM losses GROUP BY node ORDER BY 3 DESC, 2 DESC"
    for node, steps, asked in found.execute(groups).fetchall():
        name = json.loads(node) or "an unknown node"
        click.echo(printable(f"{name}: {_count(steps, 'step')}, asked again after {asked}"))
        rows = islice(_rows(found, "WHERE node = ?", node), _SHOWN_STEPS)
        print_table(("thread", "turn", "asked", "reason", "values"), map(_cells, rows))
        more = steps - _SHOWN_STEPS
        click.echo(f"and {more} more, which --json lists\n" if more > 0 else "")


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    more = len(row["values"]) - _SHOWN_VALUES
    values = ", ".join(row["values"][:_SHOWN_VALUES]) + f" and {more} more" * (more > 0)
    return row["thread"], row["turn"], "yes" * row["asked"], row["reason"], values


def _summary(totals: Counter[str]) -> Iterator[str]:
    threads = _count(totals["threads"], "thread")
    yield (
        f"Losses in {totals['losing']} of {threads}."
        if totals["losing"]
        else f"No loss found in {threads}."
    )
    if totals["blind"]:
        yield f"In {totals['blind']}, what was sent is unknown, so more may be hidden."
        yield "CallRecorder records it."
    if totals["gaps"]:
        yield f"In {totals['gaps']}, some steps are unreadable or were not stored."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)
