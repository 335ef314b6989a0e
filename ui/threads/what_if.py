"""The question of what another policy would have kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.checkpoints.reader import branch
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.user_agent.context import parse_context
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns import playback
from threadglass.agent.workspace.columns.seeding import fork_steps
from threadglass.agent.workspace.columns.workbench import Column

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw_notices
from .controls import Controls
from .policy_form import policy_form


@dataclass
class _WhatIf:
    policies: dict[str, str] = field(default_factory=dict)
    refusal: Problem | None = None
    """Of the last edit. A click on Fork can arrive together with that edit."""


def what_if_form(
    controls: Controls, column: Column, key: str, turn: int | None, steps: Sequence[Step] = ()
) -> bool:
    """Says whether the visitor has just forked. `turn` is the open one, `None` for the last.

    `steps` are given for a thread that lies outside the workspace, or whose branch is an older one.
    """
    workspace, model = controls.workspace, visitor.session().model
    last_turn = None if steps else workspace.memory(column.memory).ledger.last_turn(column.thread)
    if not (last := steps[-1].turn if steps else last_turn.number if last_turn else 0):
        st.caption(_("Say something first."))
        return False
    is_foreign = bool(steps) or column.own_agent
    what_if = visitor.page_state(_WhatIf)
    what_if.policies.setdefault(key, str(parse_policy("recall:messages=6")))
    start = min(turn or last, last)
    context = json.dumps(column.whole_context, ensure_ascii=False)
    context_key = f"{key}-context-{hash(context)}"

    def choose(spec: str) -> None:
        try:
            what_if.policies[key] = str(parse_policy(spec, allow_files=settings.is_local()))
            what_if.refusal = None
        except Problem as problem:
            what_if.refusal = problem
            raise

    def fork() -> None:
        cause, what_if.refusal = what_if.refusal, None
        first = visitor.widget_value(f"{key}-turn-{start}")
        if not 1 <= first <= last:
            cause = Problem("The turn must be from 1 to {last}, not {turn}.", last=last, turn=first)
        if cause:
            visitor.session().notices.pop(key, None)  # The edit's own, which this repeats.
            raise Problem("Nothing was forked. {cause}", cause=cause)
        if is_foreign:
            is_own = bool(visitor.widget_value(f"{key}-own"))
            policy = "none" if is_own else what_if.policies[key]
            kept = column.model_dump(include={"name", "thread", "watch", "context"})
            if is_own:
                kept["context"] = parse_context(visitor.widget_value(context_key))
            history = workspace.memory(column.memory).history()
            source = steps or branch(history.steps(column.thread))
            fork_steps(
                workspace, source, first, Column(**kept, policy=policy, own_agent=is_own), model
            )
        else:
            playback.fork(workspace, column, first, what_if.policies[key], model)
        visitor.close(f"settings-{column.key}")
        controls.wait()

    st.caption(_("A new column replays this thread under another policy. This one is untouched."))
    is_own = is_foreign and controls.runs_own_agent
    is_own = is_own and st.toggle(_("Under my agent, with its real tools"), key=f"{key}-own")
    if is_own:
        st.text_input(_("Context, as JSON"), context, key=context_key)
        st.caption(
            _(
                "The fork reads and writes the Store as it is now, with what later turns put there."
                " For a fresh one, give another user_id."
            )
        )
    elif is_foreign:
        st.caption(
            _(
                "The demo agent starts from the messages stored before that turn. It lacks this"
                " agent's tools, prompt and other state."
            )
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.number_input(_("Fork before turn"), value=start, key=f"{key}-turn-{start}")
        label = _("Fork and replay")
        pressed = st.button(label, key=f"{key}-go", type="primary", on_click=guarded(fork, key))
    draw_notices(key)
    if not is_own:
        policy_form(key, what_if.policies[key], guarded(choose, key))
    return pressed and not visitor.notices_to_show(key)
