"""The form that forks a thread, to replay it under another policy or the user's agent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import streamlit as st

from threadglass.agent import settings
from threadglass.agent.analysis.timeline import drops_a_message
from threadglass.agent.analysis.trace import follow
from threadglass.agent.checkpoints.reader import branch
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.problems import Problem
from threadglass.agent.user_agent.own_agent import parse_context
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns import replay
from threadglass.agent.workspace.columns.workbench import Column

from .. import visitor
from ..drawing import draw_notices
from ..guard import guarded
from ..language import _
from .controls import Controls
from .policy_form import policy_form, unfinished_edit


@dataclass
class _Choices:
    policies: dict[str, str] = field(default_factory=dict)
    """The chosen policy of each form, by the form's key."""
    refusal: Problem | None = None
    """Why the last edit of a policy was refused. A click on Fork can arrive with that edit."""


def what_if_form(
    controls: Controls, column: Column, key: str, turn: int | None, steps: Sequence[Step] = ()
) -> bool:
    """Draw the form, and return True if the visitor has just forked.

    `turn` is the turn that is open, or None for the last. `steps` are given for a thread that lies
    outside the workspace, or for an older branch.
    """
    if steps:
        last = steps[-1].turn
    else:
        last_turn = controls.workspace.memory(column.memory).ledger.last_turn(column.thread)
        last = last_turn.number if last_turn else 0
    if not last:
        st.caption(_("Say something first."))
        return False
    # No policy can bring back what the copied turns have already lost.
    suggested_turn = min(turn or last, _first_loss(controls, column, steps) or last, last)
    # Only the demo agent can go on from the demo agent's checkpoints. Any other fork starts from
    # the thread's state as plain data.
    is_foreign = bool(steps) or column.own_agent or controls.runs_own_agent
    context = json.dumps(column.whole_context, ensure_ascii=False)
    # A widget's key has its default in it, so that a new default replaces what was typed.
    turn_key, context_key = f"{key}-turn-{suggested_turn}", f"{key}-context-{hash(context)}"
    choices = visitor.page_state(_Choices)
    choices.policies.setdefault(key, str(parse_policy("recall:messages=6")))

    def choose_policy(spec: str) -> None:
        try:
            choices.policies[key] = str(parse_policy(spec, allow_files=settings.is_local()))
        except Problem as problem:
            choices.refusal = problem
            raise
        choices.refusal = None

    def fork() -> None:
        turn = visitor.widget_value(turn_key)
        cause, choices.refusal = choices.refusal or unfinished_edit(key), None
        if not 1 <= turn <= last:
            cause = Problem("The turn must be from 1 to {last}, not {turn}.", last=last, turn=turn)
        if cause:
            visitor.session().notices.pop(key, None)  # The new notice repeats the edit's.
            raise Problem("Nothing was forked. {cause}", cause=cause)

        workspace, model = controls.workspace, visitor.session().model
        if is_foreign:
            fields = column.model_dump(include={"name", "thread", "watch", "context"})
            fields["policy"] = choices.policies[key]
            if controls.runs_own_agent:
                typed = parse_context(visitor.widget_value(context_key))
                fields.update(context=typed, policy="none", own_agent=True)
            source = steps or branch(workspace.memory(column.memory).history().steps(column.thread))
            replay.fork_steps(workspace, source, turn, Column(**fields), model)
        else:
            replay.fork(workspace, column, turn, choices.policies[key], model)
        visitor.close(f"settings-{column.key}")
        controls.wait()

    if controls.runs_own_agent:
        _own_agent_fields(context, context_key)
    else:
        st.caption(
            _("A new column replays this thread under another policy. This one is untouched.")
        )
        if is_foreign:
            caption = _(
                "The demo agent starts from the messages stored before that turn. It lacks this"
                " agent's tools, prompt and other state."
            )
            st.caption(caption)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.number_input(_("Fork before turn"), value=suggested_turn, key=turn_key)
        click = guarded(fork, key)
        pressed = st.button(_("Fork and replay"), key=f"{key}-go", type="primary", on_click=click)
    draw_notices(key)
    if not controls.runs_own_agent:
        policy_form(key, choices.policies[key], guarded(choose_policy, key), chooses_one=True)
    return pressed and not visitor.notices_to_show(key)


def _first_loss(controls: Controls, column: Column, steps: Sequence[Step]) -> int | None:
    """Return the first turn that dropped or hid a message. In Inspect, the traced facts decide."""
    losses = [follow(fact, steps).first_loss for fact in column.watch]
    if turns := [loss.turn for loss in losses if loss]:
        return min(turns)
    line = steps or branch(controls.workspace.memory(column.memory).history().steps(column.thread))
    return next((step.turn for step in line if drops_a_message(step)), None)


def _own_agent_fields(context: str, context_key: str) -> None:
    st.caption(
        _(
            "A new column replays this thread under your agent, with its real model and tools."
            " This one is untouched."
        )
    )
    st.text_input(_("Context, as JSON"), context, key=context_key)
    st.caption(
        _(
            "The fork reads and writes the Store as it is now, with what later turns put"
            " there. For a fresh one, give another user_id."
        )
    )
