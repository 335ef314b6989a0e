"""A user's settings, and the question of what another policy would have kept."""

import json
from collections.abc import Callable
from functools import partial

import streamlit as st

from threadglass.agent.demo.agent import SYSTEM_PROMPT
from threadglass.agent.user_agent.context import parse_context
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.workbench import Column
from threadglass.agent.workspace.scenarios.files import MAX_FACTS, MAX_NAME_CHARS, MAX_SYSTEM_CHARS

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw_notices
from ..visitor import bound, bound_choice
from .controls import Controls, memory_names
from .policy_form import policy_form
from .what_if import what_if_form


def form_places(column: Column) -> tuple[str, str]:
    """Where the form shows its faults. The column takes them over when it closes."""
    return f"column-{column.key}", f"column-{column.key}-fork"


def column_form(controls: Controls, column: Column) -> None:
    key, fork_key = form_places(column)

    def setter(name: str) -> partial[None]:
        return partial(guarded(_set, key), controls, column.key, name)

    draw_notices(key)
    first = _("Context") if column.own_agent else _("Policy")
    policy, user, what_if = st.tabs([first, _("User"), _("What if")])
    with policy:
        if column.own_agent:
            _context_box(
                key,
                column,
                guarded(
                    lambda typed: _set(controls, column.key, "context", parse_context(typed)), key
                ),
            )
        else:
            policy_form(key, column.policy, setter("policy"))
    with user:
        st.text_input(
            _("Name"), max_chars=MAX_NAME_CHARS, **bound(f"{key}-name", column.name, setter("name"))
        )
        if not column.own_agent:
            _system_box(key, column, setter("system"))
        st.segmented_control(
            _("Memory"),
            list(memory_names()),
            format_func=memory_names().__getitem__,
            required=True,
            help=_("Each memory holds its own threads. Switch back to see the other's again."),
            **bound_choice(f"{key}-memory", column.memory, setter("memory")),
        )
        st.multiselect(
            _("Watched facts"),
            column.watch,
            accept_new_options=True,
            max_selections=MAX_FACTS,
            placeholder=_("Type a name or a number"),
            **bound_choice(f"{key}-watch", column.watch, setter("watch")),
        )
    with what_if:
        what_if_form(controls, column, fork_key, visitor.selection(column.key).turn)
    with st.container(horizontal=True):
        st.button(
            _("Reset thread"),
            key=f"{key}-reset",
            icon=":material/restart_alt:",
            on_click=guarded(lambda: controls.workspace.erase_everywhere(column.thread), key),
        )
        st.button(
            _("Delete user"),
            key=f"{key}-delete",
            icon=":material/delete:",
            on_click=guarded(lambda: layout.remove(controls.workspace, column.key), key),
        )
    workbench = controls.workbench()
    if workbench and layout.shares_thread(workbench, column):
        st.caption(
            _(
                "Another column is on this thread, so deleting this user erases nothing."
                " Resetting the thread erases it for both, in every memory, for good."
            )
        )
    elif layout.was_typed_in(controls.workspace, column.thread):
        st.caption(_("These two erase what you typed in this thread, in every memory, for good."))


def _system_box(key: str, column: Column, apply: Callable[[str | None], object]) -> None:
    system = SYSTEM_PROMPT if column.system is None else column.system
    st.text_area(
        _("System prompt"),
        max_chars=MAX_SYSTEM_CHARS,
        height=68,
        **bound(
            f"{key}-system", system, lambda text: apply(None if text == SYSTEM_PROMPT else text)
        ),
    )


def _context_box(key: str, column: Column, apply: Callable[[str], object]) -> None:
    shown = json.dumps(column.whole_context, ensure_ascii=False)
    st.text_input(_("Context, as JSON"), **bound(f"{key}-context", shown, apply))
    st.caption(
        _(
            "It goes to runtime.context, to configurable, and to empty state fields of these names."
            " It is stored, so keep keys in .env."
        )
    )


def _set(controls: Controls, key: str, name: str, value: object) -> None:
    controls.change(key, **{name: value})
