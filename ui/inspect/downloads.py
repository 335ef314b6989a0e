"""What can be done with a thread: download it, fork it, delete it."""

import re
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice

import streamlit as st

from threadglass.agent.analysis.timeline import ever_said
from threadglass.agent.checkpoints.external.state_file import state_file
from threadglass.agent.checkpoints.reader import History, branch
from threadglass.agent.user_agent.loading import OWN_REVISION
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns.workbench import Column
from threadglass.agent.workspace.database.store import LASTING
from threadglass.agent.workspace.scenarios.files import MAX_FACTS
from threadglass.agent.workspace.turns.export import thread_json, workspace_file
from threadglass.agent.workspace.turns.request import MemoryKind

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, text
from ..switching import switch_page
from ..threads.controls import HOME
from ..threads.what_if import what_if_form
from .source import Inspection
from .thread import Opened


def thread_actions(inspection: Inspection, history: History, opened: Opened) -> None:
    thread, subgraph, steps, step, _facts = opened
    is_at_home = inspection.kind != "lessons"
    if step:
        what_if = st.popover(
            _("What if"), icon=":material/fork_right:", key="fork", on_change="rerun"
        )
        if what_if.open:
            with what_if, st.container(width=440):
                _what_if(inspection, history, opened, step)
    with st.popover(_("Download"), icon=":material/download:"):
        versions = (
            (_("Its messages now, as OpenAI JSON"), "now", lambda: thread_json(steps[-1].after)),
            (
                _("All that was said, as OpenAI JSON"),
                "all-said",
                lambda: thread_json(ever_said(steps)),
            ),
        )
        for label, kind, content in versions:
            name = file_name(thread, kind)
            st.download_button(
                label, content, name, "application/json", on_click="ignore", disabled=not steps
            )
        st.caption(_("An edited or redacted message has its last text."))
        if step:
            st.download_button(
                _("The state after this step, as SQLite"),
                partial(_state, replace(inspection), history, thread, subgraph, step.checkpoint),
                file_name(thread, f"turn-{step.turn}", "db"),
                on_click="ignore",
                disabled=step.uncertain,
            )
        if any(step.uncertain for step in steps):
            st.caption(_("Some checkpoints are unreadable, so messages may be missing."))
        if inspection.memory and is_at_home:
            whole = partial(workspace_file, HOME.workspace)
            st.download_button(
                _("My workspace, as SQLite"), whole, "threadglass-workspace.db", on_click="ignore"
            )
    if inspection.memory:
        # Keyed by thread, so that a second click cannot erase the one that is shown next.
        key = f"erase-{hash((inspection.kind, thread))}"
        with st.popover(
            _("Delete"), icon=":material/delete:", key=f"{key}-menu", on_change="rerun"
        ):
            draw(text("", thread, "b"))
            st.button(
                _("Erase this thread for good"),
                key=key,
                type="primary",
                on_click=guarded(partial(_erase, inspection, thread)),
            )
            st.caption(_("It is erased in every memory that has this thread_id."))


def file_name(thread: str, content: str, extension: str = "json") -> str:
    """Safe on any system: letters, digits and dashes, and never a name that Windows reserves."""
    return f"{_stem(thread)}-{content}.{extension}"


def _stem(thread: str) -> str:
    return "-".join(re.findall(r"\w+", thread[:200]))[:60].strip("-") or "thread"


def _what_if(inspection: Inspection, history: History, opened: Opened, step: Step) -> None:
    thread, memory = opened.thread, inspection.memory if inspection.kind != "lessons" else None
    last = HOME.workspace.memory(memory).ledger.last_turn(thread) if memory else None
    # Only the demo agent's own newest branch can be copied as it is.
    is_demos = last and not last.revision.startswith(OWN_REVISION) and not inspection.focus.tip
    steps = () if is_demos else branch(history.steps(thread)) if opened.subgraph else opened.steps
    column = _column_of(memory, thread, list(opened.facts[:2]))
    if HOME.runs_own_agent and not column.context:
        column.context = dict(islice(history.configurable(thread).items(), 20))
    if what_if_form(HOME, column, "inspect-fork", step.turn, steps):
        switch_page("threads")


def _state(inspection: Inspection, history: History, *place: str) -> bytes:
    # The click comes after the run has closed another program's database.
    with nullcontext(history) if inspection.memory else inspection.open() as reopened:
        return state_file(reopened, *place)


def _column_of(memory: MemoryKind | None, thread: str, facts: list[str]) -> Column:
    columns = workbench.columns if (workbench := HOME.workbench()) else []
    shown = next((c for c in columns if (c.memory, c.thread) == (memory, thread)), None)
    name = thread if memory else _stem(thread)
    column = shown or Column(name=name[:40], thread=name, memory=memory or LASTING)
    watch = list(dict.fromkeys(facts + column.watch))[:MAX_FACTS]
    return column.model_copy(update={"watch": watch})


def _erase(inspection: Inspection, thread: str) -> None:
    inspection.reading.forget()
    inspection.workspace.erase_everywhere(thread)
    visitor.tell("info", _("Thread {thread} is erased.", thread=thread))
