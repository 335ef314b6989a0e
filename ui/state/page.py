"""The State page: a support ticket's card, as it passes through a real graph.

The graph runs to its end at once. Step and Play then move through the steps that it stored.
"""

import time
from dataclasses import dataclass
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.tickets.own_node import OwnNode
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.script import MAX_DRAFTS
from threadglass.agent.classroom.tickets.ticket import Ticket, load_ticket
from threadglass.agent.classroom.tickets.wording import FIELDS, NODES, wording
from threadglass.agent.problems import Problem
from threadglass.agent.values import Step
from threadglass.agent.workspace.turns.request import check_text

from .. import visitor
from ..drawing import draw, draw_code_shortcut, draw_notices, toolbar_row
from ..guard import guarded
from ..language import _
from ..markup import escape, note, text
from ..model_form import model_menu, model_name
from ..projector import enter_projector, leave_projector, letter_key
from ..steps import strip
from ..threads.playback_bar import playback_container
from ..timers import keep_refreshing
from ..visitor import Selection, bound
from .own_node import change_fields, own_node_exercise, own_node_shortcut
from .pictures import card_table, graph_picture, printout

PLAY_SECONDS = 1.5
_REFRESH_SECONDS = 0.5
_OFFLINE_WAIT_SECONDS = 10
_STEP_STRIP = "ticket"


@dataclass
class _TicketTab:
    """What one tab keeps of the State page. The ticket itself is in the workspace."""

    run: TicketRun | None = None
    run_inputs: object = None
    """What the run was started with. Other inputs, or `None`, start a new run."""
    refused_request: str = ""
    """A request that cannot run. It stays in its box until it is mended."""
    refusal: Problem | None = None
    next_step_at: float | None = None
    """When Play shows the next step, or `None` if Play is off."""

    def run_again(self) -> None:
        self.run_inputs = None

    def go_to(self, index: int) -> None:
        _select_step(index)
        self.next_step_at = None

    def run_own_node(self) -> None:
        self.run_again()
        self.go_to(3)  # The student's node follows the input, the classifier and the drafter.


def state_page() -> None:
    session, tab = visitor.session(), visitor.page_state(_TicketTab)
    ticket = load_ticket(visitor.current().lessons, session.language)
    if not session.projector:
        _request_form(tab, ticket)
    run = _current_run(tab, ticket)
    # The page waits for an offline run, so that the run is painted once.
    has_ended = run.wait(_OFFLINE_WAIT_SECONDS if session.model.is_offline else 0)
    steps = run.steps
    index = _step_to_show(tab, ticket, last=len(steps) - 1)

    _toolbar(tab, steps, index)
    draw_notices("page")
    _run_status(tab, run, has_ended)
    # The container is drawn even when empty, so that the editor below keeps its place and focus.
    with st.container(gap="xsmall"):
        if steps:
            _step_view(ticket, run, steps, index)
    if not session.projector:
        own_node_exercise(ticket, run, steps, on_run=tab.run_own_node)
    is_changing = tab.next_step_at is not None or not has_ended
    keep_refreshing(_REFRESH_SECONDS if is_changing else None)


def _select_step(index: int) -> None:
    visitor.session().selections[_STEP_STRIP] = Selection(step=index)


def _request(ticket: Ticket) -> str:
    return ticket.request or _("I was charged twice for my order. Please return the money.")


def _request_form(tab: _TicketTab, ticket: Ticket) -> None:
    def submit(request: str) -> None:
        try:
            change_fields(request=check_text(request, settings.limits().message_chars))
        except Problem as problem:
            tab.refused_request, tab.refusal = request, problem
        else:
            tab.refused_request, tab.refusal = "", None
            _select_step(0)

    in_box = tab.refused_request if tab.refusal else _request(ticket)
    with st.container(key="ticket-form", horizontal=True, vertical_alignment="center"):
        st.text_input(
            _("Request"),
            icon=":material/support_agent:",
            label_visibility="collapsed",
            **bound("request", in_box, guarded(submit)),
        )
        model_menu()
    notes = []
    if tab.refusal:
        kept = _("Below is the last request that was accepted. A reload returns to it.")
        notes = [note("error", tab.refusal), note("info", kept)]
    draw(notes)


def _current_run(tab: _TicketTab, ticket: Ticket) -> TicketRun:
    """Return the tab's run, or start a new one if anything that it depends on has changed."""
    session = visitor.session()
    # Neither a move to another step nor code that is only saved may start a run, since a real
    # model is paid for each.
    to_run = ticket.model_copy(
        update={"request": _request(ticket), "step": 0, "own": ticket.own_in_graph or OwnNode()}
    )
    inputs = (to_run, session.model)
    if tab.run and tab.run_inputs == inputs:
        return tab.run

    if tab.run:
        tab.run.stop()
    elif ticket != Ticket().in_language(ticket.language) and not session.model.is_offline:
        visitor.tell("info", _("The ticket was kept. Its run was not, so it runs again."))
    tab.run = TicketRun(to_run, session.model, visitor.current().home.model_for)
    tab.run_inputs = inputs
    return tab.run


def _step_to_show(tab: _TicketTab, ticket: Ticket, last: int) -> int:
    """Return the index of the step to show, after advancing it if Play is due, and store it."""
    index = visitor.selection(_STEP_STRIP).step
    if index is None:
        index = ticket.step
    if tab.next_step_at is not None and time.monotonic() >= tab.next_step_at:
        index = max(0, min(index + 1, last))
        _select_step(index)
        tab.next_step_at = time.monotonic() + PLAY_SECONDS if index < last else None
    if index != ticket.step:
        guarded(change_fields)(step=index)
    # The stored index is not cut down, since a run that is still going may yet reach it.
    return max(0, min(index, last))


def _toolbar(tab: _TicketTab, steps: list[Step], index: int) -> None:
    with toolbar_row():
        with playback_container():
            _playback_buttons(tab, len(steps), index)
        selections = [Selection(step=each) for each in range(len(steps))]
        draw(strip(_STEP_STRIP, steps, selections, index))
        if visitor.session().projector:
            keys = letter_key("R", "reducer", _("reducer")), letter_key("D", "raw", _("raw data"))
            leave_projector(*keys, tabs=False)
        else:
            draw_code_shortcut()
            own_node_shortcut()
            enter_projector()


def _playback_buttons(tab: _TicketTab, step_count: int, index: int) -> None:
    is_playing = tab.next_step_at is not None
    is_at_end = index >= step_count - 1

    def play_or_pause() -> None:
        _select_step(index)
        tab.next_step_at = None if is_playing else time.monotonic()

    st.button(_("Reset"), key="reset", icon=":material/replay:", on_click=partial(tab.go_to, 0))
    st.button(_("Back"), key="back", disabled=index == 0, on_click=partial(tab.go_to, index - 1))
    st.button(
        _("Step"),
        key="forward",
        type="primary",
        icon=":material/skip_next:",
        disabled=is_at_end,
        on_click=partial(tab.go_to, index + 1),
    )
    st.button(
        _("Pause") if is_playing else _("Play"),
        key="play",
        icon=":material/pause:" if is_playing else ":material/play_arrow:",
        disabled=is_at_end,
        on_click=play_or_pause,
    )


def _run_status(tab: _TicketTab, run: TicketRun, has_ended: bool) -> None:
    with st.container(key="ticket-status", horizontal=True, vertical_alignment="center"):
        if not has_ended:
            draw(note("info", _("Waiting for {model}…", model=model_name())))
            st.button(_("Stop"), key="stop", icon=":material/stop:", on_click=run.stop)
        elif run.problem:
            draw(note("error", run.problem))
            st.button(_("Retry"), key="retry", on_click=tab.run_again)


def _step_view(ticket: Ticket, run: TicketRun, steps: list[Step], index: int) -> None:
    step, is_projector = steps[index], visitor.session().projector
    side, main = st.columns([2, 5])
    with side:
        if not is_projector:
            if index < len(steps) - 1:
                hint = _("Press Step to run {node}.", node=", ".join(step.next_nodes))
            else:
                hint = _("Flip a switch, or write a request of your own.")
            with st.container(key="first-action"):
                draw(escape(hint), classes="hint")
        draw(graph_picture(step, run.script), classes="graph")
        explanation = _(
            "State is one card that all nodes share. A node returns only what it changed. The"
            " verdict redraft sends the draft back, up to {n} drafts in all.",
            n=MAX_DRAFTS,
        )
        draw(text("", explanation, "p"), classes="lesson")
    with main, st.container(gap="xsmall"):
        _switches(ticket)
        fields = [wording(ticket.language)[key] for key in FIELDS]
        if run.own:
            fields.append(run.own.field)
        printed = dict(run.own_calls(steps)).get(index, "")
        draw(card_table(step, fields), printout(step.nodes[0], printed), classes="cards")
        st.caption(_("MessagesState is a ready-made card: its messages field has a reducer."))
    if not is_projector:
        _sources(run, step)


def _switches(ticket: Ticket) -> None:
    left, right = st.columns(2)
    with left, st.container(gap=None):
        switch = guarded(lambda is_on: change_fields(reducer=is_on))
        st.toggle(_("Reducer on notes"), **bound("reducer", ticket.reducer, switch))
        if ticket.reducer:
            effect = _("The notes field has a reducer, so each node's note is added to the list.")
        else:
            effect = _("The notes field has no reducer, so each node's note overwrites the list.")
        draw(text("", effect, "p"), classes="point")
    with right, st.container(gap=None):
        switch = guarded(lambda is_on: change_fields(raw_documents=is_on))
        st.toggle(_("Raw data in documents"), **bound("raw", ticket.raw_documents, switch))
        if ticket.raw_documents:
            effect = _(
                "The documents are raw data: the drafter quotes them, and the checker uses them."
            )
        else:
            effect = _(
                "The documents are a finished sentence, with nothing to quote or check against."
            )
        draw(text("", effect, "p"), classes="point")


def _sources(run: TicketRun, step: Step) -> None:
    """Draw the card's source, and beside it the rest, open at the node that made this step."""
    script = run.script
    sources = {wording(script.language)[node]: script.parts[node] for node in NODES}
    open_tab = step.nodes[0] if step.nodes[0] in sources else next(iter(sources))
    if script.own:
        sources[_("Your node")] = script.own.code
        if script.own.name in step.nodes:
            open_tab = _("Your node")
    sources[_("Graph")] = script.parts["graph"]
    sources[_("Whole script")] = run.whole_script

    left, right = st.container(key="code").columns([1, 2])
    [card_tab] = left.tabs(["Card"])
    card_tab.code(script.parts["card"])
    node_tabs = right.tabs(list(sources), default=open_tab, key=f"sources-{open_tab}")
    for node_tab, source in zip(node_tabs, sources.values(), strict=True):
        node_tab.code(source)
