"""`--code FILE`."""

from typing import IO

import click

from ..decoding import as_utf8, even_lines, guess_note
from ..problems import Problem
from ..sandbox.source import MAX_CHARS


def _read(_context: click.Context, _option: click.Parameter, file: IO[bytes] | None) -> str:
    if file is None:
        return ""
    data = file.read(8 * MAX_CHARS + 1)
    if len(data) > 8 * MAX_CHARS:
        raise Problem("--code takes at most {limit} characters.", limit=MAX_CHARS)
    text, encoding = as_utf8(data, "strict")
    if not text.strip():
        raise Problem("The file given to --code is empty.")
    if note := guess_note(encoding):
        click.echo(note, err=True)
    return even_lines(text).decode()


code_option = click.option(
    "--code", type=click.File("rb"), callback=_read, help="The hooks of the policy `code`."
)
