"""What can be done with the open thread: fork it, download it or delete it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from threadglass.agent.inspection.exports import (
    context_of,
    state_after,
    steps_to_fork,
    thread_json,
)
from threadglass.agent.inspection.readers import Reader
from threadglass.agent.inspection.thread import Branch
from threadglass.agent.user_agent.loading import OWN_REVISION
from threadglass.agent.values import Step
from threadglass.agent.workspace.columns.workbench import Column
from threadglass.agent.workspace.database.base import LASTING
from threadglass.agent.workspace.scenarios.files import MAX_FACTS
from threadglass.agent.workspace.turns.request import MemoryKind
from threadglass.agent.workspace.turns.workspace import workspace_file

from .. import visitor
from ..drawing import draw
from ..guard import guarded, showing_faults
from ..language import _
from ..markup import note, text
from ..report.button import report_button
from ..report.document import thread_report
from ..shell import switch_page
from ..store_panel import erasure_warnings
from ..threads.controls import HOME
from ..threads.what_if import what_if_form
from .results import forget_results
from .source import Inspection
from .thread import OpenStep, OpenThread


def thread_actions(inspection: Inspection, reader: Reader, opened: OpenThread) -> None:
    if opened.step:
        menu = st.popover(_("What if"), icon=":material/fork_right:", key="fork", on_change="rerun")
        if menu.open:
            with menu, st.container(width=440), showing_faults():
                _what_if(inspection, reader, opened, opened.step)
    with st.popover(_("Download"), icon=":material/download:"):
        _downloads(inspection, reader, opened)
    if inspection.memory:
        _delete_menu(inspection, opened.branch.thread)


def _what_if(inspection: Inspection, reader: Reader, opened: OpenThread, step: OpenStep) -> None:
    branch, overview = opened.branch, opened.overview
    thread = branch.thread
    memory = None if inspection.kind == "lessons" else inspection.memory
    last_turn = HOME.workspace.memory(memory).ledger.last_turn(thread) if memory else None
    is_demos = last_turn is not None and not last_turn.revision.startswith(OWN_REVISION)
    steps: Sequence[Step] = ()
    # Only the demo agent's newest branch can be copied as it is. Any other starts from its steps.
    if not is_demos or (overview and branch.tip != overview.tips[0].checkpoint):
        main_branch = Branch(thread) if branch.subgraph else branch
        steps = reader.call(steps_to_fork, main_branch, HOME.runs_own_agent)
    column = _column_for(memory, thread, step.facts[:2])
    if HOME.runs_own_agent and not column.context:
        column.context = reader.call(context_of, thread)
    if what_if_form(HOME, column, "inspect-fork", step.turn, steps):
        switch_page("threads")


def _column_for(memory: MemoryKind | None, thread: str, facts: Sequence[str]) -> Column:
    """Return a copy of the thread's column, or a new column, which also watches these facts."""
    workbench = HOME.workbench()
    columns = workbench.columns if workbench else []
    column = next((c for c in columns if (c.memory, c.thread) == (memory, thread)), None)
    if column is None:
        name = thread if memory else _safe_name(thread)
        column = Column(name=name[:40], thread=name, memory=memory or LASTING)
    watch = list(dict.fromkeys([*facts, *column.watch]))[:MAX_FACTS]
    return column.model_copy(update={"watch": watch})


def _downloads(inspection: Inspection, reader: Reader, opened: OpenThread) -> None:
    branch, outline, step = opened
    source = replace(inspection)

    def read(download: Callable[[Reader], bytes]) -> bytes:
        # This runs at the click. By then there is no session, which finding a workspace needs, and
        # another program's database has been closed.
        if source.memory:
            return download(reader)
        with source.reader() as reopened:
            return download(reopened)

    fact, tip = inspection.fact, None if inspection.focus.subgraph else inspection.focus.tip

    def report(language: str, secrets: Sequence[str]) -> bytes:
        arguments = (branch.thread, fact, language, secrets, tip)
        return read(lambda opened: opened.call(thread_report, *arguments))

    report_button(report, [inspection.address, inspection.calls_address], disabled=not outline)
    name = _safe_name(branch.thread)
    for label, all_said, file_name in (
        (_("Its messages now, as OpenAI JSON"), False, f"{name}-now.json"),
        (_("All that was said, as OpenAI JSON"), True, f"{name}-all-said.json"),
    ):
        st.download_button(
            label,
            partial(read, partial(thread_json, where=branch, all_said=all_said)),
            file_name,
            "application/json",
            on_click="ignore",
            disabled=not outline,
        )
    st.caption(_("An edited or redacted message has its last text."))
    if step:
        st.download_button(
            _("The state after this step, as SQLite"),
            partial(read, lambda opened: opened.call(state_after, branch, step.checkpoint)),
            f"{name}-turn-{step.turn}.db",
            on_click="ignore",
            disabled=step.is_uncertain,
        )
    if outline and outline.is_uncertain:
        st.caption(_("Some checkpoints are unreadable, so messages may be missing."))
    if inspection.memory and inspection.kind != "lessons":
        whole = partial(workspace_file, HOME.workspace)
        st.download_button(
            _("My workspace, as SQLite"), whole, "threadglass-workspace.db", on_click="ignore"
        )


def _safe_name(thread: str) -> str:
    """Return the thread's id in letters, digits and dashes, which suit a file on any system."""
    return "-".join(re.findall(r"\w+", thread[:200]))[:60].strip("-") or "thread"


def _delete_menu(inspection: Inspection, thread: str) -> None:
    def erase() -> None:
        forget_results(inspection)
        inspection.start_focus(thread)
        inspection.workspace.erase_everywhere(thread)
        visitor.tell("info", _("Thread {thread} is erased.", thread=thread))

    # The key names the thread, so that a second click cannot erase the one that is shown next.
    key = f"erase-{hash((inspection.kind, thread))}"
    menu = st.popover(_("Delete"), icon=":material/delete:", key=f"{key}-menu", on_change="rerun")
    with menu:
        draw(text("", thread, "b"))
        if menu.open:
            workspace = inspection.workspace
            writes, is_erased = workspace.store_log.writes(), workspace.speaks_in(thread)
            for said in erasure_warnings(writes, "", is_erased):
                draw(note("warning", said))
        st.button(_("Erase this thread for good"), key=key, type="primary", on_click=guarded(erase))
        st.caption(_("It is erased in every memory that has this thread_id."))
