"""Every call of a thread, marked by whether it had the traced fact."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import get_args

from threadglass.agent.analysis.window.bars import Bar
from threadglass.agent.inspection.calls import CallCell, Lane, LaneKind

from ..language import _, ngettext, number
from ..markup import link, note, tag, text
from ..visitor import Selection
from ..window.words import call_name
from .paging import Pages
from .source import CALL_PAGES, CALLS, TIMELINE

_CALLS_ON_A_PAGE = 36
_CLASSES = {True: "had", False: "lacked", None: "unsure"}
_SIGNS = {True: "✓", False: "✕", None: "?"}


def call_strip(calls: Sequence[CallCell], opened: int | None, open_checkpoint: str) -> str:
    """Return the strip. Of many calls it shows those around the open call, or the open step."""
    if not calls:
        return text(
            "calls dim", _("No model calls are on record. CallRecorder records them."), "div"
        )
    pages = Pages(CALL_PAGES, len(calls), _CALLS_ON_A_PAGE)
    later = (at for at, call in enumerate(calls) if call.checkpoint >= open_checkpoint)
    shown = pages.shown(next(later, len(calls)) if opened is None else opened)
    counts = Counter(call.had for call in calls)
    headline = ngettext(
        "{had} of {n} call had it",
        "{had} of {n} calls had it",
        len(calls),
        had=number(counts[True]),
    )
    if counts[None]:
        headline += " · " + _("unknown for {n}", n=number(counts[None]))
    legend = (
        tag("span", "sample", text(f"mark {_CLASSES[had]}", sign), text("dim", _outcome(had)))
        for had, sign in _SIGNS.items()
        if counts[had]
    )
    count, paging = text("count", headline, "b"), _all_pages(calls, pages, shown)
    head = tag("div", "route", count, legend, paging, pages.buttons(shown))
    return tag("div", "calls", head, tag("div", "call-lanes", _grid(calls, shown, opened)))


def _all_pages(calls: Sequence[CallCell], pages: Pages, shown: range) -> str:
    """Return a button for each page, filled as high as the share of its calls that had the fact."""
    if pages.total <= pages.size:
        return ""
    buttons = []
    for start in range(0, pages.total, pages.size):
        page = pages.around(start)
        had = sum(1 for at in page if calls[at].had)
        title = pages.label(page) + " · " + _("{n} had it", n=number(had))
        share = max(had / len(page), 0.15) if had else 0  # Even one call must show.
        buttons.append(
            link(
                CALL_PAGES,
                Selection(step=start),
                "",
                style=f"--had:{share:.0%}",
                title=title,
                aria_label=title,
                aria_pressed=str(page == shown).lower(),
            )
        )
    return tag("div", "call-pages", buttons)


def _grid(calls: Sequence[CallCell], shown: range, opened: int | None) -> Iterator[str]:
    """Yield the grid's items. The first row has the turns, and the first column the lanes."""
    lanes = sorted(
        {calls[at].lane for at in shown},
        key=lambda lane: (get_args(LaneKind).index(lane.kind), lane),
    )
    rows = {lane: row for row, lane in enumerate(lanes, 2)}
    yield tag("div", "lane-name", text("dim", _("Turn")), style="grid-area:1/1")
    for lane, row in rows.items():
        name = text("", _lane_name(lane))
        yield tag("div", f"lane-name {lane.kind}-lane", name, style=f"grid-area:{row}/1")
    for turn, group in groupby(shown, lambda at: calls[at].turn):
        positions = list(group)
        column = positions[0] - shown.start + 2
        area = f"1/{column}/span {len(rows) + 1}/span {len(positions)}"
        yield tag("div", "turn", str(turn), style=f"grid-area:{area}")
    for column, at in enumerate(shown, 2):
        call, title = calls[at], _title(calls, at)
        yield link(
            CALLS,
            Selection(step=at),
            f"mark {_CLASSES[call.had]} {call.lane.kind}-lane",
            _SIGNS[call.had],
            style=f"grid-area:{rows[call.lane]}/{column}",
            title=title,
            aria_label=title,
            aria_pressed=str(at == opened).lower(),
        )


def _lane_name(lane: Lane) -> str:
    run = lane.name if lane.run == 1 else f"{lane.name} ({lane.run})"
    return {
        "main": _("Main graph"),
        "subgraph": f"↳ {run}",
        "summary": _("Summarizer"),
        "other": _("Side calls"),
        "abandoned": _("Other branches"),
    }[lane.kind]


def _outcome(had: bool | None) -> str:
    return {True: _("had it"), False: _("lacked it"), None: _("may have had it")}[had]


def _title(calls: Sequence[CallCell], at: int) -> str:
    call = calls[at]
    which = _("Call {n} of {total}", n=number(at + 1), total=number(len(calls)))
    return " · ".join([which, _("Turn {turn}", turn=call.turn), call.node, _outcome(call.had)])


def call_head(bar: Bar, cell: CallCell | None, step_at: int) -> str:
    """Return the line above an open call. `cell` is the call's, if a fact is traced."""
    title = text("", call_name(bar), "b")
    doubt = ""
    if cell:
        mark = text(f"mark {_CLASSES[cell.had]}", _SIGNS[cell.had])
        title = mark + text("", f"{call_name(bar)} · {_outcome(cell.had)}", "b")
        if cell.had is None:
            why = _("The provider changed or kept the history, so what the model read is unknown.")
            doubt = note("info", why)
    to_step = link(TIMELINE, Selection(step=step_at), "tab", text("", _("Show its step")))
    return tag("div", "route call-head", title, to_step) + doubt
