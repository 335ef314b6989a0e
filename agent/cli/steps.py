"""`threadglass steps`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from ..checkpoints.diff import changes
from ..checkpoints.external.database import open_database
from ..checkpoints.reader import History
from ..middleware.messages import compact_json
from ..middleware.values import Message
from ..problems import Problem
from ..values import Step
from .printing import print_json, print_table
from .source_options import calls_option, thread_option

_SIGNS = {"removed": "-", "added": "+", "edited": "~"}
_SHOWN_CHARS = 100
_SHOWN_UNSENT = 3


@click.command(short_help="List the steps in a database, and what each changed.")
@click.argument("db")
@thread_option
@calls_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def steps(db: str, thread: str | None, calls: str | None, as_json: bool) -> None:
    """List each step in DB, the messages that it changed, and what it sent to a model.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`.
    """
    with open_database(db, calls=calls) as history:
        found = (step for name in threads_of(history, thread) for step in history.steps(name))
        if as_json:
            print_rows(history, (_row(step) | {"calls": _calls(step)} for step in found))
        else:
            print_table(("thread", "turn", "nodes", "messages", "changes"), _table(found))
            print_warning(history)


def print_rows(history: History, rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print_json(row | {"without_wal": history.without_wal})


def print_warning(history: History) -> None:
    # It is true of most files, and a script may take anything on stderr for an error.
    if history.without_wal and sys.stderr.isatty():
        click.echo(
            "Note: there is no -wal file beside the database. If it was copied while its agent was"
            " running, it may be behind.",
            err=True,
        )


def threads_of(history: History, only: str | None) -> list[str]:
    """The one asked for, or all of them in the order of their last write."""
    # An argument that is not UTF-8 cannot be put into a query.
    if only is not None and not history.head(only.encode(errors="replace").decode()):
        raise Problem("The database has no thread “{thread}”.", thread=only)
    return list(history.heads())[::-1] if only is None else [only]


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


def _calls(step: Step) -> list[dict[str, Any]] | None:
    calls = [
        {
            "purpose": call.purpose,
            "model": call.model,
            "sent": list(map(_message, call.sent)),
            "tools": call.tools,
            "usage": call.usage,
        }
        for call in step.calls or ()
    ]
    return calls or None


def _request_lines(step: Step) -> Iterator[str]:
    for call in (call for call in step.calls or () if call.purpose == "reply"):
        sent = {message.full_text for message in call.sent}
        for message in step.before:
            if message.full_text not in sent:
                yield f"not sent as stored: {message.role}: {_start(message.full_text)}"


def _table(found: Iterable[Step]) -> Iterator[tuple[object, ...]]:
    turns: dict[str, int] = {}
    above = None
    for step in found:
        row = _row(step)
        lines = [
            f"{sign} {message['role']}: {_start(message['text'])}"
            for kind, sign in _SIGNS.items()
            for message in row[kind]
        ]
        if row["parent"] not in (above, None):
            lines.insert(0, f"forks from a step in turn {turns[row['parent']]}")
        unsent = list(_request_lines(step))
        lines += unsent[:_SHOWN_UNSENT]
        lines += [f"and {len(unsent) - _SHOWN_UNSENT} more"] * (len(unsent) > _SHOWN_UNSENT)
        lines += [f"~ field {name}" for name in row["fields"]]
        lines += [f"interrupt: {_start(asked)}" for asked in row["interrupts"]]
        lines += [f"then raised: {_start(error)}" for error in row["errors"]]
        lines += ["unreadable"] * row["unreadable"]
        lines += ["(with the unreadable step's changes)"] * row["follows_unreadable"]
        counts = f"{row['before']} > {row['after']}"
        yield row["thread"], row["turn"], ", ".join(row["nodes"]), counts, "\n".join(lines)
        above = row["checkpoint"]
        turns[above] = row["turn"]


def _start(text: str) -> str:
    return " ".join(text[:_SHOWN_CHARS].split()) + "..." * (len(text) > _SHOWN_CHARS)
