"""`threadglass report`. It alone imports from `ui/`, since a report is drawn by the pages' code."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

import click

from threadglass.ui.language import LANGUAGES
from threadglass.ui.report.document import thread_report

from ..analysis.matching import check_fact
from ..inspection.private import parts_of_location
from ..problems import Problem
from .printing import printable
from .source_options import calls_option, open_threads


@click.command()
@click.argument("db")
@click.option("--thread", required=True, metavar="ID", help="The thread to report on.")
@click.option("--fact", metavar="TEXT", help="The fact to trace. Without it, the audit is run.")
@click.option("--out", required=True, metavar="FILE", help="The HTML file to write.")
@calls_option
@click.option("--lang", type=click.Choice(LANGUAGES), default="en", help="The report's language.")
def report(db: str, thread: str, fact: str | None, out: str, calls: str | None, lang: str) -> None:
    """Write what a thread of DB lost, its calls and its steps to one file that needs no network.

    DB is a SQLite path, a Postgres URL or the URL of `langgraph dev`. The file holds the
    conversation, without what a middleware redacted, and without keys and paths.
    """
    traced = "" if fact is None else check_fact(fact)
    locations = [db, calls] if calls else [db]
    path = _checked_output(out, locations)
    hidden = [part for location in locations for part in parts_of_location(location)]
    with open_threads(db, thread, calls, as_json=False) as (history, _threads):
        content = thread_report(history, thread, traced, lang, hidden)
    try:
        _write_whole(path, content)
    except OSError as error:
        raise Problem("{out} cannot be written: {cause}.", out=out, cause=error.strerror) from None
    click.echo(printable(f"Wrote {out}. It holds the conversation: read it before you pass it on."))


def _checked_output(out: str, databases: Sequence[str]) -> Path:
    """Return the file to write. This comes first, since reading a long thread takes a while."""
    path = _real_path(out)
    for database in databases:
        for ending in ("", "-wal", "-shm", "-journal"):
            own = Path(f"{_real_path(database)}{ending}")
            is_there = os.path.exists(own) and path.exists()  # noqa: PTH110
            if path == own or (is_there and path.samefile(own)):
                raise Problem("{out} is a file of the database. Give --out another name.", out=out)
    if not path.parent.is_dir():
        raise Problem("{out} cannot be written: its folder does not exist.", out=out)
    if path.exists() and not path.is_file():
        raise Problem("{out} cannot be written: it is a folder or a device.", out=out)
    if path.exists() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise Problem("{out} exists, and is no HTML file. Give --out another name.", out=out)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise Problem("{out} cannot be written: permission denied.", out=out)
    return path


def _real_path(name: str) -> Path:
    # `Path.expanduser` raises for a name such as `~copy.db`.
    return Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111


def _write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then replace it, so that a full disk cannot spoil an older one."""
    partial = path.with_name(f".threadglass-{secrets.token_hex(4)}.part")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
