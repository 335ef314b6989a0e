"""What the commands that read a database share: their options, their threads and their notes."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..checkpoints.external.database import open_database
from ..checkpoints.reader import History
from ..problems import Problem
from .printing import print_json, printable

calls_option = click.option(
    "--calls", metavar="DB", help="The database of CallRecorder, if it is not the checkpoints'."
)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--json", "as_json", is_flag=True, help="One JSON object a line."),
        calls_option,
        click.option("--thread", help="Only this thread."),
        click.argument("db"),
    ):
        command = option(command)
    return command


@contextmanager
def open_threads(
    db: str, thread: str | None, calls: str | None, as_json: bool
) -> Iterator[tuple[History, list[str]]]:
    """Open the thread that was asked for, or all threads in the order of their last write."""
    with open_database(db, calls=calls) as history:
        # An argument that is not UTF-8 cannot be put into a query.
        if thread is not None and not history.head(thread.encode(errors="replace").decode()):
            raise Problem("The database has no thread “{thread}”.", thread=thread)
        yield history, list(reversed(history.heads())) if thread is None else [thread]
        for refusal in history.refusals():
            click.echo(printable(refusal), err=True)
    # Most files get this note, and a script may take anything on stderr for an error.
    if history.without_wal and sys.stderr.isatty() and not as_json:
        click.echo(
            "Note: there is no -wal file beside the database. If it was copied while its agent was"
            " running, it may be behind.",
            err=True,
        )


def print_rows(history: History, rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print_json(row | {"without_wal": history.without_wal})
