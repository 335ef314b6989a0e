"""A thread's calls, marked by whether each had a fact. Inspect and the report both draw them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import get_args

from threadglass.agent.inspection.calls import CallCell, Lane, LaneKind

from .language import _, ngettext, number
from .markup import Target, link, tag, text
from .selection import Selection

CALLS_IN_A_ROW = 36
_CLASSES = {True: "had", False: "lacked", None: "unsure"}
_SIGNS = {True: "✓", False: "✕", None: "?"}


def no_calls() -> str:
    return text("calls dim", _("No model calls are on record. CallRecorder records them."), "div")


def call_counts(calls: Sequence[CallCell]) -> str:
    """Return how many calls had the fact, and the legend of their marks."""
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
        tag("span", "sample", call_mark(had), text("dim", outcome_text(had)))
        for had in _SIGNS
        if counts[had]
    )
    return text("count", headline, "b") + "".join(legend)


def call_mark(had: bool | None) -> str:
    return text(f"mark {_CLASSES[had]}", _SIGNS[had])


def call_lanes(target: Target, calls: Sequence[CallCell], shown: range, opened: int | None) -> str:
    """Return the marks of the `shown` calls. A click selects a call's index as its `step`."""
    return tag("div", "call-lanes", _grid(target, calls, shown, opened))


def _grid(
    target: Target, calls: Sequence[CallCell], shown: range, opened: int | None
) -> Iterator[str]:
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
            target,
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


def outcome_text(had: bool | None) -> str:
    return {True: _("had it"), False: _("lacked it"), None: _("may have had it")}[had]


def _title(calls: Sequence[CallCell], at: int) -> str:
    call = calls[at]
    which = _("Call {n} of {total}", n=number(at + 1), total=number(len(calls)))
    return " · ".join([which, _("Turn {turn}", turn=call.turn), call.node, outcome_text(call.had)])
