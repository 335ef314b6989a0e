"""Small bar charts in plain HTML. A charting library would cost more than the turn it shows."""

from collections.abc import Mapping, Sequence

from threadglass.agent.workspace.database.ledger import Turn

from ..language import _, number
from ..markup import escape, link, tag, text
from ..messages import about, token_count
from ..visitor import Selection


def bar(share: float, classes: str = "") -> str:
    """Return a bar that takes that share of the chart's height, and is never too low to see."""
    return tag("i", classes, style=f"height:{max(100 * share, 3):.0f}%")


def tokens_per_turn(target: str, turns: Sequence[Turn], shown: int) -> str:
    """Return a chart of the tokens that each turn sent. A click on a bar opens its turn."""
    top = max(turn.tokens_sent for turn in turns) or 1
    bars = []
    for turn in turns:
        title = _("Turn {turn}", turn=turn.number)
        title += f": {token_count(turn.tokens_sent, turn.estimated)}"
        if turn.summary_tokens:
            title += " " + _("+ {cost} for a summary", cost=number(turn.summary_tokens))
        content = _label(turn, with_numbers=len(turns) <= 12)
        content += tag("span", "track", bar(turn.tokens_sent / top))
        pressed = str(turn.number == shown).lower()
        attributes = {"title": title, "aria_label": title, "aria_pressed": pressed}
        bars.append(link(target, Selection(turn.number), "bar", content, **attributes))
    total = about(turns[-1].estimated) + number(turns[-1].tokens_so_far)
    if any(turn.summary_tokens for turn in turns):
        in_all = _("{total} in all, with summaries", total=total)
    else:
        in_all = _("{total} in all", total=total)
    caption = text("", _("Tokens sent per turn"), "div") + text("dim", in_all, "div")
    return tag("div", "chart", tag("div", "caption", caption), tag("div", "bars", bars))


def running_totals(series: Mapping[str, Sequence[int]], marked: int | None) -> str:
    """Return a chart of each series' total by turn, with a pointer at the turn `marked`."""
    top = max((total for totals in series.values() for total in totals), default=0) or 1
    groups = []
    for turn, totals in enumerate(zip(*series.values(), strict=False), 1):
        bars = [bar(total / top, f"series-{index}") for index, total in enumerate(totals)]
        classes, label = ("bar marked", f"▲{turn}") if turn == marked else ("bar", str(turn))
        title = " / ".join(map(number, totals))
        groups.append(tag("div", classes, tag("span", "track", bars), text("", label), title=title))
    keys = [text(f"key series-{index}", name) for index, name in enumerate(series)]
    legend = tag("div", "legend", text("dim", _("Tokens paid for so far, by turn")), keys)
    return legend + tag("div", "bars tall", groups)


def _label(turn: Turn, *, with_numbers: bool) -> str:
    """Return a label in parts. The style sheet shows as many as the bar is wide enough for."""
    html, characters = "", 0
    for part in _label_parts(turn, with_numbers):
        characters += len(part)
        html += tag("span", "", escape(part), style=f"--characters:{characters}")
    return tag("span", "label", html)


def _label_parts(turn: Turn, with_numbers: bool) -> list[str]:
    if turn.status == "failed":
        return ["✕"]
    if turn.status == "paused":
        return ["‖"]
    if not with_numbers:
        return ["Σ"] if turn.summary_tokens else []
    if turn.summary_tokens:
        return [number(turn.tokens_sent), "+Σ", number(turn.summary_tokens)]
    return [number(turn.tokens_sent)]
