"""Find which step lost a fact, in our threads or in any LangGraph database."""

import streamlit as st

from threadglass.ui import shell

shell.enter()

from threadglass.agent.analysis.matching import MAX_FACT_CHARS
from threadglass.agent.checkpoints.reader import History
from threadglass.ui import visitor
from threadglass.ui.drawing import draw, draw_notices
from threadglass.ui.guard import showing_faults
from threadglass.ui.inspect.actions import thread_actions
from threadglass.ui.inspect.losses import audit_panel, open_clicked_loss
from threadglass.ui.inspect.results import results_for
from threadglass.ui.inspect.source import resumed_inspection, source_choice, source_details
from threadglass.ui.inspect.thread import ThreadPanel
from threadglass.ui.inspect.thread_list import read_listing, search_box, thread_list
from threadglass.ui.language import _
from threadglass.ui.markup import note, text
from threadglass.ui.threads.controls import HOME
from threadglass.ui.threads.toolbar import home_workbench
from threadglass.ui.timers import keep_refreshing

if HOME.workbench() is None:
    home_workbench()
inspection = resumed_inspection()
results = results_for(inspection)
open_clicked_loss(inspection, results.losses)
was_busy = HOME.workspace.is_busy  # A turn that ends while the page is drawn needs one more run.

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
            "fact", inspection.fact, lambda typed: setattr(inspection, "fact", typed.strip())
        ),
    )
source_details(inspection)
draw_notices("page")

if not inspection.is_chosen:
    draw(text("empty", _("The database is read as data only, and is never changed."), "div"))
else:
    # Streamlit stops a script for a new click when the script touches the session. So a click ends
    # the worker that this run is waiting for.
    with showing_faults(), inspection.reader(while_waiting=visitor.session) as reader:
        heads, without_wal = read_listing(inspection, results, reader)
        if without_wal:
            behind = _(
                "There is no -wal file with this database. If it was copied while its agent was"
                " running, it may be behind."
            )
            draw(note("info", behind))
        side, main = st.columns([1, 4])
        with side, st.container(gap="xsmall"):
            search_box(inspection)
            results.scan(inspection, reader, heads)
            thread = thread_list(inspection, results, heads)
        if thread is not None:
            with main, st.container(gap="xsmall"):
                draw("" if inspection.fact else audit_panel(results, len(heads)))
                above_thread = st.empty()
                opened = ThreadPanel(inspection, results, reader, thread).draw()
                if inspection.kind == "location" and (refusals := reader.call(History.refusals)):
                    with above_thread:
                        draw(note("error", refusal) for refusal in refusals)
            with bar:
                thread_actions(inspection, reader, opened)

if results.is_scanning:
    keep_refreshing(0.2)
elif inspection.is_following or was_busy or HOME.workspace.is_busy:
    keep_refreshing(1.5)
