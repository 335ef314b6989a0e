"""A column's settings: its menu, and the editor of its hooks."""

import json
from collections.abc import Callable, Iterable

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.demo.agent import system_prompt
from threadglass.agent.problems import Problem
from threadglass.agent.sandbox.hooks import sandboxed_hooks
from threadglass.agent.user_agent.own_agent import parse_context
from threadglass.agent.user_agent.store import recorded_writes
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.scenarios.files import MAX_FACTS, MAX_NAME_CHARS, MAX_SYSTEM_CHARS
from threadglass.agent.workspace.turns.documents import column_editor
from threadglass.agent.workspace.turns.request import MAX_THREAD_CHARS
from threadglass.agent.workspace.turns.workspace import Workspace

from .. import visitor
from ..drawing import draw, draw_notices
from ..editor.widget import StoredCode, code_editor
from ..guard import guarded, showing_faults
from ..language import _
from ..markup import note
from ..store_panel import erasure_warnings
from ..visitor import OnChange, bound, bound_choice
from .controls import Controls, memory_names
from .policy_form import policy_form
from .what_if import what_if_form


def form_places(column: Column) -> tuple[str, str]:
    """Return the places of the menu's notices. The column shows them once the menu is closed."""
    return f"column-{column.key}", f"column-{column.key}-fork"


def column_form(controls: Controls, column: Column) -> None:
    """Draw the inside of a column's menu."""
    place, fork_place = form_places(column)

    def setter(field: str) -> OnChange:
        return guarded(lambda value: controls.change(column.key, **{field: value}), place)

    draw_notices(place)
    first_title = _("Context") if column.own_agent else _("Policy")
    first_tab, user_tab, what_if_tab = st.tabs([first_title, _("User"), _("What if")])
    with first_tab:
        if column.own_agent:
            _context_box(controls, column, place)
        else:
            policy_form(place, column.policy, setter("policy"))
    with user_tab:
        _user_fields(column, controls.language, place, setter)
    with what_if_tab:
        what_if_form(controls, column, fork_place, visitor.selection(column.key).turn)
    _erasing_buttons(controls, column, place)


def _context_box(controls: Controls, column: Column, place: str) -> None:
    change = guarded(lambda typed: controls.change(column.key, context=parse_context(typed)), place)
    shown = json.dumps(column.whole_context, ensure_ascii=False)
    st.text_input(_("Context, as JSON"), **bound(f"{place}-context", shown, change))
    st.caption(
        _(
            "It goes to runtime.context, to configurable, and to empty state fields of these names."
            " It is stored, so keep keys in .env."
        )
    )


def _user_fields(
    column: Column, language: str, place: str, setter: Callable[[str], OnChange]
) -> None:
    def set_system(typed: str) -> None:
        setter("system")(None if typed == system_prompt(None, language) else typed)

    def set_user_id(typed: str) -> None:
        setter("user_id")(typed.strip() or None)

    name = bound(f"{place}-name", column.name, setter("name"))
    user_id = bound(f"{place}-user-id", column.effective_user_id, set_user_id)
    with st.container(horizontal=True, wrap=False):
        st.text_input(_("Name"), max_chars=MAX_NAME_CHARS, **name)
        about = _(
            "Hooks find it in runtime.context, and keep a user's items in the Store under it."
            " If you clear it, it follows the name."
        )
        st.text_input("user_id", max_chars=MAX_THREAD_CHARS, help=about, **user_id)
    if not column.own_agent:
        field = bound(f"{place}-system", system_prompt(column.system, language), set_system)
        st.text_area(_("System prompt"), max_chars=MAX_SYSTEM_CHARS, height=68, **field)
    st.segmented_control(
        _("Memory"),
        list(memory_names()),
        format_func=memory_names().__getitem__,
        required=True,
        help=_("Each memory holds its own threads. Switch back to see the other's again."),
        **bound_choice(f"{place}-memory", column.memory, setter("memory")),
    )
    st.multiselect(
        _("Watched facts"),
        column.watch,
        accept_new_options=True,
        max_selections=MAX_FACTS,
        placeholder=_("Type a name or a number"),
        **bound_choice(f"{place}-watch", column.watch, setter("watch")),
    )


def _erasing_buttons(controls: Controls, column: Column, place: str) -> None:
    workbench = controls.workbench()
    if workbench:
        _warn_of_others_items(controls.workspace, workbench, column)
    with st.container(horizontal=True):
        st.button(
            _("Reset thread"),
            key=f"{place}-reset",
            icon=":material/restart_alt:",
            on_click=guarded(lambda: controls.workspace.erase_everywhere(column.thread), place),
        )
        st.button(
            _("Delete user"),
            key=f"{place}-delete",
            icon=":material/delete:",
            on_click=guarded(lambda: layout.remove(controls.workspace, column.key), place),
        )
    if workbench and layout.shares_thread(workbench, column):
        st.caption(
            _(
                "Another column is on this thread, so deleting this user erases nothing from it."
                " Resetting the thread erases it for both, in every memory, for good."
            )
        )
    elif layout.was_typed_in(controls.workspace, column.thread):
        st.caption(_("These two erase what you typed in this thread, in every memory, for good."))
    if workbench and column.may_use_store:
        st.caption(_store_erasure(workbench, column))


def _warn_of_others_items(workspace: Workspace, workbench: Workbench, column: Column) -> None:
    """Say beforehand what each of the two buttons would do beyond this thread."""
    writes = workspace.store_log.writes()
    if not (writes or column.may_use_store):
        return
    reset = erasure_warnings(writes, column.store, workspace.speaks_in(column.thread))
    if column.own_agent and not column.is_old_run:
        writes += recorded_writes(workspace)
    is_erased = layout.authors_that_go(workspace, workbench, column)
    delete = erasure_warnings(writes, column.store, is_erased)
    if threads := layout.other_threads_of_user(workspace, column):
        said = _(
            "This user's other threads stay, with their messages: {threads}."
            " You can delete them in Inspect.",
            threads=", ".join(threads),
        )
        delete.append(said)
    buttons = {_("Reset thread"): reset, _("Delete user"): delete}
    for said in dict.fromkeys([*reset, *delete]):
        labels = " / ".join(label for label, warnings in buttons.items() if said in warnings)
        draw(note("warning", f"{labels}. {said}"))


def _store_erasure(workbench: Workbench, column: Column) -> str:
    if layout.shares_user(workbench, column):
        erased = _(
            "Another column has this user_id, so Delete user takes out of the Store only what"
            " this thread put there. The rest goes with that user's last column.",
        )
    else:
        erased = _(
            "Delete user erases all that this user_id put in the Store, from any thread.",
        )
    return erased + " " + _("What other threads were already told stays in them.")


def code_panel(controls: Controls, column: Column, *others: Column) -> None:
    """Draw the editor of a column's hooks, or only their text where they cannot be edited.

    The `others` have the same hooks, and are changed and run with it.
    """
    place = f"code-{column.key}"
    if visitor.session().projector or not settings.may_run_code():
        st.container(key=f"{place}-shown").code(column.code, wrap_lines=True)
        return
    with showing_faults():
        notices = visitor.notices_to_show(place)
        refusal = _with_line(notice.message for notice in notices)
        failure = _with_line(_failure(controls, each) for each in (column, *others))
        problem = refusal or failure
        code_editor(
            _stored_code(controls, column.key, [other.key for other in others]),
            column.code,
            on_run=lambda _code: controls.run_again(column, *others),
            run_label=_("Run"),
            place=place,
            error_line=int(str(problem.values["line"])) if problem else None,
        )
        if others and failure and not refusal:
            draw(note("error", failure))  # The column that says so may be out of view.
    draw_notices(place)
    if others:
        st.caption(_("This code runs in every column. Run says all their lines again, in order."))
    else:
        st.caption(
            _("Run says this thread's lines again under your code, and replaces its answers.")
        )


def _stored_code(controls: Controls, key: str, other_keys: list[str]) -> StoredCode:
    def load(_workspace: Workspace) -> str:
        return next((column.code for column in controls.columns() if column.key == key), "")

    def save(_workspace: Workspace, code: str) -> None:
        keys = {column.key for column in controls.columns()}
        if key not in keys:
            # Another tab has removed the column, and this editor is about to go with it.
            lost = _("Its column is gone, so this code was not saved:")
            visitor.tell("warning", f"{lost}\n{code}")
        for each in (key, *keys.intersection(other_keys)):
            controls.change(each, code=code)

    return StoredCode(column_editor(key), lambda: controls.workspace, load, save)


def _failure(controls: Controls, column: Column) -> Problem | None:
    """Return why the column's present code failed in its last turn, or let no turn start."""
    ledger = controls.workspace.memory(column.memory).ledger
    if any(turn.problem for turn in ledger.queued(column.thread)):
        # An unsent turn does not record its code, which may have been mended since.
        try:
            sandboxed_hooks(column.code)
        except Problem as problem:
            return problem
    last = ledger.last_turn(column.thread)
    if last and last.problem and last.revision == column.revision:
        return Problem.from_data(last.problem)
    return None


def _with_line(messages: Iterable[object]) -> Problem | None:
    """Return the first problem that names a line of the code."""
    problems = (message for message in messages if isinstance(message, Problem))
    return next((problem for problem in problems if "line" in problem.values), None)
