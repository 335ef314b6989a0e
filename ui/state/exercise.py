"""The exercise: add a field to the card, and write the node that fills it."""

from collections.abc import Callable, Iterator
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.tickets.card import field_source
from threadglass.agent.classroom.tickets.own_node import MAX_NAME_CHARS, starter_code
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.ticket import Ticket, change_ticket, load_ticket
from threadglass.agent.sandbox.faults import CodeProblem
from threadglass.agent.values import Step

from .. import visitor
from ..editor.stored_code import StoredCode
from ..editor.widget import code_editor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, escape, note, tag, text
from ..visitor import bound, bound_choice
from .card import heads, printout, row

_PLACE = "own-node"
_CODE = StoredCode(
    "own-node-code",
    lambda: visitor.current().lessons,
    load=lambda workspace: load_ticket(workspace).own.code,
    save=lambda _workspace, code: _change_own(code=code),
)


def exercise_shortcut() -> None:
    label = escape("↓ " + _("Your node"))
    button = tag("button", "to-exercise", label, data_show=f".st-key-{_PLACE}")
    st.html(tag("div", "tg", button), width="content")


def exercise(ticket: Ticket, run: TicketRun, steps: list[Step], on_run: Callable[[], None]) -> None:
    with st.container(key=_PLACE, border=True, gap="xsmall"):
        draw(text("name", _("Add a field, and write its node")), classes="heading")
        if not settings.may_run_code():
            draw(note("info", _("This server does not run code, so the exercise is off.")))
            return
        task = _(
            "Your node runs after each draft. Run it, and switch between overwrite and reducer."
            " Then make it record something else, such as whether the draft has a deadline."
        )
        draw(text("", task, "p"), classes="lesson")
        writing, result = st.columns(2)
        with writing, st.container(gap="xsmall"):
            _field_form(ticket)
            _editor(ticket, run, on_run)
        with result, st.container(gap="xsmall"):
            draw_notices(_PLACE)
            draw(_outcome(ticket, run, steps), classes="own-calls")
            _undo_buttons(ticket)


def _change_own(**fields: object) -> None:
    change_ticket(visitor.current().lessons, lambda t: {"own": t.own.model_copy(update=fields)})


def _set_code_run(code: str | None) -> None:
    change_ticket(visitor.current().lessons, lambda _: {"own_code_run": code})


def _rename(field: str) -> None:
    def renamed(ticket: Ticket) -> dict[str, object]:
        own, in_graph = ticket.own.renamed(field.strip()), ticket.own_in_graph
        return {"own": own, "own_code_run": in_graph and in_graph.renamed(own.field).code}

    change_ticket(visitor.current().lessons, renamed)


def _field_form(ticket: Ticket) -> None:
    own, ways = ticket.own, {"overwrite": _("Overwrite"), "reducer": _("Reducer")}
    choose = guarded(lambda way: _change_own(reducer=way == "reducer"), _PLACE)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input(
            _("Your field"),
            max_chars=MAX_NAME_CHARS,
            **bound("own-field", own.field, guarded(_rename, _PLACE)),
        )
        st.segmented_control(
            _("On each update"),
            list(ways),
            format_func=ways.__getitem__,
            required=True,
            **bound_choice(
                f"own-way-{visitor.session().language}", list(ways)[own.reducer], choose
            ),
        )
    draw(text("", field_source(own.card_field), "samp"), classes="own-field")


def _editor(ticket: Ticket, run: TicketRun, on_run: Callable[[], None]) -> None:
    def add_to_graph(code: str) -> None:
        _set_code_run(code)
        on_run()

    is_as_run = ticket.own.code == ticket.own_code_run
    code_editor(
        _CODE,
        ticket.own.code,
        on_run=add_to_graph,
        run_label=_("Run in the graph"),
        place=_PLACE,
        error_line=run.problem.line if is_as_run and isinstance(run.problem, CodeProblem) else None,
    )


def _outcome(ticket: Ticket, run: TicketRun, steps: list[Step]) -> Iterator[str]:
    own, calls = ticket.own_in_graph, run.own_calls(steps)
    if not own:
        yield text("empty", _("Your node is not in the graph yet. Run it to add it."), "div")
        return
    if calls:
        cells = heads(steps[calls[0][0]])
        for draft, (at, printed) in enumerate(calls, 1):
            cells += row(steps[at], own.field, _("draft {n}", n=draft))
            cells.append(printout(own.name, printed))
        yield tag("div", "cards", cells)
    if run.problem:
        yield note("error", run.problem)
        yield from (printout(own.name, printed) for printed in run.printed[len(calls) :])
    elif len(calls) == 1 and run.wait(0):
        yield note("info", _("The first draft passed. A reducer shows only at a second update."))
    if own.code != ticket.own.code:
        yield note("warning", _("This is the result of your earlier code. Run the new one."))


def _undo_buttons(ticket: Ticket) -> None:
    starter = starter_code(ticket.own.field)
    with st.container(horizontal=True):
        st.button(
            _("Back to the starter code"),
            type="tertiary",
            icon=":material/replay:",
            on_click=guarded(partial(_CODE.write, starter, seen=[ticket.own.code]), _PLACE),
        )
        if ticket.own_in_graph:
            st.button(
                _("Take it out of the graph"),
                type="tertiary",
                icon=":material/close:",
                on_click=guarded(partial(_set_code_run, None), _PLACE),
            )
