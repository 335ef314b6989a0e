"""Find which step lost a fact, in our threads or in any LangGraph database."""

import streamlit as st

from threadglass.ui import shell

shell.enter()

from threadglass.agent.analysis.matching import MAX_FACT_CHARS
from threadglass.ui import visitor
from threadglass.ui.guard import showing_faults
from threadglass.ui.inspect.downloads import thread_actions
from threadglass.ui.inspect.last_visit import remember, resumed_inspection
from threadglass.ui.inspect.source import source_choice, source_details
from threadglass.ui.inspect.thread import thread_view
from threadglass.ui.inspect.thread_list import thread_list
from threadglass.ui.language import _
from threadglass.ui.markup import draw, draw_notices, note, text
from threadglass.ui.threads.controls import HOME
from threadglass.ui.threads.toolbar import home_workbench

if HOME.workbench() is None:
    home_workbench()
inspection = resumed_inspection()
bar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
with bar:
    source_choice(inspection)
    st.text_input(
        _("Fact to trace"),
        placeholder=_("Trace a fact: 1042, Anna…"),
        max_chars=MAX_FACT_CHARS,
        icon=":material/target:",
        label_visibility="collapsed",
        **visitor.bound(
            "fact", inspection.fact, lambda fact: inspection.choose("fact", fact.strip())
        ),
    )
source_details(inspection)
draw_notices("page")
is_following = inspection.follow and inspection.kind == "location" and inspection.is_chosen
is_tracing = False
if not inspection.is_chosen:
    draw(text("empty", _("The database is read as data only, and is never changed."), "div"))
else:
    with showing_faults(), inspection.open() as history:
        if history.without_wal:
            behind = _(
                "There is no -wal file with this database. If it was copied while its agent was"
                " running, it may be behind."
            )
            draw(note("info", behind))
        side, main = st.columns([1, 4])
        with side, st.container(gap="xsmall"):
            thread, audit, is_tracing = thread_list(inspection, history)
        if thread is not None:
            with main, st.container(gap="xsmall"):
                draw(audit)
                opened = thread_view(inspection, history, thread)
            with bar:
                thread_actions(inspection, history, opened)
remember(inspection)
shell.keep_refreshing(
    0.2 if is_tracing else 1.5 if is_following or HOME.workspace.is_busy else None
)
