"""A user's settings, and the question of what another policy would have kept."""

from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from agent import settings
from agent.policies.spec import parse_policy
from agent.problems import Problem
from agent.teaching.demo_agent import SYSTEM_PROMPT
from agent.workbench import layout, playback
from agent.workbench.scenario_files import MAX_FACTS, MAX_NAME_CHARS, MAX_SYSTEM_CHARS
from agent.workbench.workbench import Column

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw_notices
from ..visitor import bound, bound_choice
from .controls import Controls, memory_names
from .policy_form import policy_form


@dataclass
class _WhatIf:
    policies: dict[str, str] = field(default_factory=dict)
    refusal: Problem | None = None
    """Of the last edit. A click on Fork can arrive together with that edit."""


def form_places(column: Column) -> tuple[str, str]:
    """Where the form shows its faults. The column takes them over when it closes."""
    return f"column-{column.key}", f"column-{column.key}-fork"


def column_form(controls: Controls, column: Column) -> None:
    key, fork_key = form_places(column)

    def setter(name: str) -> partial[None]:
        return partial(guarded(_set, key), controls, column.key, name)

    draw_notices(key)
    policy, user, what_if = st.tabs([_("Policy"), _("User"), _("What if")])
    with policy:
        policy_form(key, column.policy, setter("policy"))
    with user:
        st.text_input(
            _("Name"), max_chars=MAX_NAME_CHARS, **bound(f"{key}-name", column.name, setter("name"))
        )
        system = SYSTEM_PROMPT if column.system is None else column.system
        st.text_area(
            _("System prompt"),
            max_chars=MAX_SYSTEM_CHARS,
            height=68,
            **bound(
                f"{key}-system",
                system,
                lambda text: setter("system")(None if text == SYSTEM_PROMPT else text),
            ),
        )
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
        what_if_form(controls, column, fork_key)
    with st.container(horizontal=True):
        st.button(
            _("Reset thread"),
            key=f"{key}-reset",
            icon=":material/restart_alt:",
            on_click=guarded(lambda: controls.workspace.erase(column.memory, column.thread), key),
        )
        st.button(
            _("Delete user"),
            key=f"{key}-delete",
            icon=":material/delete:",
            on_click=guarded(lambda: layout.remove(controls.workspace, column.key), key),
        )
    if not layout.is_scripted(controls.workspace, column.memory, column.thread):
        st.caption(_("These two erase what you typed in this thread, for good."))


def what_if_form(controls: Controls, column: Column, key: str) -> bool:
    """Says whether the visitor has just forked."""
    last = controls.workspace.memory(column.memory).ledger.last_turn(column.thread)
    if last is None:
        st.caption(_("Say something first."))
        return False
    what_if = visitor.page_state(_WhatIf)
    what_if.policies.setdefault(key, str(parse_policy("pin")))

    def choose(spec: str) -> None:
        try:
            what_if.policies[key] = str(parse_policy(spec, allow_files=settings.is_local()))
            what_if.refusal = None
        except Problem as problem:
            what_if.refusal = problem
            raise

    def fork() -> None:
        cause, what_if.refusal = what_if.refusal, None
        turn = visitor.widget_value(f"{key}-turn")
        if not 1 <= turn <= last.number:
            cause = Problem(
                "The turn must be from 1 to {last}, not {turn}.", last=last.number, turn=turn
            )
        if cause:
            visitor.session().notices.pop(key, None)  # The edit's own, which this repeats.
            raise Problem("Nothing was forked. {cause}", cause=cause)
        playback.fork(
            controls.workspace, column, turn, what_if.policies[key], visitor.session().model
        )
        visitor.close(f"settings-{column.key}")
        controls.wait()

    st.caption(_("A new column replays this thread under another policy. This one is untouched."))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.number_input(_("Fork before turn"), value=1, key=f"{key}-turn")
        label = _("Fork and replay")
        pressed = st.button(label, key=f"{key}-go", type="primary", on_click=guarded(fork, key))
    draw_notices(key)
    policy_form(key, what_if.policies[key], guarded(choose, key))
    return pressed and not visitor.notices_to_show(key)


def _set(controls: Controls, key: str, name: str, value: object) -> None:
    controls.change(key, **{name: value})
