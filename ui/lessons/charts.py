"""The small charts in a lesson's answer."""

from collections.abc import Mapping, Sequence

from ..language import _, number
from ..markup import tag, text
from ..messages import about


def running_totals(series: Mapping[str, Sequence[int]], marked: int | None) -> str:
    """Return a chart of each series' total by turn, with a pointer at the turn `marked`."""
    top = max((total for totals in series.values() for total in totals), default=0) or 1
    groups = []
    for turn, totals in enumerate(zip(*series.values(), strict=False), 1):
        bars = [
            tag("i", f"series-{index}", style=f"height:{total / top:.0%}")
            for index, total in enumerate(totals)
        ]
        classes, label = ("bar marked", f"▲{turn}") if turn == marked else ("bar", str(turn))
        title = " / ".join(map(number, totals))
        groups.append(tag("div", classes, tag("span", "track", bars), text("", label), title=title))
    keys = [text(f"key series-{index}", name) for index, name in enumerate(series)]
    legend = tag("div", "legend", text("dim", _("Tokens paid for so far, by turn")), keys)
    return legend + tag("div", "bars", groups)


def ranking(title: str, values: Mapping[str, int]) -> str:
    """Return a row with a bar for each value. The lowest value's row is marked."""
    top, lowest = max(values.values()) or 1, min(values.values())
    rows = []
    for name, value in values.items():
        track = tag("span", "", tag("i", "", style=f"width:{100 * value / top:.0f}%"))
        cells = [text("", name), track, text("", about() + number(value))]
        rows.append(tag("div", "lowest" if value == lowest else "", cells))
    return tag("div", "ranking", text("", title, "b"), rows)
