"""The form that forks a thread, to see what another policy would have kept."""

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
from threadglass.agent.workspace.columns import replay
from threadglass.agent.workspace.columns.workbench import Column

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw_notices
from .controls import Controls
from .policy_form import policy_form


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
    return _Form(controls, column, key, steps, min(turn or last, last), last).draw()


class _Form:
    def __init__(
        self,
        controls: Controls,
        column: Column,
        key: str,
        steps: Sequence[Step],
        suggested_turn: int,
        last_turn: int,
    ) -> None:
        self._controls = controls
        self._column = column
        self._key = key
        self._steps = steps
        self._suggested_turn = suggested_turn
        self._last_turn = last_turn
        self._is_foreign = bool(steps) or column.own_agent
        """True if the demo agent cannot go on from the thread's own checkpoints."""
        self._context = json.dumps(column.whole_context, ensure_ascii=False)
        # A widget's key has its default in it, so that a new default replaces what was typed.
        self._turn_key = f"{key}-turn-{suggested_turn}"
        self._context_key = f"{key}-context-{hash(self._context)}"
        self._choices = visitor.page_state(_Choices)
        self._choices.policies.setdefault(key, str(parse_policy("recall:messages=6")))

    def draw(self) -> bool:
        key = self._key
        st.caption(
            _("A new column replays this thread under another policy. This one is untouched.")
        )
        uses_own_agent = self._is_foreign and self._choose_agent()
        with st.container(horizontal=True, vertical_alignment="bottom"):
            st.number_input(_("Fork before turn"), value=self._suggested_turn, key=self._turn_key)
            fork = guarded(self._fork, key)
            pressed = st.button(
                _("Fork and replay"), key=f"{key}-go", type="primary", on_click=fork
            )
        draw_notices(key)
        if not uses_own_agent:
            policy_form(key, self._choices.policies[key], guarded(self._choose_policy, key))
        return pressed and not visitor.notices_to_show(key)

    def _choose_agent(self) -> bool:
        """Say which agent goes on from a foreign thread. Return True if it is the user's own."""
        label = _("Under my agent, with its real tools")
        if self._controls.runs_own_agent and st.toggle(label, key=f"{self._key}-own"):
            st.text_input(_("Context, as JSON"), self._context, key=self._context_key)
            st.caption(
                _(
                    "The fork reads and writes the Store as it is now, with what later turns put"
                    " there. For a fresh one, give another user_id."
                )
            )
            return True
        st.caption(
            _(
                "The demo agent starts from the messages stored before that turn. It lacks this"
                " agent's tools, prompt and other state."
            )
        )
        return False

    def _choose_policy(self, spec: str) -> None:
        try:
            policy = parse_policy(spec, allow_files=settings.is_local())
        except Problem as problem:
            self._choices.refusal = problem
            raise
        self._choices.policies[self._key] = str(policy)
        self._choices.refusal = None

    def _fork(self) -> None:
        turn, last = visitor.widget_value(self._turn_key), self._last_turn
        cause, self._choices.refusal = self._choices.refusal, None
        if not 1 <= turn <= last:
            cause = Problem("The turn must be from 1 to {last}, not {turn}.", last=last, turn=turn)
        if cause:
            visitor.session().notices.pop(self._key, None)  # The new notice repeats the edit's.
            raise Problem("Nothing was forked. {cause}", cause=cause)

        workspace, model = self._controls.workspace, visitor.session().model
        column, policy = self._column, self._choices.policies[self._key]
        if self._is_foreign:
            history = workspace.memory(column.memory).history()
            steps = self._steps or branch(history.steps(column.thread))
            replay.fork_steps(workspace, steps, turn, self._new_column(policy), model)
        else:
            replay.fork(workspace, column, turn, policy, model)
        visitor.close(f"settings-{column.key}")
        self._controls.wait()

    def _new_column(self, policy: str) -> Column:
        fields = self._column.model_dump(include={"name", "thread", "watch", "context"})
        if not visitor.widget_value(f"{self._key}-own"):
            return Column(**fields, policy=policy)
        fields["context"] = parse_context(visitor.widget_value(self._context_key))
        return Column(**fields, policy="none", own_agent=True)
