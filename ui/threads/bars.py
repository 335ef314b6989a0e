"""Small bar charts in plain HTML. A charting library would cost more than the turn it shows."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from threadglass.agent.workspace.database.ledger import Turn

from ..language import _, number
from ..markup import escape, link, tag, text
from ..messages import about, token_count
from ..visitor import Selection

_LABELLED = 12


def bar(share: float, classes: str = "") -> str:
    return tag("i", classes, style=f"height:{max(100 * share, 3):.0f}%")


def _label(parts: Sequence[str]) -> str:
    """The style sheet shows as many of the parts as the bar is wide enough for."""
    lengths = accumulate(map(len, parts))
    return tag(
        "span",
        "label",
        (
            tag("span", "", escape(part), style=f"--characters:{length}")
            for part, length in zip(parts, lengths, strict=True)
        ),
    )


def tokens_per_turn(target: str, turns: Sequence[Turn], shown: int) -> str:
    top = max(turn.tokens_sent for turn in turns) or 1
    columns = []
    for turn in turns:
        title = _("Turn {turn}", turn=turn.number)
        title += f": {token_count(turn.tokens_sent, turn.estimated)}"
        label = [number(turn.tokens_sent)] if len(turns) <= _LABELLED else []
        if turn.summary_tokens:
            title += " " + _("+ {cost} for a summary", cost=number(turn.summary_tokens))
            label += ["+Σ", number(turn.summary_tokens)] if label else ["Σ"]
        label = {"failed": ["✕"], "paused": ["‖"]}.get(turn.status, label)
        columns.append(
            link(
                target,
                Selection(turn.number),
                "bar",
                _label(label),
                tag("span", "track", bar(turn.tokens_sent / top)),
                title=title,
                aria_label=title,
                aria_pressed=str(turn.number == shown).lower(),
            )
        )
    total = about(turns[-1].estimated) + number(turns[-1].tokens_so_far)
    caption = tag(
        "div",
        "caption",
        text("", _("Tokens sent per turn"), "div"),
        text("dim", _("{total} in all, with summaries", total=total), "div")
        if any(turn.summary_tokens for turn in turns)
        else text("dim", _("{total} in all", total=total), "div"),
    )
    return tag("div", "chart", caption, tag("div", "bars", columns))


def running_totals(series: Mapping[str, Sequence[int]], marked: int | None) -> str:
    """Totals by turn, side by side. `marked` is the turn where the second falls below the first."""
    top = max((total for totals in series.values() for total in totals), default=0) or 1
    columns = []
    for turn, totals in enumerate(zip(*series.values(), strict=False), 1):
        bars = (bar(total / top, f"series-{at}") for at, total in enumerate(totals))
        columns.append(
            tag(
                "div",
                "bar marked" if turn == marked else "bar",
                tag("span", "track", bars),
                text("", f"▲{turn}" if turn == marked else turn),
                title=" / ".join(map(number, totals)),
            )
        )
    keys = (text(f"key series-{at}", name) for at, name in enumerate(series))
    legend = tag("div", "legend", text("dim", _("Tokens paid for so far, by turn")), keys)
    return legend + tag("div", "bars tall", columns)
