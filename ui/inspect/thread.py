"""One thread: the verdict on a fact, the timeline, and the chosen step."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import streamlit as st

from threadglass.agent.analysis.audit.losses import Loss
from threadglass.agent.analysis.timeline import timeline
from threadglass.agent.analysis.trace import Trace, follow, store_items_with
from threadglass.agent.approvals import written_calls
from threadglass.agent.checkpoints.keeper import TooLarge
from threadglass.agent.checkpoints.reader import History, branch, tips
from threadglass.agent.checkpoints.store_items import StoreItem
from threadglass.agent.values import Step

from .. import visitor
from ..explanations import standing, store_story, trace_story
from ..language import _, number, worded
from ..markup import draw, link, note, tag, text
from ..steps import step_browser, step_name, step_panel, telling_step, value_text
from ..store_panel import store_panel
from ..visitor import Selection, bound, bound_menu
from .audit import LONG_STEPS
from .source import THREADS, TIMELINE, Focus, Inspection
from .timeline import picture

_LONG_TURNS = 8
_MENU_ITEMS = 200


class Opened(NamedTuple):
    thread: str
    subgraph: str
    steps: Sequence[Step]
    """The branch on the page."""
    step: Step | None = None
    facts: Sequence[str] = ()
    """What is marked in it: the traced fact, or else the values that the step lost."""


def thread_view(inspection: Inspection, history: History, thread: str) -> Opened:
    focus = inspection.focus
    meanwhile = st.empty()
    if focus.thread != (inspection.identity, thread, inspection.fact):
        if not inspection.fact:
            inspection.reading.forget()
            with meanwhile, suppress(TooLarge):
                preview(history, thread)
        focus.subgraph = focus.tip = None
        focus.choose("thread", (inspection.identity, thread, inspection.fact))
    audited = None if inspection.fact else inspection.audits.get(thread)
    losses = audited.audit.losses if audited else ()
    clicked = _take_click(losses)
    if clicked:
        focus.tip = None
        focus.choose("subgraph", clicked.subgraph)
    found = inspection.traces.get((thread, history.head(thread) or ""), Trace())
    subgraph = found.subgraph if focus.subgraph is None else focus.subgraph
    version = _version(inspection, history, thread, subgraph)
    kept, paced = inspection.reading.result, history.paced
    every_step = kept("steps", version, lambda: _read(history, thread, subgraph))
    meanwhile.empty()
    subgraphs = kept("subgraphs", version, lambda: history.subgraphs(thread))
    if isinstance(every_step, str):
        draw(note("error", every_step))
        _controls(focus, subgraphs if subgraph else [], subgraph, "", [], [])
        return Opened(thread, subgraph, [])
    ends = tips(every_step)
    if focus.tip not in {step.checkpoint for step in ends[1:]}:
        focus.tip = None
    steps = branch(every_step, focus.tip)
    version = version and (version, focus.tip)
    trace = None
    if fact := inspection.fact:
        trace = kept("trace", version and (version, fact), lambda: follow(fact, paced(steps)))
    if trace and not subgraph and not focus.tip:
        # What only the subgraphs tell.
        is_open = trace.status == "never_seen" and found.status == "unknown" and not found.subgraph
        trace = found if is_open else replace(trace, inner_loss=found.inner_loss)
    in_store: list[StoreItem] = []
    if fact and inspection.shows_store:
        key = (inspection.identity, fact) if inspection.kind == "upload" else None
        in_store = kept("store", key, lambda: store_items_with(history, fact))
    positions = {step.checkpoint: at for at, step in enumerate(steps)}
    draw(_verdict(fact, trace, positions, in_store) if trace else (), _warnings(steps))
    if clicked:
        visitor.session().selections[TIMELINE] = Selection(
            step=positions.get(clicked.place.checkpoint)
        )
    selection = visitor.selection(TIMELINE)
    if selection.step != focus.step and focus.turns and selection.step in range(len(steps)):
        turn = steps[selection.step or 0].turn
        focus.turns = focus.turns if focus.turns[0] <= turn <= focus.turns[1] else None
    focus.step = selection.step
    _controls(focus, subgraphs, subgraph, found.inner_run, ends, steps)
    if not steps:
        draw(note("info", _("This thread has no steps yet.")))
        return Opened(thread, subgraph, [])

    at = selection.step
    if at is None or not 0 <= at < len(steps):
        worst = (positions.get(loss.place.checkpoint) for loss in losses[: not inspection.follow])
        at = next(worst, None) or _first_look(steps, trace, inspection.follow)
    first, last = focus.turns or (steps[0].turn, steps[-1].turn)
    within = [n for n, step in enumerate(steps) if first <= step.turn <= last] or [0]
    window = range(within[0], within[-1] + 1)
    whole = kept("timeline", version, lambda: timeline(paced(steps)))
    lost = (loss.values for loss in losses if loss.place.checkpoint == steps[at].checkpoint)
    facts = [fact] if fact else list(next(lost, ()))
    draw(
        picture(steps, whole, window, at, next(iter(facts), "")),
        classes="under-audit" * bool(losses),
    )
    draw(step_browser(TIMELINE, steps, replace(selection, step=at), facts))
    if inspection.shows_store:
        items = history.backend.store_items()
        draw(
            store_panel(
                chain(in_store, items),
                lambda: {thread, *map(str, history.configurable(thread).values())},
                facts,
            )
        )
    return Opened(thread, subgraph, steps, steps[at], facts)


def _take_click(losses: Sequence[Loss]) -> Loss | None:
    """The row of the audit that was just clicked."""
    selection = visitor.selection(THREADS)
    if selection.step is None:
        return None
    visitor.session().selections[THREADS] = replace(selection, step=None)
    return losses[selection.step] if selection.step in range(len(losses)) else None


def preview(history: History, thread: str) -> bool:
    """A long thread's newest step, to look at while the rest is read. Says whether it drew one."""
    step = history.newest_step(thread) if history.length(thread) >= LONG_STEPS else None
    if step:
        waiting = note("info", _("This is the newest step. Reading the rest…"))
        draw(waiting, step_panel(TIMELINE, Selection(), step))
    return step is not None


def _version(
    inspection: Inspection, history: History, thread: str, subgraph: str
) -> Hashable | None:
    """What the steps depend on, or `None` if they are to be read anew each time."""
    # A run in progress can add an interrupt or a subgraph's step under the same head.
    may_change = inspection.follow or subgraph or history.length(thread) < LONG_STEPS
    if inspection.kind != "upload" and may_change:
        return None
    return inspection.identity, thread, subgraph, history.head(thread)


def _read(history: History, thread: str, subgraph: str) -> list[Step] | str:
    """The steps, or why they are refused."""
    try:
        return history.steps(thread, subgraph)
    except TooLarge as problem:
        return worded(problem)


def _first_look(steps: Sequence[Step], trace: Trace | None, following: bool) -> int:
    place = trace and (trace.loss or trace.summarized or trace.entered)
    if place:
        return next(at for at, step in enumerate(steps) if step.checkpoint == place.checkpoint)
    return len(steps) - 1 if following else telling_step(steps)


def _verdict(
    fact: str, trace: Trace, positions: dict[str, int], in_store: Sequence[StoreItem]
) -> str:
    places = {
        _("Entry"): trace.entered,
        _("First loss"): trace.first_loss if trace.first_loss != trace.loss else None,
        _("Loss"): trace.loss,
        _("Answer"): trace.ignored,
    }
    selections = {
        name: Selection(step=positions[place.checkpoint]) for name, place in places.items() if place
    }
    jumps = (link(TIMELINE, to, "chip", text("", f"{n} →", "u")) for n, to in selections.items())
    kind, label = standing(trace)
    headline = text("headline", label.replace(" ", f" {fact}: ", 1), "b")
    return tag(
        "div",
        f"finding {kind}",
        tag("div", "route", headline, jumps),
        text("", " ".join([*trace_story(trace), *store_story(in_store)]), "div"),
        data_status=trace.status,
    )


def _warnings(steps: Sequence[Step]) -> Iterator[str]:
    if turns := sorted({step.turn for step in steps if step.unreadable}):
        listed = ", ".join(map(str, turns[:10]))
        yield note(
            "error", _("Unreadable checkpoints are marked ✕, in turns: {turns}.", turns=listed)
        )
    if any(step.follows_gap for step in steps):
        yield note(
            "info",
            _("Some steps are not in the database: it was pruned, or stores only each turn's end."),
        )
    for step in steps[-1:]:
        if step.next_nodes:
            nodes = ", ".join(step.next_nodes)[:400]
            yield note(
                "warning", _("The thread is paused or unfinished before {nodes}.", nodes=nodes)
            )
        for error in step.errors[:5]:
            yield note("error", _("It stopped on an error: {error}", error=value_text(error)[:400]))
        for asked in step.interrupts[:5]:
            yield note("warning", _("Pending interrupt: {value}", value=_asked(asked)[:400]))


def _asked(interrupt: object) -> str:
    return written_calls([interrupt]) or value_text(interrupt)


def _only_newest(count: int) -> str:
    shown = _("the newest {n} of {count}", n=_MENU_ITEMS, count=number(count))
    return f" ({shown})" if count > _MENU_ITEMS else ""


def _controls(
    focus: Focus,
    subgraphs: list[str],
    subgraph: str,
    losing_run: str,
    ends: list[Step],
    steps: list[Step],
) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", key="focus"):
        if subgraphs:
            names = {"": _("Main graph")}
            for count, namespace in enumerate(subgraphs, 1):
                if count > len(subgraphs) - _MENU_ITEMS or namespace == subgraph:
                    parts = namespace[:1_000].split("|")
                    names[namespace] = f"{count}. {' › '.join(p.partition(':')[0] for p in parts)}"
            st.selectbox(
                _("Subgraph run") + _only_newest(len(subgraphs)),
                format_func=names.__getitem__,
                **bound_menu("subgraph", names, subgraph, partial(focus.choose, "subgraph")),
            )
        if losing_run and losing_run != subgraph:
            label = _("Open the run that lost it")
            st.button(label, on_click=focus.choose, args=("subgraph", losing_run))
        if len(ends) > 1:
            labels = {
                end.checkpoint: f"{count}. {_('Turn {turn}', turn=end.turn)} · {step_name(end)}"
                for count, end in enumerate(ends[:_MENU_ITEMS], 1)
            }
            st.selectbox(
                _("Fork, newest first") + _only_newest(len(ends)),
                format_func=labels.__getitem__,
                **bound_menu("tip", labels, steps[-1].checkpoint, partial(focus.choose, "tip")),
            )
        if steps and steps[-1].turn - steps[0].turn >= _LONG_TURNS:
            whole = (steps[0].turn, steps[-1].turn)
            st.html(text("", _("Turns"), "small"), width=232)  # As wide as the rows' labels.
            st.slider(
                _("Turns"),
                *whole,
                label_visibility="collapsed",
                **bound(
                    f"turns-{whole}", focus.turns or whole, lambda to: focus.choose("turns", to)
                ),
            )
