"""What the commands that read a database share: their options, their threads and their notes."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from ..checkpoints.reader import History
from ..problems import Problem
from .printing import print_json

thread_option = click.option("--thread", help="Only this thread.")
calls_option = click.option(
    "--calls", metavar="DB", help="The database of CallRecorder, if it is not the checkpoints'."
)
json_option = click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")


def threads_of(history: History, only: str | None) -> list[str]:
    """Return the thread that was asked for, or all threads in the order of their last write."""
    if only is None:
        return list(reversed(history.heads()))
    # An argument that is not UTF-8 cannot be put into a query.
    if not history.head(only.encode(errors="replace").decode()):
        raise Problem("The database has no thread “{thread}”.", thread=only)
    return [only]


def print_rows(history: History, rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print_json(row | {"without_wal": history.without_wal})


def print_wal_note(history: History) -> None:
    # Most files get this note, and a script may take anything on stderr for an error.
    if history.without_wal and sys.stderr.isatty():
        click.echo(
            "Note: there is no -wal file beside the database. If it was copied while its agent was"
            " running, it may be behind.",
            err=True,
        )
