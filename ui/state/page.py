"""The State page: a support ticket's card, as it passes through a real graph."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.tickets.card import FIELDS, state_source
from threadglass.agent.classroom.tickets.nodes import MAX_DRAFTS, NODES, node_source
from threadglass.agent.classroom.tickets.own_node import OwnNode
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.ticket import Ticket, change_ticket, load_ticket
from threadglass.agent.problems import Problem
from threadglass.agent.values import Step
from threadglass.agent.workspace.turns.request import check_text

from .. import visitor
from ..guard import guarded
from ..keys import letter
from ..language import _
from ..markup import draw, draw_code_shortcut, draw_notices, escape, note, text, toolbar_row
from ..model_form import model_menu, model_name
from ..shell import keep_refreshing
from ..steps import strip
from ..threads.playback_bar import playback_container
from ..threads.sharing import enter_projector, leave_projector
from ..visitor import Selection, bound
from .card import cards, graph_picture, printout
from .exercise import exercise, exercise_shortcut

PLAY_SECONDS = 1.5
_REFRESH_SECONDS = 0.5
_TARGET = "ticket"
_FIRST_OWN_STEP = 3


@dataclass
class _Page:
    run: TicketRun | None = None
    ran_with: object = None
    refused: tuple[str, Problem] | None = None
    """A request that cannot run, and why. It stays in its box until it is mended."""
    next_step_at: float | None = None
    """While it plays."""


def state_page() -> None:
    page, ticket = visitor.page_state(_Page), load_ticket(visitor.current().lessons)
    if not visitor.session().projector:
        _request_form(page, ticket)
    run = _current_run(page, ticket)
    # The offline run is waited for, so that it is painted once.
    has_ended = run.wait(10 if visitor.session().model.is_offline else 0)
    steps = run.steps
    at = _shown_step(page, ticket, len(steps) - 1)
    _toolbar(page, steps, at)
    draw_notices("page")
    with st.container(key="ticket-status", horizontal=True, vertical_alignment="center"):
        if not has_ended:
            draw(note("info", _("Waiting for {model}…", model=model_name())))
            st.button(_("Stop"), key="stop", icon=":material/stop:", on_click=run.stop)
        elif run.problem:
            draw(note("error", run.problem))
            st.button(_("Retry"), key="retry", on_click=partial(setattr, page, "ran_with", None))
    # Always an element, so that the editor below keeps its place and its focus.
    with st.container(gap="xsmall"):
        if steps:
            _walk_through(ticket, run, steps, at)
    if not visitor.session().projector:
        exercise(ticket, run, steps, on_run=partial(_run_again, page))
    keep_refreshing(_REFRESH_SECONDS if page.next_step_at or not has_ended else None)


def _change(**fields: Any) -> None:
    change_ticket(visitor.current().lessons, lambda _: fields)


def _run_again(page: _Page) -> None:
    page.ran_with = page.next_step_at = None
    _show(_FIRST_OWN_STEP)


def _request(ticket: Ticket) -> str:
    return ticket.request or _("I was charged twice for my order. Please return the money.")


def _request_form(page: _Page, ticket: Ticket) -> None:
    def ask(request: str) -> None:
        try:
            _change(request=check_text(request, settings.limits().message_chars))
        except Problem as problem:
            page.refused = (request, problem)
        else:
            page.refused = None
            _show(0)

    with st.container(key="ticket-form", horizontal=True, vertical_alignment="center"):
        st.text_input(
            _("Request"),
            icon=":material/support_agent:",
            label_visibility="collapsed",
            **bound("request", page.refused[0] if page.refused else _request(ticket), guarded(ask)),
        )
        model_menu()
    kept = _("Below is the last request that was accepted. A reload returns to it.")
    draw((note("error", page.refused[1]), note("info", kept)) if page.refused else "")


def _current_run(page: _Page, ticket: Ticket) -> TicketRun:
    """A new one, if anything that it depends on has changed."""
    session = visitor.session()
    # Code that is saved but not run must not start a run, which a real model would be paid for.
    own = ticket.own_in_graph or OwnNode()
    wanted = (
        ticket.model_copy(update={"request": _request(ticket), "step": 0, "own": own}),
        session.language,
        session.model,
    )
    if page.run is None or page.ran_with != wanted:
        if page.run:
            page.run.stop()
        elif ticket != Ticket() and not session.model.is_offline:
            visitor.tell("info", _("The ticket was kept. Its run was not, so it runs again."))
        page.run, page.ran_with = TicketRun(*wanted, visitor.current().home.model_for), wanted
    return page.run


def _shown_step(page: _Page, ticket: Ticket, last: int) -> int:
    chosen = visitor.selection(_TARGET).step
    chosen = ticket.step if chosen is None else chosen
    if page.next_step_at and time.monotonic() >= page.next_step_at:
        chosen = _show(max(0, min(chosen + 1, last)))
        page.next_step_at = time.monotonic() + PLAY_SECONDS if chosen < last else None
    if chosen != ticket.step:
        guarded(_change)(step=chosen)
    return max(0, min(chosen, last))


def _show(step: int) -> int:
    visitor.session().selections[_TARGET] = Selection(step=step)
    return step


def _toolbar(page: _Page, steps: list[Step], at: int) -> None:
    def go(step: int, *, play: bool = False) -> None:
        _show(step)
        page.next_step_at = time.monotonic() if play else None

    def button(label: str, key: str, to: int, **looks: Any) -> None:
        is_there = to == 0 or to in range(len(steps))
        st.button(label, key=key, disabled=not is_there, on_click=go, args=(to,), **looks)

    playing = page.next_step_at is not None
    with toolbar_row():
        with playback_container():
            button(_("Reset"), "reset", 0, icon=":material/replay:")
            button(_("Back"), "back", at - 1)
            button(_("Step"), "forward", at + 1, type="primary", icon=":material/skip_next:")
            st.button(
                _("Pause") if playing else _("Play"),
                key="play",
                icon=":material/pause:" if playing else ":material/play_arrow:",
                disabled=at >= len(steps) - 1,
                on_click=lambda: go(at, play=not playing),
            )
        draw(strip(_TARGET, steps, [Selection(step=n) for n in range(len(steps))], at))
        if visitor.session().projector:
            switches = letter("R", "reducer", _("reducer")), letter("D", "raw", _("raw data"))
            leave_projector(*switches, tabs=False)
        else:
            draw_code_shortcut()
            exercise_shortcut()
            enter_projector()


def _walk_through(ticket: Ticket, run: TicketRun, steps: list[Step], at: int) -> None:
    step, own = steps[at], run.own
    side, main = st.columns([2, 5])
    with side:
        if not visitor.session().projector:
            hint = _("Flip a switch, or write a request of your own.")
            if at < len(steps) - 1:
                hint = _("Press Step to run {node}.", node=", ".join(step.next_nodes))
            with st.container(key="first-action"):
                draw(escape(hint), classes="hint")
        draw(graph_picture(step, run.own_name), classes="graph")
        point = _(
            "State is one card that all nodes share. A node returns only what it changed. The"
            " verdict dorabotat sends the draft back, up to {n} drafts in all.",
            n=MAX_DRAFTS,
        )
        draw(text("", point, "p"), classes="lesson")
    with main, st.container(gap="xsmall"):
        _switches(ticket)
        printed = printout(step.nodes[0], dict(run.own_calls(steps)).get(at, ""))
        draw(cards(step, (*FIELDS, own.field) if own else FIELDS), printed, classes="cards")
        st.caption(_("MessagesState is a ready-made card: its messages field has a reducer."))
    if not visitor.session().projector:
        _sources(ticket, own, step)


def _sources(ticket: Ticket, own: OwnNode | None, step: Step) -> None:
    """The card's code beside each node's, open at the node that made this step."""
    sources = {node: node_source(node) for node in NODES}
    shown = step.nodes[0] if step.nodes[0] in NODES else NODES[0]
    if own:
        sources[_("Your node")] = own.code
        shown = _("Your node") if own.name in step.nodes else shown
    card, nodes = st.container(key="code").columns([1, 2])
    card.tabs(["Card"])[0].code(
        state_source(ticket.reducer, ticket.raw_documents, own.card_field if own else None)
    )
    tabs = nodes.tabs(list(sources), default=shown, key=f"sources-{shown}")
    for tab, source in zip(tabs, sources.values(), strict=True):
        tab.code(source)


def _switches(ticket: Ticket) -> None:
    def switch(key: str, field: str, label: str, if_on: str, if_off: str) -> None:
        is_on = getattr(ticket, field)
        st.toggle(label, **bound(key, is_on, guarded(lambda on: _change(**{field: on}))))
        draw(text("", if_on if is_on else if_off, "p"), classes="point")

    notes, documents = st.columns(2)
    with notes, st.container(gap=None):
        switch(
            "reducer",
            "reducer",
            _("Reducer on zametki"),
            _("zametki has a reducer, so each node's note is added to the list."),
            _("zametki has no reducer, so each node's note overwrites the list."),
        )
    with documents, st.container(gap=None):
        switch(
            "raw",
            "raw_documents",
            _("Raw data in dokumenty"),
            _("dokumenty is raw data: the drafter quotes it, and the checker checks against it."),
            _("dokumenty is a finished sentence: there is nothing to quote or to check against."),
        )
