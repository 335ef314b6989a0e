"""The verdict on a traced fact, and the clicks that lead from it to a step or a call."""

from collections.abc import Sequence

import streamlit as st

from threadglass.agent.analysis.reasons import Place
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.inspection.thread import Overview, OverviewQuery, Spot

from .. import visitor
from ..explanations import store_story, trace_story
from ..findings import fact_verdict, jump_link, jump_places
from ..language import _
from ..visitor import Selection
from .source import CALLS, JUMPS, TIMELINE, Focus, Inspection


def verdict(query: OverviewQuery, trace: Trace, in_store: Sequence[StoreItem]) -> str:
    jumps = [jump_link(JUMPS, Selection(choice=name), name) for name in jump_places(trace)]
    story = [*trace_story(trace), *store_story(in_store)]
    if query.branch.subgraph:
        story.insert(0, _("This is about the chosen subgraph run alone."))
    return fact_verdict(query.fact, trace, story, jumps)


def take_jump(inspection: Inspection, overview: Overview) -> bool:
    """Act on a click on a call or on one of the verdict's buttons. Return whether there was one."""
    selections, trace = visitor.session().selections, overview.trace
    call = selections.pop(CALLS, Selection()).step
    name = selections.pop(JUMPS, Selection()).choice or ""
    place = jump_places(trace).get(name) if trace else None
    if trace and place and name == "entered" and trace.subgraph:
        call = _first_inner_call(overview, place)
    if call is not None and 0 <= call < len(overview.calls):
        cell = inspection.focus.call = overview.calls[call]
        if overview.bar_at(cell.checkpoint, cell.at) is None:
            _go(inspection.focus, overview, Spot("", cell.checkpoint))
        return True
    if not trace or not place:
        return False
    if place.other_thread:
        inspection.open_step(place.other_thread, Spot("", place.checkpoint))
        st.rerun()
    subgraph = trace.inner_run if name == "inner_loss" else trace.subgraph
    _go(inspection.focus, overview, Spot(subgraph, place.checkpoint))
    return True


def _first_inner_call(overview: Overview, place: Place) -> int | None:
    """Return the call that stands for the entry into a subgraph which left no checkpoints."""
    inner = [
        at
        for at, call in enumerate(overview.calls)
        if call.checkpoint == place.checkpoint and call.lane.kind in ("subgraph", "abandoned")
    ]
    # If no call was sent the fact, a reply brought it.
    return next((at for at in inner if overview.calls[at].had), inner[-1] if inner else None)


def _go(focus: Focus, overview: Overview, spot: Spot) -> None:
    at = overview.positions.get(spot.checkpoint)
    if at is None:
        focus.spot, focus.turns = spot, None
    visitor.session().selections[TIMELINE] = Selection(step=at)
