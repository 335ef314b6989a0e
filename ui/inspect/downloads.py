"""What can be done with a thread: download it, fork it, delete it."""

import re
from collections.abc import Sequence
from functools import partial

import streamlit as st

from agent.analysis.timeline import ever_said
from agent.run.export import thread_json, workspace_file
from agent.run.request import MemoryKind
from agent.values import Step
from agent.workbench.workbench import Column

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, text
from ..shell import page_file
from ..threads.column_form import what_if_form
from ..threads.controls import HOME
from .source import Inspection


def thread_actions(source: Inspection, thread: str, steps: Sequence[Step]) -> None:
    if source.memory:
        what_if = st.popover(
            _("What if"), icon=":material/fork_right:", key="fork", on_change="rerun"
        )
        if what_if.open:
            with what_if, st.container(width=440):
                if what_if_form(HOME, _seat(source.memory, thread, source.fact), "inspect-fork"):
                    st.switch_page(page_file("threads"))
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
        if source.memory:
            whole = partial(workspace_file, HOME.workspace)
            st.download_button(
                _("My workspace, as SQLite"), whole, "threadglass-workspace.db", on_click="ignore"
            )
    if source.memory:
        # Keyed by thread, so that a second click cannot erase the one that is shown next.
        key = f"erase-{hash((source.memory, thread))}"
        with st.popover(
            _("Delete"), icon=":material/delete:", key=f"{key}-menu", on_change="rerun"
        ):
            draw(text("", thread, "b"))
            st.button(
                _("Erase this thread for good"),
                key=key,
                type="primary",
                on_click=guarded(partial(_erase, source, source.memory, thread)),
            )


def file_name(thread: str, content: str) -> str:
    """Safe on any system: letters, digits and dashes, and never a name that Windows reserves."""
    stem = "-".join(re.findall(r"\w+", thread[:200]))[:60].strip("-") or "thread"
    return f"{stem}-{content}.json"


def _seat(memory: MemoryKind, thread: str, fact: str) -> Column:
    workbench = HOME.workbench()
    columns = (
        (s for s in workbench.columns if (s.memory, s.thread) == (memory, thread))
        if workbench
        else iter(())
    )
    column = next(columns, None) or Column(name=thread[:40], thread=thread, memory=memory)
    return column.model_copy(
        update={"watch": list(dict.fromkeys([fact] * bool(fact) + column.watch))[:8]}
    )


def _erase(source: Inspection, memory: MemoryKind, thread: str) -> None:
    source.reading.forget()
    HOME.workspace.erase(memory, thread)
    visitor.tell("info", _("Thread {thread} is erased.", thread=thread))
