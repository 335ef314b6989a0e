"""One thread: the verdict on a fact, its calls, the menus, the timeline and the open step."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import streamlit as st

from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.inspection.calls import subgraph_name
from threadglass.agent.inspection.database import store_beside
from threadglass.agent.inspection.readers import Reader
from threadglass.agent.inspection.thread import (
    LONG_STEPS,
    MENU_ITEMS,
    Branch,
    Overview,
    OverviewQuery,
    Spot,
    nearby_steps,
    newest_step,
    read_call,
    read_overview,
)
from threadglass.agent.middleware import tokens
from threadglass.agent.problems import Problem

from .. import visitor
from ..drawing import draw
from ..explanations import branch_warnings
from ..language import _, number
from ..markup import note, text
from ..steps import step_browser, step_name, step_panel
from ..store_panel import store_listing
from ..visitor import Selection, bound, bound_menu
from ..window.chart import call_chart
from ..window.panel import call_view
from .calls import call_head, call_strip
from .losses import shown_values, step_losses
from .results import ResultCache
from .source import CALL_PAGES, TIMELINE, VALUE_PAGES, Focus, Inspection, forget_clicks
from .timeline import timeline
from .verdict import take_jump, verdict

_TURNS_FOR_A_SLIDER = 8
_MANY_RUNS = 20  # A trace reads every run of a subgraph.


class OpenStep(NamedTuple):
    """The step on the page. Only its HTML is kept between clicks, and not its messages."""

    html: str
    checkpoint: str = ""
    turn: int = 0
    is_uncertain: bool = False
    facts: Sequence[str] = ()
    """What is marked in the step: the traced fact, or else the values that the step lost."""


class OpenThread(NamedTuple):
    branch: Branch
    overview: Overview | None = None
    step: OpenStep | None = None


class ThreadPanel:
    """Reads and draws the chosen thread, in one run of the page."""

    def __init__(
        self, inspection: Inspection, results: ResultCache, reader: Reader, thread: str
    ) -> None:
        self._inspection = inspection
        self._results = results
        self._reader = reader
        self._thread = thread

    def draw(self) -> OpenThread:
        inspection = self._inspection
        preview = st.empty()
        if inspection.focus.subject != inspection.subject(self._thread):
            inspection.start_focus(self._thread)
            if not inspection.fact:
                with preview:
                    self._draw_newest_step()
        query = self._query()
        try:
            overview = self._read_overview(query)
            if overview and take_jump(inspection, overview):
                overview = self._read_overview(self._query())
        except Problem as problem:
            self._draw_without_steps(query.branch, note("error", problem))
            return OpenThread(query.branch)
        finally:
            preview.empty()
        if overview is None:
            self._draw_without_steps(query.branch, note("info", _("This thread has no steps yet.")))
            return OpenThread(query.branch)

        call = self._call_to_open(overview)
        if call is None:
            at, cell = self._step_to_open(overview), None
            step = self._read_step(overview, at)
        else:
            at, cell = overview.bar_steps[call], _cell_of(overview, call)
            step = self._read_call(overview, call, cell)
        store, in_store = self._read_store(overview, step.facts)
        found, calls = "", ""
        if overview.trace:
            found = verdict(query, overview.trace, in_store)
            if not query.branch.subgraph:
                calls = call_strip(overview.calls, cell, step.checkpoint)
        draw(found)
        draw(calls)
        draw(_warnings(overview))
        marked = bisect_left(overview.bar_steps, at) if call is None else call
        chart = _chart(overview, marked)
        # Under a strip of calls, the chart would push a traced step below the fold.
        is_chart_first = not calls or call is not None
        draw(chart if is_chart_first else "", classes="thread-calls")
        # A call opens right under the strip and the chart, where it is in view.
        draw("" if call is None else step.html)
        _controls(inspection.focus, overview)
        is_crowded = overview.calls or self._thread in self._results.losses.threads
        draw(timeline(overview.picture, at), classes="short" if is_crowded else "")
        draw(step.html if call is None else "")
        draw("" if is_chart_first else chart, classes="thread-calls")
        draw(store)
        return OpenThread(overview.branch, overview, step if step.checkpoint else None)

    def _query(self) -> OverviewQuery:
        inspection, focus = self._inspection, self._inspection.focus
        spot, lost_value = focus.spot, focus.lost_value
        is_open_choice = not (spot or inspection.fact or inspection.is_following)
        if is_open_choice and (loss := self._results.losses.worst(self._thread)):
            spot, lost_value = Spot(loss.subgraph, loss.place.checkpoint), loss.values[0]
        branch = Branch(self._thread, focus.subgraph, focus.tip)
        return OverviewQuery(branch, focus.turns, inspection.fact, lost_value, spot)

    def _cache_key(self, subgraph: str, *choices: Hashable) -> Hashable | None:
        """Return what a result depends on, or `None` if it must be read again each time."""
        # A run in progress can add an interrupt or a subgraph's step under the same head. So only
        # what cannot change, or is slow to read, is cached.
        if self._inspection.kind != "upload":
            if self._inspection.is_following or subgraph:
                return None
            runs = len(self._reader.call(History.subgraphs, self._thread))
            if self._reader.call(History.length, self._thread) < LONG_STEPS and runs < _MANY_RUNS:
                return None
        return self._results.versions[self._thread], tokens.is_estimated(), choices

    def _read_overview(self, query: OverviewQuery) -> Overview | None:
        key = self._cache_key(query.branch.subgraph, query)
        read = partial(self._reader.call, read_overview, query)
        overview = self._results.cached("overview", key, read)
        focus, clicked = self._inspection.focus, visitor.selection(TIMELINE).step
        is_new_click = clicked is not None and clicked != focus.step
        focus.step = clicked
        if is_new_click:
            forget_clicks(CALL_PAGES, VALUE_PAGES)
        if overview and is_new_click and focus.turns and clicked not in overview.picture.window:
            # A link has led out of the chosen turns, so all turns are shown again.
            focus.turns = None
            return self._read_overview(query._replace(turns=None))
        return overview

    def _step_to_open(self, overview: Overview) -> int:
        clicked = visitor.selection(TIMELINE).step
        if clicked is not None and 0 <= clicked < overview.step_count:
            return clicked
        if overview.named_at is not None:
            return overview.named_at
        return overview.step_count - 1 if self._inspection.is_following else overview.telling_at

    def _call_to_open(self, overview: Overview) -> int | None:
        """Return the index of the bar whose call is open."""
        focus = self._inspection.focus
        if focus.call:
            clicked = overview.bar_at(focus.call.checkpoint, focus.call.at)
            visitor.session().selections[TIMELINE] = Selection(choice="sent", call=clicked)
            focus.call = None
        call = visitor.selection(TIMELINE).call
        return call if call is not None and 0 <= call < len(overview.bars) else None

    def _read_step(self, overview: Overview, at: int) -> OpenStep:
        fact = self._inspection.fact
        selection = replace(visitor.selection(TIMELINE), step=at, call=None)

        def read() -> OpenStep:
            first, steps = self._reader.call(nearby_steps, overview.branch, overview.landmarks, at)
            if not steps:
                return OpenStep("")
            step = steps[at - first]
            losses = [] if fact else self._results.losses.at_step(self._thread, step.checkpoint)
            facts = [fact] if fact else [value for loss in losses for value in shown_values(loss)]
            parts = step_browser(
                TIMELINE, steps, selection, facts, first=first, last_turn=overview.last.turn
            )
            html = "".join([*step_losses(losses), *parts])
            return OpenStep(html, step.checkpoint, step.turn, step.uncertain, facts)

        audit = self._results.losses.threads.get(self._thread), visitor.selection(VALUE_PAGES)
        return self._cached_step(overview, read, selection, audit)

    def _read_call(self, overview: Overview, call: int, cell: int | None) -> OpenStep:
        facts = [self._inspection.fact] if self._inspection.fact else []
        selection = visitor.selection(TIMELINE)
        bar, at = overview.bars[call], overview.bar_steps[call]

        def read() -> OpenStep:
            start = at
            if bar.broken:
                previous = overview.bar_at(bar.broken.previous.checkpoint, bar.broken.previous.at)
                start = at if previous is None else overview.bar_steps[previous]
            where = (overview.branch, overview.landmarks, bar, range(start, at + 1))
            found = self._reader.call(read_call, *where)
            if found is None:
                return OpenStep("")
            step, opened = found
            html = call_head(bar, None if cell is None else overview.calls[cell], at)
            html += call_view(TIMELINE, selection, overview.bars, opened, facts, has_title=True)
            return OpenStep(html, step.checkpoint, step.turn, step.uncertain, facts)

        return self._cached_step(overview, read, selection)

    def _cached_step(
        self, overview: Overview, read: Callable[[], OpenStep], *choices: Hashable
    ) -> OpenStep:
        page = (overview.branch, self._inspection.fact, visitor.session().language)
        key = self._cache_key(overview.branch.subgraph, *page, *choices)
        try:
            return self._results.cached("step", key, read)
        except Problem as problem:
            return OpenStep(note("error", problem))

    def _read_store(self, overview: Overview, facts: Sequence[str]) -> tuple[str, list[StoreItem]]:
        """Return the Store's panel, and the items that hold the traced fact."""
        is_upload = self._inspection.kind == "upload"
        if is_upload and not overview.has_store:
            return "", []
        arguments = (self._thread, tuple(facts), self._inspection.fact)
        read = partial(self._reader.call, store_beside, *arguments)
        try:
            listing, holders = self._results.cached("store", arguments if is_upload else None, read)
        except Problem as problem:
            return note("error", problem), []
        return store_listing(listing, facts), holders

    def _draw_newest_step(self) -> None:
        with suppress(Problem):  # Reading the whole thread will meet it too, and show it.
            if step := self._reader.call(newest_step, self._thread):
                waiting = note("info", _("This is the newest step. Reading the rest…"))
                draw(waiting, step_panel(TIMELINE, Selection(), step))

    def _draw_without_steps(self, branch: Branch, notice: str) -> None:
        draw(notice)
        if branch.subgraph:
            st.button(_("Main graph"), on_click=self._inspection.focus.open_branch, args=("",))


def _cell_of(overview: Overview, call: int) -> int | None:
    """Return where the strip has that bar's call."""
    place = overview.bars[call].place
    for index, cell in enumerate(overview.calls):
        if (cell.checkpoint, cell.at) == (place.checkpoint, place.at):
            return index
    return None


def _chart(overview: Overview, marked: int) -> str:
    """Return the chart of the calls in the chosen turns."""
    window = overview.picture.window
    start, stop = (bisect_left(overview.bar_steps, at) for at in (window.start, window.stop))
    return call_chart(TIMELINE, overview.bars, range(start, stop), marked)


def _warnings(overview: Overview) -> Iterator[str]:
    if overview.is_aside and not overview.branch.subgraph:
        yield note("info", _("The steps below are on another branch of the thread."))
    for tone, said in branch_warnings(overview.last, overview.unreadable_turns, overview.has_gaps):
        yield note(tone, said)


def _controls(focus: Focus, overview: Overview) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", key="focus"):
        if overview.subgraph_count:
            _subgraph_menu(focus, overview)
        if overview.tip_count > 1:
            _fork_menu(focus, overview)
        if overview.last.turn - overview.first_turn >= _TURNS_FOR_A_SLIDER:
            _turns_slider(focus, (overview.first_turn, overview.last.turn))


def _subgraph_menu(focus: Focus, overview: Overview) -> None:
    labels = {"": _("Main graph")}
    for namespace, count in overview.subgraph_numbers.items():
        labels[namespace] = f"{count}. {subgraph_name(namespace)}"
    st.selectbox(
        _("Subgraph run") + _only_newest(overview.subgraph_count),
        format_func=labels.__getitem__,
        **bound_menu(_menu_key("subgraph"), labels, overview.branch.subgraph, focus.open_branch),
    )


def _fork_menu(focus: Focus, overview: Overview) -> None:
    def choose(tip: str) -> None:
        # The newest branch is not named by its tip, since the thread may go on from there.
        is_newest = tip == overview.tips[0].checkpoint
        focus.open_branch(overview.branch.subgraph, None if is_newest else tip)

    labels = {
        tip.checkpoint: f"{count}. {_('Turn {turn}', turn=tip.turn)} · {step_name(tip)}"
        for count, tip in enumerate(overview.tips, 1)
    }
    st.selectbox(
        _("Fork, newest first") + _only_newest(overview.tip_count),
        format_func=labels.__getitem__,
        **bound_menu(_menu_key("tip"), labels, overview.branch.tip, choose),
    )


def _menu_key(name: str) -> str:
    """Return a key for each language, since a browser reports a menu's choice by its label."""
    return f"{name}-{visitor.session().language}"


def _turns_slider(focus: Focus, all_turns: tuple[int, int]) -> None:
    st.html(text("", _("Turns"), "small"), width=232)  # It is as wide as the rows' labels.
    st.slider(
        _("Turns"),
        *all_turns,
        label_visibility="collapsed",
        **bound(f"turns-{all_turns}", focus.turns or all_turns, partial(setattr, focus, "turns")),
    )


def _only_newest(count: int) -> str:
    if count <= MENU_ITEMS:
        return ""
    return f" ({_('the newest {n} of {count}', n=MENU_ITEMS, count=number(count))})"
