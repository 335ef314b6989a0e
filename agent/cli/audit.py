"""`threadglass audit`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import click

from ..analysis.audit.doubts import UNCHECKED, describe_doubts
from ..analysis.audit.losses import Audit, audit_thread, overwrites_beside
from ..analysis.audit.ranking import ListedLoss, LossList
from ..checkpoints.reader import History
from ..problems import Problem
from .printing import print_table, printable
from .source_options import open_threads, print_rows, source_options

_SHOWN_STEPS = 20
_SHOWN_VALUES = 6


@click.command()
@source_options
@click.option("--fail-on-loss", is_flag=True, help="Exit with 1 on a loss, or if it cannot check.")
def audit(
    db: str, thread: str | None, calls: str | None, fail_on_loss: bool, as_json: bool
) -> None:
    """List the steps in DB that dropped or hid a name, a number or an identifier.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. The steps after which the
    user asked again come first.
    """
    totals: Counter[str] = Counter()
    with open_threads(db, thread, calls, as_json) as (history, threads):
        audits = _audit_each(history, threads)
        if thread is not None:
            audits = chain(audits, overwrites_beside(history, thread))
        losses = LossList()
        for name, found in audits:
            losses.take(name, found)
            totals.update(found.doubts, threads=1, losses=len(found.losses))
            if found.losses:
                totals["losing"] += 1
            elif found.is_unchecked:
                totals["unchecked"] += 1
        if as_json:
            print_rows(history, map(_row, losses))
        else:
            _print_by_node(losses)
    if sys.stderr.isatty() or not as_json:
        click.echo(" ".join(_summary(totals)), err=as_json)
    if fail_on_loss:
        _check(totals)


def _check(totals: Counter[str]) -> None:
    if totals["losses"]:
        raise Problem("Steps that lost a value: {count}.", count=totals["losses"])
    if not totals["threads"]:
        raise Problem("--fail-on-loss has nothing to check: the database has no threads.")
    if causes := " ".join(map(str, describe_doubts(totals, UNCHECKED))):
        raise Problem("--fail-on-loss could not check every thread. {causes}", causes=causes)


def _audit_each(history: History, threads: list[str]) -> Iterator[tuple[str, Audit]]:
    with click.progressbar(
        threads, label="Audited", file=sys.stderr, hidden=not sys.stderr.isatty(), show_pos=True
    ) as progress:
        for thread in progress:
            yield thread, audit_thread(history, thread)


def _row(listed: ListedLoss) -> dict[str, Any]:
    loss = listed.loss
    return {
        "thread": listed.thread,
        "turn": loss.place.turn,
        "node": loss.place.node,
        "reason": loss.reason,
        "values": loss.values,
        "asked": loss.asked,
        "checkpoint": loss.place.checkpoint,
        "subgraph": loss.subgraph or None,
    }


def _print_by_node(losses: Iterable[ListedLoss]) -> None:
    """Print each node's worst losses. The node with the worst loss of all comes first."""
    worst: dict[str | None, list[ListedLoss]] = defaultdict(list)
    steps: Counter[str | None] = Counter()
    asked: Counter[str | None] = Counter()
    for listed in losses:
        node = listed.loss.place.node
        steps[node] += 1
        if listed.loss.asked:
            asked[node] += 1
        if len(worst[node]) < _SHOWN_STEPS:
            worst[node].append(listed)
    for node, shown in worst.items():
        name, count = node or "an unknown node", _counted(steps[node], "step")
        click.echo(printable(f"{name}: {count}, asked again after {asked[node]}"))
        print_table(("thread", "turn", "asked", "reason", "values"), map(_cells, shown))
        if more := steps[node] - len(shown):
            click.echo(f"and {more} more, which --json lists")
        click.echo()


def _cells(listed: ListedLoss) -> tuple[object, ...]:
    loss = listed.loss
    values = ", ".join(loss.values[:_SHOWN_VALUES])
    if len(loss.values) > _SHOWN_VALUES:
        values += f" and {len(loss.values) - _SHOWN_VALUES} more"
    return listed.thread, loss.place.turn, "yes" if loss.asked else "", loss.reason, values


def _summary(totals: Counter[str]) -> Iterator[str]:
    threads = _counted(totals["threads"], "thread")
    if losing := totals["losing"]:
        yield f"Losses in {losing} of {threads}."
    elif unchecked := totals["unchecked"]:
        yield f"Could not check {unchecked} of {threads}."
    else:
        yield f"No loss found in {threads}."
    yield from map(str, describe_doubts(totals))


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
