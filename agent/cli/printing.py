"""Output for terminals. A stored message cannot move the cursor or change a colour."""

import json
import re
from collections.abc import Iterable, Sequence

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_UNBROKEN_WORD = 50
_NARROW_COLUMN = 12
_WIDTH_IN_A_PIPE = 200


def printable(text: object) -> str:
    """Return the text with an escape, such as `\\u001b`, for each control character."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))


def print_json(value: object) -> None:
    # `printable` writes its escapes as JSON does. JSON is UTF-8, whatever the locale.
    click.echo(printable(json.dumps(value, ensure_ascii=False, default=str)).encode())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[printable("" if cell is None else cell) for cell in row] for row in rows]
    table = Table(box=None, pad_edge=False, header_style="")
    for column in zip(headers, *cells, strict=True):
        # A node's name that is broken over lines can be neither copied nor searched for.
        lengths = [len(word) for cell in column for word in cell.split()]
        min_width = max((n for n in lengths if n <= _LONGEST_UNBROKEN_WORD), default=0)
        is_narrow = max(map(len, column)) <= max(min_width, _NARROW_COLUMN)
        table.add_column(Text(column[0]), overflow="fold", min_width=min_width, no_wrap=is_narrow)
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    with console.capture() as drawn:
        console.print(table, crop=False)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))
