"""`threadglass audit`."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import click

from ..analysis.audit.losses import Audit, Loss, audit_thread
from ..analysis.audit.ranking import Rank, RankedLoss, group_by_node, rank, summarize
from ..checkpoints.external.database import open_database
from ..checkpoints.reader import History
from ..problems import Problem
from .printing import print_table, printable
from .source_options import (
    calls_option,
    json_option,
    print_rows,
    print_wal_note,
    thread_option,
    threads_of,
)

_SHOWN_STEPS = 20


@dataclass
class _Totals:
    threads: int = 0
    losing_steps: int = 0
    losing_threads: int = 0
    blind_threads: int = 0
    threads_with_gaps: int = 0

    def add(self, found: Audit) -> None:
        self.threads += 1
        self.losing_steps += len(found.losses)
        if found.losses:
            self.losing_threads += 1
        if found.is_blind:
            self.blind_threads += 1
        if found.has_gaps:
            self.threads_with_gaps += 1


@click.command(short_help="Find the names, numbers and identifiers that steps lost.")
@click.argument("db")
@thread_option
@calls_option
@click.option("--fail-on-loss", is_flag=True, help="Exit with 1 if anything was lost.")
@json_option
def audit(
    db: str, thread: str | None, calls: str | None, fail_on_loss: bool, as_json: bool
) -> None:
    """List the steps in DB that dropped or hid a name, a number or an identifier.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. The steps after which the
    user asked again come first.
    """
    totals = _Totals()
    with open_database(db, calls=calls) as history:
        audits = _audit_each(history, threads_of(history, thread), totals)
        if as_json:
            print_rows(history, _ranked_rows(audits))
        else:
            _print_groups(audits)
            print_wal_note(history)
    if sys.stderr.isatty() or not as_json:
        click.echo(" ".join(_summary(totals)), err=as_json)
    if fail_on_loss and totals.losing_steps:
        raise Problem("Steps that lost a value: {count}.", count=totals.losing_steps)
    if fail_on_loss and not totals.threads:
        raise Problem("--fail-on-loss has nothing to check: the database has no threads.")


def _audit_each(
    history: History, threads: list[str], totals: _Totals
) -> Iterator[tuple[str, Audit]]:
    with click.progressbar(
        threads, label="Audited", file=sys.stderr, hidden=not sys.stderr.isatty(), show_pos=True
    ) as progress:
        for thread in progress:
            found = audit_thread(history, thread)
            totals.add(found)
            yield thread, found


def _ranked_rows(audits: Iterable[tuple[str, Audit]]) -> Iterator[dict[str, Any]]:
    # The rows are sorted in a temporary database, so that any number of them takes no memory.
    key = ", ".join(Rank._fields)
    insert = f"INSERT INTO losses VALUES ({'?, ' * len(Rank._fields)}?)"
    with closing(sqlite3.connect("")) as rows:
        rows.execute(f"CREATE TABLE losses ({key}, row)")
        for thread, found in audits:
            for loss in found.losses:
                rows.execute(insert, (*rank(thread, loss), json.dumps(_row(thread, loss))))
        for (row,) in rows.execute(f"SELECT row FROM losses ORDER BY {key}"):
            yield json.loads(row)


def _row(thread: str, loss: Loss) -> dict[str, Any]:
    return {
        "thread": thread,
        "turn": loss.place.turn,
        "node": loss.place.node,
        "reason": loss.reason,
        "values": loss.values,
        "asked": loss.asked,
        "checkpoint": loss.place.checkpoint,
        "subgraph": loss.subgraph or None,
    }


def _print_groups(audits: Iterable[tuple[str, Audit]]) -> None:
    summaries = (summarize(thread, found) for thread, found in audits)
    for group in group_by_node(summaries, _SHOWN_STEPS):
        name = group.node or "an unknown node"
        steps = _counted(group.steps, "step")
        click.echo(printable(f"{name}: {steps}, asked again after {group.asked}"))
        print_table(("thread", "turn", "asked", "reason", "values"), map(_cells, group.worst))
        if more := group.steps - len(group.worst):
            click.echo(f"and {more} more, which --json lists")
        click.echo()


def _cells(ranked: RankedLoss) -> tuple[object, ...]:
    loss = ranked.loss
    values = ", ".join(loss.values)
    if ranked.more_values:
        values += f" and {ranked.more_values} more"
    return ranked.rank.thread, loss.place.turn, "yes" if loss.asked else "", loss.reason, values


def _summary(totals: _Totals) -> Iterator[str]:
    threads = _counted(totals.threads, "thread")
    if totals.losing_threads:
        yield f"Losses in {totals.losing_threads} of {threads}."
    else:
        yield f"No loss found in {threads}."
    if totals.blind_threads:
        yield f"In {totals.blind_threads}, what was sent is unknown, so more may be hidden."
        yield "CallRecorder records it."
    if totals.threads_with_gaps:
        yield f"In {totals.threads_with_gaps}, some steps are unreadable or were not stored."


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
