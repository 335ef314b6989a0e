"""The users' columns."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from threadglass.agent.approvals import asked_calls, decisions
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.columns.view import ThreadView, view_thread
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.database.store import LASTING
from threadglass.agent.workspace.turns.request import MAX_THREAD_CHARS

from .. import visitor
from ..explanations import policy_text
from ..guard import guarded, showing_faults
from ..language import _
from ..markup import draw, draw_notices, text
from ..shell import keep_refreshing
from ..timers import may_rerun_a_part
from .code_panel import code_panel
from .column_form import column_form, form_places
from .controls import Controls, memory_names
from .old_runs import old_runs
from .own_agent import agent_heading, answer_form, column_store
from .thread_panel import thread_panel

LIVE_SECONDS = 0.25
MAX_IN_A_ROW = 4


def draw_columns(controls: Controls, workbench: Workbench, was_busy: bool) -> None:
    """`was_busy` is from before the workbench was read, so that the last change is always drawn."""
    drawing = _Drawing(live=was_busy)
    count = len(workbench.columns)
    # An old run stays in one row with its replay.
    in_a_row = MAX_IN_A_ROW if count > len(workbench.live_columns) else 3
    grid = st.grid(
        count if count <= MAX_IN_A_ROW else in_a_row, min_column_width=290, key="columns"
    )
    keys: set[str] = set()
    for column in workbench.columns:
        names = (f"thread-{column.thread}" + f"--{n}" * (n > 1) for n in range(1, count + 2))
        keys.add(key := next(name for name in names if name not in keys))
        with grid.container(key=key, border=True, gap="xsmall"):
            _header(controls, column)
            sharing = [other.key for other in workbench.columns if other.thread == column.thread]
            st.fragment(_column, key=column.key)(controls, column, sharing, drawing)
            if column.has_code:
                code_panel(controls, column)
    drawing.is_whole_page = False
    keep_refreshing(LIVE_SECONDS if drawing.live else None)


def say_to_all(controls: Controls) -> None:
    def submit() -> None:
        _say(controls, "to-all", None)
        guarded(controls.wait)()

    with st.container(key="everyone"):
        placeholder = _("Write as everyone…")
        st.chat_input(placeholder, key="to-all", submit_mode="disable", on_submit=submit)


class _Drawing:
    """Shared by one run's columns, which may later rerun alone."""

    def __init__(self, live: bool) -> None:
        self.live = live
        self.is_whole_page = True


def _header(controls: Controls, column: Column) -> None:
    policy = policy_text(parse_policy(column.policy, allow_files=True))
    if column.mistake:
        policy = {
            "no-thread-id": _("the thread_id is not passed"),
            "resend-history": _("the history is resent"),
            "blind-cut": "blind_cut",
        }[column.mistake] + f" + {policy}" * (column.policy != "none")
    if column.own_agent:
        policy = agent_heading(column)
    elif controls.runs_own_agent:
        policy = _("demo agent") + f" · {policy}"
    is_plain = column.own_agent and column.memory == LASTING
    about = text("dim", policy if is_plain else f"{policy} · {memory_names()[column.memory]}")
    if visitor.session().projector:
        draw(text("name", column.name), text("", column.thread, "code"), about, classes="heading")
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        draw(text("name", column.name), about, classes="heading")
        st.text_input(
            "thread_id",
            max_chars=MAX_THREAD_CHARS,
            label_visibility="collapsed",
            icon=":material/tag:",
            width=130,
            **visitor.bound(
                f"id-{column.key}",
                column.thread,
                guarded(lambda thread: controls.change(column.key, thread=thread), column.key),
            ),
        )
        settings = st.popover(
            _("Settings"), key=f"settings-{column.key}", icon=":material/tune:", on_change="rerun"
        )
        if settings.open:
            with settings, st.container(width=440):
                column_form(controls, column)


def _column(controls: Controls, column: Column, sharing: list[str], drawing: _Drawing) -> None:
    needs_page = False
    with showing_faults():
        finished = drawing.is_whole_page or drawing.live or controls.wait(column.thread)
        selection = visitor.selection(column.key)
        view = view_thread(
            controls.workspace, column.memory, column.thread, selection.turn, column.watch
        )
        has_news = visitor.current().event or visitor.has_new_notices("page")
        # A turn can also be running in another replica.
        goes_on = not finished or (view.running and not drawing.live)
        needs_page = not drawing.is_whole_page and bool(has_news or goes_on)
        drawing.live |= view.running
        draw(
            thread_panel(column, view, selection), column_store(controls, column), classes="column"
        )
        with st.container(key=f"aside-{column.key}"):
            is_form_open = visitor.widget_value(f"settings-{column.key}")
            for place in (column.key, *(() if is_form_open else form_places(column))):
                if visitor.notices_to_show(place):
                    draw_notices(place)
            _actions(controls, column, view, sharing)
    if not visitor.session().projector and not column.is_old_run:
        key = f"say-{column.key}"
        st.chat_input(
            _("Write as {name}…", name=column.name),
            key=key,
            submit_mode="disable",
            on_submit=partial(_for_column, partial(_say, controls, key, column.key), sharing),
        )
    # Only the whole page can tell of lost data, or keep itself refreshing. This comes last, since
    # Streamlit forgets an input that was not drawn, along with a message that is waiting in it.
    if needs_page:
        st.rerun()


def _actions(controls: Controls, column: Column, view: ThreadView, sharing: list[str]) -> None:
    def button(name: str, label: str, icon: str, action: Callable[[], None]) -> None:
        click = partial(_for_column, guarded(action, column.key), sharing)
        # With the checkpoint in the key, a late second click cannot answer the next pause.
        key = f"{name}-{column.key}" + f"-{view.turn and view.turn.pause}" * view.is_paused
        st.button(label, key=key, icon=f":material/{icon}:", on_click=click)

    if view.jobs:
        button("stop", _("Stop"), "stop", partial(controls.stop, column))
        return
    if view.can_retry and not column.is_old_run:
        if view.turn and view.is_paused and view.turn.asked and not asked_calls(view.interrupts):
            answer = guarded(partial(controls.decide, column, view.turn), column.key)
            answer_form(f"answer-{column.key}-{view.turn.pause}", answer)
            return
        with st.container(key=f"actions-{column.key}", horizontal=True, gap="xsmall"):
            if view.turn and view.is_paused and not view.interrupts:
                go_on = partial(controls.decide, column, view.turn, None)
                button("retry", _("Resume"), "play_arrow", go_on)
            elif view.turn and view.is_paused:
                decide = partial(controls.decide, column, view.turn)
                yes, no = (decisions(view.interrupts, approved=is_yes) for is_yes in (True, False))
                button("approve", _("Approve"), "check", partial(decide, yes))
                button("reject", _("Reject"), "block", partial(decide, no))
            else:
                label = _("Resume") if view.turn and view.turn.status == "open" else _("Retry")
                button("retry", label, "refresh", partial(controls.retry, column.key))
            if any(message.text for message in view.unsent):
                button("discard", _("Discard unsent"), "close", partial(controls.discard, column))
    if not view.running:
        old_runs(controls, column, button)


def _for_column(action: Callable[[], object], sharing: list[str]) -> None:
    action()
    if len(sharing) > 1:
        st.rerun(sharing if may_rerun_a_part() else "app")


def _say(controls: Controls, box: str, column: str | None) -> None:
    """Send what was typed into that box. If it is refused, the visitor gets it back."""
    said = visitor.widget_value(box)
    if guarded(controls.say, column or "page")(said, column):
        return
    visitor.put_back(box, said)
    with suppress(Exception):
        workbench = controls.workbench()
        if not workbench or (column and all(other.key != column for other in workbench.columns)):
            # The box goes with its column.
            visitor.tell(
                "warning", _("Its column is gone, so this was not sent: {text}", text=said)
            )
