"""One thread: the verdict on a fact, the menus, the timeline and the open step."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import streamlit as st

from threadglass.agent.analysis.audit.losses import Loss
from threadglass.agent.analysis.audit.ranking import AuditSummary
from threadglass.agent.analysis.trace import Trace
from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.checkpoints.reader import History
from threadglass.agent.inspection.database import store_beside
from threadglass.agent.inspection.readers import Reader
from threadglass.agent.inspection.thread import (
    LONG_STEPS,
    MENU_ITEMS,
    Branch,
    ColumnTokens,
    Overview,
    OverviewQuery,
    nearby_steps,
    newest_step,
    read_overview,
)
from threadglass.agent.middleware import tokens
from threadglass.agent.problems import Problem

from .. import visitor
from ..explanations import standing, store_story, trace_story
from ..language import _, number
from ..markup import draw, link, note, tag, text
from ..steps import step_browser, step_name, step_panel
from ..store_panel import store_listing
from ..visitor import Selection, bound, bound_menu
from .results import ResultCache
from .source import THREADS, TIMELINE, Focus, Inspection
from .timeline import timeline

_TURNS_FOR_A_SLIDER = 8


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
        self, inspection: Inspection, results: ResultCache, reader: Reader, thread: str, head: str
    ) -> None:
        self._inspection = inspection
        self._results = results
        self._reader = reader
        self._thread = thread
        self._head = head
        self._audit = results.audits.get(thread, AuditSummary())
        self._whole_trace = results.traces.get(thread, Trace())
        """The trace through the newest branch and the subgraph runs, once the scan has it."""

    def draw(self) -> OpenThread:
        preview = st.empty()
        if self._reset_focus() and not self._inspection.fact:
            with preview:
                self._draw_newest_step()
        self._take_audit_click()
        query = self._query()
        try:
            read = self._read_overview(query)
        except Problem as problem:
            self._draw_without_steps(query.branch, note("error", problem))
            return OpenThread(query.branch)
        finally:
            preview.empty()
        if read is None:
            self._draw_without_steps(query.branch, note("info", _("This thread has no steps yet.")))
            return OpenThread(query.branch)

        overview, column_tokens = read
        trace = self._trace(overview)
        at = self._step_to_open(overview, trace, query.lost_at)
        step = self._read_step(overview, at)
        store, in_store = self._read_store(overview, step.facts)
        verdict = _verdict(query.fact, trace, overview.positions, in_store) if trace else ""
        draw(verdict, _warnings(overview))
        _controls(self._inspection.focus, overview, self._whole_trace.inner_run)
        classes = "under-audit" if self._audit.losses else ""
        draw(timeline(overview.picture, column_tokens, at), classes=classes)
        draw(step.html)
        draw(store)
        return OpenThread(overview.branch, overview, step if step.checkpoint else None)

    def _reset_focus(self) -> bool:
        """Drop the choices that were made for another thread or fact. Return whether it did."""
        subject = (self._inspection.identity, self._thread, self._inspection.fact)
        if self._inspection.focus.subject == subject:
            return False
        self._inspection.focus = Focus(subject)
        visitor.session().selections.pop(TIMELINE, None)
        return True

    def _take_audit_click(self) -> None:
        selection = visitor.selection(THREADS)
        if selection.step is None:
            return
        visitor.session().selections[THREADS] = replace(selection, step=None)
        if 0 <= selection.step < len(self._audit.losses):
            focus = self._inspection.focus
            focus.loss = self._audit.losses[selection.step].loss
            focus.open_branch(focus.loss.subgraph)

    def _query(self) -> OverviewQuery:
        focus = self._inspection.focus
        loss = self._loss_to_show()
        subgraph = focus.subgraph
        if subgraph is None:
            subgraph = loss.subgraph if loss else self._whole_trace.subgraph
        query = OverviewQuery(
            Branch(self._thread, subgraph, focus.tip), focus.turns, self._inspection.fact
        )
        if loss:
            return query._replace(lost_value=loss.values[0], lost_at=loss.place.checkpoint)
        return query

    def _loss_to_show(self) -> Loss | None:
        if self._inspection.focus.loss:
            return self._inspection.focus.loss
        if self._audit.losses and not self._inspection.is_following:
            return self._audit.losses[0].loss
        return None

    def _cache_key(self, subgraph: str, *choices: Hashable) -> Hashable | None:
        """Return what a result depends on, or `None` if it must be read again each time."""
        # A run in progress can add an interrupt or a subgraph's step under the same head. So only
        # what cannot change, or is slow to read, is cached.
        if self._inspection.kind != "upload":
            if self._inspection.is_following or subgraph:
                return None
            if self._reader.call(History.length, self._thread) < LONG_STEPS:
                return None
        return self._head, tokens.is_estimated(), choices

    def _read_overview(self, query: OverviewQuery) -> tuple[Overview, list[ColumnTokens]] | None:
        key = self._cache_key(query.branch.subgraph, query)
        read = self._results.cached("overview", key, partial(read_overview, self._reader, query))
        focus, clicked = self._inspection.focus, visitor.selection(TIMELINE).step
        is_new_click = clicked is not None and clicked != focus.step
        focus.step = clicked
        if read and is_new_click and focus.turns and clicked not in read[0].picture.window:
            # A link has led out of the chosen turns, so all turns are shown again.
            focus.turns = None
            return self._read_overview(query._replace(turns=None))
        return read

    def _trace(self, overview: Overview) -> Trace | None:
        """Return the branch's trace. The main graph's also tells what happened in subgraphs."""
        trace, whole = overview.trace, self._whole_trace
        if not trace or overview.branch.subgraph or not _is_newest(overview):
            return trace
        if trace.status == "never_seen" and whole.status == "unknown" and not whole.subgraph:
            return whole  # It may have been in a subgraph's unreadable steps.
        return replace(trace, inner_loss=whole.inner_loss)

    def _step_to_open(self, overview: Overview, trace: Trace | None, lost_at: str) -> int:
        clicked = visitor.selection(TIMELINE).step
        if clicked is not None and 0 <= clicked < overview.step_count:
            return clicked
        place = (trace.loss or trace.summarized or trace.entered) if trace else None
        checkpoint = place.checkpoint if place else lost_at
        if checkpoint in overview.positions:
            return overview.positions[checkpoint]
        return overview.step_count - 1 if self._inspection.is_following else overview.telling_at

    def _read_step(self, overview: Overview, at: int) -> OpenStep:
        fact = self._inspection.fact
        selection = replace(visitor.selection(TIMELINE), step=at)
        losses = tuple(ranked.loss for ranked in self._audit.losses)

        def read() -> OpenStep:
            first, steps = self._reader.call(nearby_steps, overview.branch, overview.landmarks, at)
            if not steps:
                return OpenStep("")
            step = steps[at - first]
            lost = (loss.values for loss in losses if loss.place.checkpoint == step.checkpoint)
            facts = [fact] if fact else list(next(lost, ()))
            parts = step_browser(
                TIMELINE, steps, selection, facts, first=first, last_turn=overview.last.turn
            )
            return OpenStep("".join(parts), step.checkpoint, step.turn, step.uncertain, facts)

        choices = (overview.branch, selection, fact, losses, visitor.session().language)
        key = self._cache_key(overview.branch.subgraph, *choices)
        try:
            return self._results.cached("step", key, read)
        except Problem as problem:
            return OpenStep(note("error", problem))

    def _read_store(self, overview: Overview, facts: Sequence[str]) -> tuple[str, list[StoreItem]]:
        """Return the Store's panel, and the items that hold the traced fact."""
        is_upload = self._inspection.kind == "upload"
        if not self._inspection.shows_store or (is_upload and not overview.has_store):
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


def _is_newest(overview: Overview) -> bool:
    return overview.branch.tip == overview.tips[0].checkpoint


def _verdict(
    fact: str, trace: Trace, positions: Mapping[str, int], in_store: Sequence[StoreItem]
) -> str:
    places = {
        _("Entry"): trace.entered,
        _("First loss"): trace.first_loss if trace.first_loss != trace.loss else None,
        _("Loss"): trace.loss,
        _("Answer"): trace.ignored,
    }
    jumps = []
    for name, place in places.items():
        if place:
            to = Selection(step=positions[place.checkpoint])
            jumps.append(link(TIMELINE, to, "chip", text("", f"{name} →", "u")))
    kind, label = standing(trace)
    sign, _space, status = label.partition(" ")
    return tag(
        "div",
        f"finding {kind}",
        tag("div", "route", text("headline", f"{sign} {fact}: {status}", "b"), jumps),
        text("", " ".join([*trace_story(trace), *store_story(in_store)]), "div"),
        data_status=trace.status,
    )


def _warnings(overview: Overview) -> Iterator[str]:
    if overview.unreadable_turns:
        turns = ", ".join(map(str, overview.unreadable_turns))
        yield note(
            "error", _("Unreadable checkpoints are marked ✕, in turns: {turns}.", turns=turns)
        )
    if overview.has_gaps:
        yield note(
            "info",
            _("Some steps are not in the database: it was pruned, or stores only each turn's end."),
        )
    if overview.last.next_nodes:
        nodes = ", ".join(overview.last.next_nodes)[:400]
        yield note("warning", _("The thread is paused or unfinished before {nodes}.", nodes=nodes))
    for error in overview.last.errors:
        yield note("error", _("It stopped on an error: {error}", error=error))
    for asked in overview.last.interrupts:
        yield note("warning", _("Pending interrupt: {value}", value=asked))


def _controls(focus: Focus, overview: Overview, losing_run: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", key="focus"):
        if overview.subgraph_count:
            _subgraph_menu(focus, overview)
        if losing_run and losing_run != overview.branch.subgraph:
            label = _("Open the run that lost it")
            st.button(label, on_click=focus.open_branch, args=(losing_run,))
        if overview.tip_count > 1:
            _fork_menu(focus, overview)
        if overview.last.turn - overview.first_turn >= _TURNS_FOR_A_SLIDER:
            _turns_slider(focus, (overview.first_turn, overview.last.turn))


def _subgraph_menu(focus: Focus, overview: Overview) -> None:
    labels = {"": _("Main graph")}
    for namespace, count in overview.subgraph_numbers.items():
        nodes = (part.partition(":")[0] for part in namespace[:1_000].split("|"))
        labels[namespace] = f"{count}. {' › '.join(nodes)}"
    st.selectbox(
        _("Subgraph run") + _only_newest(overview.subgraph_count),
        format_func=labels.__getitem__,
        **bound_menu("subgraph", labels, overview.branch.subgraph, focus.open_branch),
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
        **bound_menu("tip", labels, overview.branch.tip, choose),
    )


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
