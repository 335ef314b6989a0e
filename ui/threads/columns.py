"""The users' columns, their buttons and message boxes, and the columns that were set aside."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from threadglass.agent.approvals import APPROVE, REJECT, RESUME, asked_calls
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.view import ThreadView, view_thread
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.database.base import LASTING
from threadglass.agent.workspace.turns.request import MAX_THREAD_CHARS

from .. import visitor
from ..drawing import draw, draw_notices
from ..explanations import mistake_and_policy_text
from ..guard import guarded, showing_faults
from ..language import _
from ..markup import note, tag, text
from ..store_panel import column_store
from ..timers import keep_refreshing, may_rerun_a_part
from .column_form import code_panel, column_form, form_places
from .controls import Controls, memory_names
from .own_agent import agent_heading, answer_form
from .thread_panel import thread_chart, thread_panel

LIVE_SECONDS = 0.25
MAX_IN_A_ROW = 4


@dataclass
class _PageRun:
    """What the columns of one run of the page share. Each column may later rerun alone."""

    is_live: bool
    """True if the page keeps refreshing itself, because a turn is running."""
    is_whole_page: bool = True


def draw_columns(
    controls: Controls, workbench: Workbench, was_busy: bool, without_editor: Sequence[Column] = ()
) -> None:
    """Draw every column.

    `was_busy` must be from before the workbench was read, so that the last change is always drawn.
    """
    run = _PageRun(is_live=was_busy)
    grid = st.grid(_columns_in_a_row(workbench), min_column_width=290, key="columns")
    keys: set[str] = set()
    for column in workbench.columns:
        key, number = f"thread-{column.thread}", 1
        while key in keys:  # Several columns can be on one thread.
            number += 1
            key = f"thread-{column.thread}--{number}"
        keys.add(key)
        with grid.container(key=key, border=True, gap="xsmall"):
            _header(controls, column)
            st.fragment(_body, key=column.key)(controls, workbench, column, run)
            if column.has_code and column not in without_editor:
                with st.container(key=f"editor-{column.key}", gap="xsmall"):
                    code_panel(controls, column)
    run.is_whole_page = False
    keep_refreshing(LIVE_SECONDS if run.is_live else None)


def say_to_all(controls: Controls) -> None:
    def submit() -> None:
        _say(controls, "to-all", None)
        guarded(controls.wait)()

    with st.container(key="everyone"):
        placeholder = _("Write as everyone…")
        st.chat_input(placeholder, key="to-all", submit_mode="disable", on_submit=submit)


def set_aside_columns(controls: Controls, workbench: Workbench) -> None:
    """Name the visitor's own columns that another scenario displaced, and offer them back."""
    slot = st.empty()  # The slot is always there, so that the columns do not move.
    if not workbench.set_aside or visitor.session().projector:
        return
    names = ", ".join(f"{column.name} ({column.thread})" for column in workbench.set_aside)
    with slot.container(key="set-aside", horizontal=True, vertical_alignment="center"):
        draw(note("info", _("Set aside, with what you typed: {columns}.", columns=names)))
        bring_back = guarded(lambda: layout.bring_back(controls.workspace))
        st.button(_("Bring back"), type="tertiary", icon=":material/undo:", on_click=bring_back)
        hide = guarded(lambda: layout.discard_set_aside(controls.workspace))
        # The columns' threads stay, but their code is kept nowhere else.
        has_code = any(column.has_code for column in workbench.set_aside)
        label = _("Discard, with the code") if has_code else _("Hide")
        st.button(label, type="tertiary", icon=":material/close:", on_click=hide)


def _columns_in_a_row(workbench: Workbench) -> int:
    count = len(workbench.columns)
    if count <= MAX_IN_A_ROW:
        return count
    if count > len(workbench.live_columns):
        return MAX_IN_A_ROW  # An even number keeps an old run in one row with its replay.
    return 3


def _header(controls: Controls, column: Column) -> None:
    name, about = text("name", column.name), text("dim", _describe(controls, column))
    if visitor.session().projector:
        draw(name, text("", column.thread, "code"), about, classes="heading")
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        draw(name, about, classes="heading")
        move = guarded(lambda thread: controls.change(column.key, thread=thread), column.key)
        st.text_input(
            "thread_id",
            max_chars=MAX_THREAD_CHARS,
            label_visibility="collapsed",
            icon=":material/tag:",
            width=130,
            **visitor.bound(f"id-{column.key}", column.thread, move),
        )
        settings = st.popover(
            _("Settings"), key=f"settings-{column.key}", icon=":material/tune:", on_change="rerun"
        )
        if settings.open:
            with settings, st.container(width=440):
                column_form(controls, column)


def _describe(controls: Controls, column: Column) -> str:
    """Return the line under a column's name, which tells of its agent and its memory."""
    if column.own_agent:
        parts = [agent_heading(column)]
    elif controls.runs_own_agent:
        parts = [_("demo agent"), _describe_policy(column)]
    else:
        parts = [_describe_policy(column)]
    if column.may_use_store and not column.own_agent:
        parts.insert(0, f"user_id={column.effective_user_id}")
    if not column.own_agent or column.memory != LASTING:
        parts.append(memory_names()[column.memory])
    return " · ".join(parts)


def _describe_policy(column: Column) -> str:
    return mistake_and_policy_text(column.mistake, parse_policy(column.policy, allow_files=True))


def _body(controls: Controls, workbench: Workbench, column: Column, run: _PageRun) -> None:
    """Draw the part of a column that can rerun alone."""
    sharing = [other.key for other in workbench.columns_changed_by(column)]
    needs_page = False
    with showing_faults():
        has_settled = run.is_whole_page or run.is_live or controls.wait(column.thread)
        selection = visitor.selection(column.key)
        view = view_thread(
            controls.workspace,
            column.memory,
            column.thread,
            selection.turn,
            column.watch,
            selection.call,
        )
        if not run.is_whole_page:
            has_news = bool(visitor.current().event) or visitor.has_new_notices("page")
            # The thread can also be running in another replica.
            needs_page = has_news or not has_settled or (view.running and not run.is_live)
        run.is_live = run.is_live or view.running
        panel = thread_panel(column, view, selection, workbench)
        store = column_store(controls.workspace, workbench, column)
        draw(tag("div", "column", panel, store), thread_chart(column, view, selection))
        with st.container(key=f"aside-{column.key}"):
            _notices(column)
            _buttons(controls, column, view, sharing)
    if not visitor.session().projector and not column.is_old_run:
        box = f"say-{column.key}"
        st.chat_input(
            _("Write as {name}…", name=column.name),
            key=box,
            submit_mode="disable",
            on_submit=partial(_act_and_redraw, partial(_say, controls, box, column.key), sharing),
        )
    # Only the whole page can tell of lost data, or keep itself refreshing. This comes last, since
    # Streamlit forgets an input that was not drawn, along with a message that is waiting in it.
    if needs_page:
        st.rerun()


def _notices(column: Column) -> None:
    places = [column.key]
    if not visitor.widget_value(f"settings-{column.key}"):
        places += form_places(column)  # An open form shows its own notices.
    for place in places:
        if visitor.notices_to_show(place):
            draw_notices(place)


def _buttons(controls: Controls, column: Column, view: ThreadView, sharing: list[str]) -> None:
    """Draw the buttons for a turn that runs, failed or paused, and for each old run."""
    paused = view.turn if view.is_paused else None

    def button(name: str, label: str, icon: str, action: Callable[..., None], *args: Any) -> None:
        key = f"{name}-{column.key}"
        if paused:
            key += f"-{paused.pause}"  # A late second click cannot answer the next pause.
        act = guarded(partial(action, column, *args), column.key)
        click = partial(_act_and_redraw, act, sharing)
        st.button(label, key=key, icon=f":material/{icon}:", on_click=click)

    if view.can_stop:
        button("stop", _("Stop"), "stop", controls.stop)
        return
    if view.can_retry and not column.is_old_run:
        if paused and paused.asked and not asked_calls(view.interrupts):
            answer = guarded(partial(controls.decide, column, paused), column.key)
            answer_form(f"answer-{column.key}-{paused.pause}", answer)
            return
        with st.container(key=f"actions-{column.key}", horizontal=True, gap="xsmall"):
            if paused and view.interrupts:
                button("approve", _("Approve"), "check", controls.decide, paused, APPROVE)
                button("reject", _("Reject"), "block", controls.decide, paused, REJECT)
            elif paused:
                button("retry", _("Resume"), "play_arrow", controls.decide, paused, RESUME)
            elif view.turn and view.turn.status == "open":
                button("retry", _("Resume"), "refresh", controls.retry)
            else:
                button("retry", _("Retry"), "refresh", controls.retry)
            if view.unsent:
                button("discard", _("Discard unsent"), "close", controls.discard)
    if view.running or visitor.session().projector:
        return
    for old in controls.workspace.old_runs(column.memory).needed(column.thread):
        kept = _(
            "The earlier run is kept in thread {thread} until each of its answers is replaced.",
            thread=old,
        )
        draw(note("info", kept))
        with st.container(horizontal=True, gap="xsmall"):
            button(f"restore-{old}", _("Bring it back"), "undo", controls.restore_old_run, old)
            button(f"erase-{old}", _("Erase it"), "delete", controls.erase_old_run, old)


def _act_and_redraw(action: Callable[[], object], sharing: list[str]) -> None:
    """Run a column's callback, and then redraw the other columns on its thread or its Store."""
    action()
    if len(sharing) > 1:
        st.rerun(sharing if may_rerun_a_part() else "app")


def _say(controls: Controls, box: str, column_key: str | None) -> None:
    """Send what was typed into that box. If it cannot be sent, it goes back into the box."""
    said = visitor.widget_value(box)
    if guarded(controls.say, column_key or "page")(said, column_key):
        return
    visitor.put_back(box, said)
    with suppress(Exception):
        keys = [column.key for column in controls.columns()]
        # A box goes with its column, so then a notice has to hold the text.
        if not keys or (column_key and column_key not in keys):
            lost = _("Its column is gone, so this was not sent: {text}", text=said)
            visitor.tell("warning", lost)
