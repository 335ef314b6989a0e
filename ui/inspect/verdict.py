"""The verdict on a traced fact, and the clicks that lead from it to a step or a call."""

from collections.abc import Sequence

import streamlit as st

from threadglass.agent.analysis.reasons import Place
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.inspection.thread import Overview, OverviewQuery, Spot

from .. import visitor
from ..explanations import standing, store_story, trace_story
from ..language import _
from ..markup import link, tag, text
from ..visitor import Selection
from .source import CALLS, JUMPS, TIMELINE, Focus, Inspection


def verdict(query: OverviewQuery, trace: Trace, in_store: Sequence[StoreItem]) -> str:
    labels = {
        "entered": _("Entry"),
        "first_loss": _("First loss"),
        "loss": _("Loss"),
        "inner_loss": _("Open the run that lost it"),
        "ignored": _("Answer"),
    }
    jumps = [
        link(JUMPS, Selection(choice=name), "chip", text("", labels[name], "u"), " →")
        for name in _places(trace)
    ]
    story = [*trace_story(trace), *store_story(in_store)]
    if query.branch.subgraph:
        story.insert(0, _("This is about the chosen subgraph run alone."))
    kind, label = standing(trace)
    sign, _space, status = label.partition(" ")
    return tag(
        "div",
        f"finding {kind}",
        tag("div", "route", text("headline", f"{sign} {query.fact}: {status}", "b"), jumps),
        text("", " ".join(story), "div"),
        data_status=trace.status,
    )


def _places(trace: Trace) -> dict[str, Place]:
    places = {
        "entered": trace.entered,
        "first_loss": trace.first_loss if trace.first_loss != trace.loss else None,
        "loss": trace.loss,
        "inner_loss": trace.inner_loss,
        "ignored": trace.ignored,
    }
    return {name: place for name, place in places.items() if place}


def take_jump(inspection: Inspection, overview: Overview) -> bool:
    """Act on a click on a call or on one of the verdict's buttons. Return whether there was one."""
    selections, trace = visitor.session().selections, overview.trace
    call = selections.pop(CALLS, Selection()).step
    name = selections.pop(JUMPS, Selection()).choice or ""
    place = _places(trace).get(name) if trace else None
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
