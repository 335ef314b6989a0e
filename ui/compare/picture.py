"""The calls of the longest conversation under the chosen policy, beside those under `none`."""

from dataclasses import dataclass

from threadglass.agent.compare.calls import MOST_BARS
from threadglass.agent.compare.jobs import Results, can_open_in_server, open_call

from .. import visitor
from ..drawing import draw
from ..language import _, number
from ..markup import escape, link, tag, text
from ..visitor import Selection
from ..window.chart import call_chart
from ..window.panel import call_view
from .losses import name_of_conversation
from .replays import replayed
from .table import policy_name

_CHOSEN, _UNCUT = "chosen-calls", "uncut-calls"


@dataclass
class _Shown:
    """The row whose picture this tab drew last, and the chart in which a call was open."""

    row: tuple[int, int] | None = None
    target: str | None = None


def draw_picture(results: Results, slot: int) -> str | None:
    """Draw the charts, and under them the call that was clicked. Return that call's key."""
    score = results.scores[slot]
    if not score.bars:
        return None
    slots = {_CHOSEN: slot, _UNCUT: None} if score.policy.rules else {_CHOSEN: slot}
    target = _open_target(results, slot)
    bars = {name: list(results.score(at).bars) for name, at in slots.items()}
    selection = visitor.selection(target) if target else Selection()
    if target not in bars or selection.call not in range(len(bars[target])):
        target = None

    charts = []
    for name, at in slots.items():
        marked = selection.call if name == target else None
        title = tag("b", "", policy_name(results.score(at).policy))
        scope = text("dim", _scope(results, slot, len(bars[name])) if name == _CHOSEN else "")
        head = tag("div", "title", title, scope)
        charts.append(tag("div", "", head, call_chart(name, bars[name], marked=marked)))
    draw(charts, classes="pictures")
    if not target:
        return None

    at = slots[target]
    opened = replayed(
        open_call,
        results,
        at,
        selection.call,
        in_server=can_open_in_server(results, at, score.longest_at),
        waiting=_("Replaying…"),
    )
    close = link(target, Selection(), "chip close-call", escape(_("Close the call")))
    view = call_view(target, selection, bars[target], opened, results.setup.watch) if opened else ""
    draw(close, view, classes="opened-call")
    return f"{target} {selection.call} {opened is not None}"


def _open_target(results: Results, slot: int) -> str | None:
    """Return the chart whose bar was clicked last. Another row starts with no call open."""
    shown, selections = visitor.page_state(_Shown), visitor.session().selections
    # An id, since holding the results would keep them after Remove.
    row = (id(results), slot)
    if shown.row != row:
        selections.pop(_CHOSEN, None)
        selections.pop(_UNCUT, None)
    clicked = [name for name in (_CHOSEN, _UNCUT) if visitor.selection(name).call is not None]
    if len(clicked) > 1 and shown.target:
        clicked.remove(shown.target)
        del selections[shown.target]
    shown.row, shown.target = row, clicked[0] if clicked else None
    return shown.target


def _scope(results: Results, slot: int, drawn: int) -> str:
    score = results.scores[slot]
    name = name_of_conversation(results.dataset.names[score.longest_at])
    said = [name]
    if score.conversations > 1:
        said.append(_("the longest conversation"))
    if drawn == MOST_BARS:
        said.append(_("only the first {n}", n=number(MOST_BARS)))
    if score.baseline and len(score.longest) < len(score.baseline.longest):
        said.append(_("up to the failure"))
    return " · ".join(said)
