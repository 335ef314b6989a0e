"""The State page's exercise: add a field to the card, and write the node that fills it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.tickets.own_node import MAX_NAME_CHARS, checked_field, starter_code
from threadglass.agent.classroom.tickets.run import TicketRun
from threadglass.agent.classroom.tickets.ticket import Ticket, change_ticket, load_ticket
from threadglass.agent.classroom.translated import Language
from threadglass.agent.sandbox.faults import CodeProblem
from threadglass.agent.values import Step

from .. import visitor
from ..drawing import draw, draw_notices
from ..editor.widget import StoredCode, code_editor
from ..guard import guarded
from ..language import _
from ..markup import escape, note, tag, text
from ..visitor import bound, bound_choice
from .pictures import field_cells, header_cells, printout

_KEY = "own-node"
"""The key of the exercise's container, and the place of its notices."""


def own_node_shortcut() -> None:
    """Draw a button that scrolls down to the exercise."""
    label = escape("↓ " + _("Your node"))
    button = tag("button", "to-exercise", label, data_show=f".st-key-{_KEY}")
    st.html(tag("div", "tg", button), width="content")


def own_node_exercise(
    ticket: Ticket, run: TicketRun, steps: list[Step], on_run: Callable[[], None]
) -> None:
    with st.container(key=_KEY, border=True, gap="xsmall"):
        draw(text("name", _("Add a field, and write its node")), classes="heading")
        if not settings.may_run_code():
            draw(note("info", _("This server does not run code, so the exercise is off.")))
            return
        task = _(
            "Your node runs after each draft. Run it, and switch between overwrite and reducer."
            " Then make it record something else, such as whether the draft has a deadline."
        )
        draw(text("", task, "p"), classes="lesson")
        left, right = st.columns(2)
        with left, st.container(gap="xsmall"):
            _field_form(ticket)
            _editor(ticket, run, on_run)
        with right, st.container(gap="xsmall"):
            draw_notices(_KEY)
            draw(_node_calls(ticket, run, steps), classes="own-calls")
            _undo_buttons(ticket)


def change_fields(**fields: object) -> None:
    workspace, language = visitor.current().lessons, visitor.session().language
    change_ticket(workspace, language, lambda ticket: ticket.model_copy(update=fields))


def _change_own_node(language: Language, **fields: object) -> None:
    def change(ticket: Ticket) -> Ticket:
        return ticket.model_copy(update={"own": ticket.own.model_copy(update=fields)})

    change_ticket(visitor.current().lessons, language, change)


def _stored_code(language: Language) -> StoredCode:
    # The language is the drawn editor's, since a save can arrive along with a change of language.
    return StoredCode(
        "own-node-code",
        lambda: visitor.current().lessons,
        load=lambda workspace: load_ticket(workspace, language).own.code,
        save=lambda _workspace, code: _change_own_node(language, code=code),
    )


def _rename_field(typed: str) -> None:
    workspace, language = visitor.current().lessons, visitor.session().language
    change_ticket(workspace, language, lambda ticket: ticket.with_field(checked_field(typed)))


def _field_form(ticket: Ticket) -> None:
    labels = {"overwrite": _("Overwrite"), "reducer": _("Reducer")}
    chosen = "reducer" if ticket.own.reducer else "overwrite"
    choose = guarded(lambda way: _change_own_node(ticket.language, reducer=way == "reducer"), _KEY)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input(
            _("Your field"),
            max_chars=MAX_NAME_CHARS,
            **bound("own-field", ticket.own.field, guarded(_rename_field, _KEY)),
        )
        st.segmented_control(
            _("On each update"),
            list(labels),
            format_func=lambda way: labels[way],
            required=True,
            **bound_choice(f"own-way-{visitor.session().language}", chosen, choose),
        )
    draw(text("", ticket.own.field_source, "samp"), classes="own-field")


def _editor(ticket: Ticket, run: TicketRun, on_run: Callable[[], None]) -> None:
    def run_in_graph(code: str) -> None:
        change_fields(own_code_run=code)
        on_run()

    error_line = None
    if isinstance(run.problem, CodeProblem) and ticket.own.code == ticket.own_code_run:
        error_line = run.problem.line
    code_editor(
        _stored_code(ticket.language),
        ticket.own.code,
        on_run=run_in_graph,
        run_label=_("Run in the graph"),
        place=_KEY,
        error_line=error_line,
        holds_hooks=False,
    )


def _node_calls(ticket: Ticket, run: TicketRun, steps: list[Step]) -> list[str]:
    """Return the HTML of what the student's node did to its field at each draft."""
    own = ticket.own_in_graph
    if own is None:
        return [text("empty", _("Your node is not in the graph yet. Run it to add it."), "div")]

    parts = []
    name = run.own.name if run.own else ""
    calls = run.own_calls(steps)
    if calls:
        first_index, _printed = calls[0]
        cells = header_cells(steps[first_index])
        for draft, (index, printed) in enumerate(calls, 1):
            cells += field_cells(steps[index], own.field, label=_("draft {n}", n=draft))
            cells.append(printout(name, printed))
        parts.append(tag("div", "cards", cells))
    if run.problem:
        parts.append(note("error", run.problem))
        # A call that failed made no step, so its output follows the error.
        parts += [printout(name, printed) for printed in run.printed[len(calls) :]]
    elif len(calls) == 1 and run.wait(0):
        hint = _("The first draft passed. A reducer shows only at a second update.")
        parts.append(note("info", hint))
    if names := own.foreign_names(ticket.language):
        changes = ", ".join(f"{theirs} → {ours}" for theirs, ours in names.items())
        translated = _("Your code runs with this page's names: {changes}.", changes=changes)
        parts.append(note("info", translated))
    if own.code != ticket.own.code:
        warning = _("This is the result of your earlier code. Run the new one.")
        parts.append(note("warning", warning))
    return parts


def _undo_buttons(ticket: Ticket) -> None:
    starter, stored = starter_code(ticket.own.field, ticket.language), _stored_code(ticket.language)
    with st.container(horizontal=True):
        st.button(
            _("Back to the starter code"),
            type="tertiary",
            icon=":material/replay:",
            on_click=guarded(partial(stored.write, starter, seen=[ticket.own.code]), _KEY),
        )
        if ticket.own_in_graph:
            st.button(
                _("Take it out of the graph"),
                type="tertiary",
                icon=":material/close:",
                on_click=guarded(partial(change_fields, own_code_run=None), _KEY),
            )
