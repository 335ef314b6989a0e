"""A thread's calls as stacked bars, in plain HTML. A charting library would cost more than a turn.

The style sheet sizes a bar against `--top`, which `bridge.js` makes the same for the whole page.
"""

from collections.abc import Iterator, Sequence
from math import ceil

from threadglass.agent.analysis.window.bars import (
    Bar,
    Graph,
    Parts,
    graph_of,
    summary_cost,
    tokens_sent,
)

from ..language import _, number
from ..markup import Target, link, tag, text
from ..messages import about, token_count
from ..selection import Selection
from ..steps import reported
from .words import breaker_name, call_name, limit_text, part_names

_MOST_BARS = 150
_FEWEST_SLOTS = 4
_LABELLED_BARS = 8
_MOST_BREAKERS = 3
_MOST_LIMITS = 3
# A limit that is further above the largest call than this would flatten the bars.
_MOST_HEADROOM = 3


def call_chart(
    target: Target,
    bars: Sequence[Bar],
    shown: range | None = None,
    marked: int | None = None,
    *,
    scale: int = 0,
) -> str:
    """Return the chart of the `shown` bars, under the totals of all. A click opens `call_view`.

    Of very many calls, a bar stands for a few neighbours, and shows the largest of them.
    `scale` is the `chart_top` of a taller chart beside it, where no script makes them the same.
    """
    if shown is None:
        shown = range(len(bars))
    if not shown:
        return ""
    size = ceil(len(shown) / _MOST_BARS)
    groups = [shown[start : start + size] for start in range(0, len(shown), size)]
    largest = [max(group, key=lambda at: bars[at].total) for group in groups]
    drawn = [bars[at] for at in largest]
    slots = max(len(groups), _FEWEST_SLOTS)
    has_numbers = slots <= _LABELLED_BARS
    outer = min((graph_of(bar.subgraph) for bar in drawn), key=len)
    buttons = [
        _bar(target, bars[at], at, _label(bars[at], outer, has_numbers), marked in group)
        for at, group in zip(largest, groups, strict=True)
    ]
    totals = tag("div", "totals", " ".join(_totals(bars)))
    caption = tag("div", "caption", totals, _legend(drawn, has_numbers, size))
    stacks = tag("div", "stacks", buttons)
    breaks = tag("div", "breaks", _breaks(target, bars, groups))
    breakers = tag("div", "breakers", _breakers(bars, groups, slots))
    top = max(chart_top(drawn), scale)
    style = f"--top:{top};--slots:{slots}"
    plot = tag("div", "call-plot", stacks, breaks, breakers)
    return tag("div", "call-chart", caption, plot, style=style, data_top=top)


def chart_top(drawn: Sequence[Bar]) -> int:
    """Return the tokens that the full height of a chart stands for."""
    tallest = max(max(bar.total for bar in drawn), 1)
    limits = [bar.ceiling for bar in drawn if bar.ceiling]
    return max([tallest, *(limit for limit in limits if limit <= _MOST_HEADROOM * tallest)])


def _bar(target: Target, bar: Bar, at: int, label: str, is_marked: bool) -> str:
    content = []
    for part, tokens, repeated in zip(Parts._fields, bar.parts, bar.repeated, strict=True):
        if tokens:
            style = f"flex:{tokens};--repeated:{100 * repeated // tokens}%"
            content.append(f'<i data-part="{part}" style="{style}"></i>')
    style = f"--tokens:{bar.total}"
    if bar.ceiling:
        style += f";--limit:{bar.ceiling}"
    title = f"{call_name(bar)} · {token_count(bar.total)}"
    return link(
        target,
        Selection(bar.place.turn, call=at),
        "stack",
        *content,
        style=style,
        title=title,
        aria_label=title,
        aria_pressed=str(is_marked).lower(),
        data_label=label,
    )


def _label(bar: Bar, outer: Graph, has_number: bool) -> str:
    """Return what stands over a bar. `outer` is the outermost graph that made a drawn call."""
    sign = ""
    if bar.has_failed:
        sign = "✕"
    elif bar.purpose == "summary":
        sign = "Σ"
    elif len(graph_of(bar.subgraph)) > len(outer):
        sign = "↳"
    return sign + number(bar.total) if has_number else sign


def _breaks(target: Target, bars: Sequence[Bar], groups: Sequence[range]) -> Iterator[str]:
    """Yield a mark under each broken bar. A click opens the first difference."""
    for slot, group in enumerate(groups, 1):
        at = next((at for at in group if bars[at].broken), None)
        if at is None:
            continue
        title = _("{name} changed how the request starts", name=breaker_name(bars[at]))
        yield link(
            target,
            Selection(bars[at].place.turn, choice="difference", call=at),
            "break",
            style=f"grid-column:{slot}",
            title=title,
            aria_label=f"{call_name(bars[at])} · {title}",
        )


def _breakers(bars: Sequence[Bar], groups: Sequence[range], slots: int) -> Iterator[str]:
    """Yield each breaker's name once, between gaps that push it under its last mark."""
    middles = {}
    for slot, group in enumerate(groups):
        for at in group:
            if bars[at].broken:
                middles[breaker_name(bars[at])] = slot + 0.5
    previous = 0.0
    for name in sorted(middles, key=middles.__getitem__)[-_MOST_BREAKERS:]:
        yield tag("i", "", style=f"flex:{middles[name] - previous}")
        yield text("breaker", name)
        previous = middles[name]
    yield tag("i", "", style=f"flex:{slots - previous}")


def _totals(bars: Sequence[Bar]) -> Iterator[str]:
    recorded = [bar for bar in bars if bar.is_recorded]
    if not recorded:
        yield text("total", _("Stored messages at each reply"), "b")
        yield text("", _("What was sent is not on record."))
        counted = list(bars)
    else:
        total = token_count(tokens_sent(recorded) + summary_cost(recorded))
        yield text("total", total, "b")
        if any(bar.purpose == "summary" for bar in recorded):
            yield text("", _("in all, with summaries"))
        else:
            yield text("", _("in all"))
        counted = [bar for bar in recorded if bar.is_paid]
        if len(recorded) < len(bars):
            yield text("", _("Early calls are not on record: their bars show what was stored."))
    if any(not bar.has_tools_recorded for bar in recorded):
        yield text("", _("Some calls' tool definitions are not on record."))
    if any(bar.is_continued for bar in recorded):
        yield text("", _("The history that the provider keeps is not counted."))
    yield from _reported_totals(counted)


def _reported_totals(bars: Sequence[Bar]) -> Iterator[str]:
    told = [bar for bar in bars if bar.reported_input is not None]
    if not told:
        return
    reads = [bar.cache_read for bar in told if bar.cache_read is not None]
    said = reported(sum(bar.reported_input or 0 for bar in told), sum(reads) if reads else None)
    if len(told) < len(bars):
        said += " " + _("(for {n} of {all} calls)", n=number(len(told)), all=number(len(bars)))
    yield text("reported", _("Ours is an estimate; {reported}", reported=said))


def _legend(drawn: Sequence[Bar], has_numbers: bool, group_size: int) -> list[str]:
    keys = []
    for at, (part, name) in enumerate(part_names().items()):
        if any(bar.parts[at] for bar in drawn):
            keys.append(text("key", name, data_part=part))
    if any(bar.reuse.shared for bar in drawn):
        keys.append(text("key repeated", _("repeated")))
    keys += _limit_keys(drawn)
    if not has_numbers:
        tallest = max(bar.total for bar in drawn)
        keys.append(text("scale", _("tallest {n}", n=about() + number(tallest))))
    if group_size > 1:
        keys.append(text("scale", _("a bar is the largest of {n} in a row", n=number(group_size))))
    return keys


def _limit_keys(drawn: Sequence[Bar]) -> list[str]:
    """Name the limits that have a line. If none has, name the lowest."""
    by_limit = {bar.limit: bar for bar in drawn if bar.limit}
    if not by_limit:
        return []
    top = chart_top(drawn)
    lines = [bar for bar in by_limit.values() if (bar.ceiling or 0) <= top]
    if not lines:
        return [text("scale", "↑ " + _("limit {n}", n=number(min(by_limit))))]
    return [text("key limit", limit_text(bar)) for bar in lines[-_MOST_LIMITS:]]
