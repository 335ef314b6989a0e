"""What can be done with a thread: download it, fork it, delete it."""

import re
from collections.abc import Sequence
from functools import partial

import streamlit as st

from agent.analysis.timeline import ever_said
from agent.run.export import thread_json, workspace_file
from agent.run.request import MemoryKind
from agent.values import Step
from agent.workbench.scenario_files import MAX_FACTS
from agent.workbench.workbench import Column

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, text
from ..switching import switch_page
from ..threads.column_form import what_if_form
from ..threads.controls import HOME
from .source import Inspection


def thread_actions(inspection: Inspection, thread: str, steps: Sequence[Step]) -> None:
    is_at_home = inspection.kind != "lessons"
    if inspection.memory and is_at_home:
        what_if = st.popover(
            _("What if"), icon=":material/fork_right:", key="fork", on_change="rerun"
        )
        if what_if.open:
            with what_if, st.container(width=440):
                if what_if_form(
                    HOME, _column_of(inspection.memory, thread, inspection.fact), "inspect-fork"
                ):
                    switch_page("threads")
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
                on_click=guarded(partial(_erase, inspection, inspection.memory, thread)),
            )


def file_name(thread: str, content: str) -> str:
    """Safe on any system: letters, digits and dashes, and never a name that Windows reserves."""
    stem = "-".join(re.findall(r"\w+", thread[:200]))[:60].strip("-") or "thread"
    return f"{stem}-{content}.json"


def _column_of(memory: MemoryKind, thread: str, fact: str) -> Column:
    columns = workbench.columns if (workbench := HOME.workbench()) else []
    shown = next((c for c in columns if (c.memory, c.thread) == (memory, thread)), None)
    column = shown or Column(name=thread[:40], thread=thread, memory=memory)
    watch = list(dict.fromkeys([fact] * bool(fact) + column.watch))[:MAX_FACTS]
    return column.model_copy(update={"watch": watch})


def _erase(inspection: Inspection, memory: MemoryKind, thread: str) -> None:
    inspection.reading.forget()
    inspection.workspace.erase(memory, thread)
    visitor.tell("info", _("Thread {thread} is erased.", thread=thread))
