"""Replay conversations under several policies."""

import streamlit as st

from threadglass.ui import shell

shell.enter()

from threadglass.ui.compare.choices import current_choices
from threadglass.ui.compare.form import compare_form
from threadglass.ui.compare.progress import draw_progress, explain_end
from threadglass.ui.compare.replays import close_replay
from threadglass.ui.compare.results import draw_results
from threadglass.ui.drawing import draw_notices
from threadglass.ui.guard import guarded
from threadglass.ui.language import _

choices = current_choices()
# The button's callback only asks, since it may run before that of a value typed just before it.
if choices.is_asked:
    choices.is_asked = False
    close_replay()
    guarded(choices.start)()
comparison = choices.latest.job if choices.latest else None
is_running = comparison is not None and not comparison.poll()

compare_form(choices, is_running=is_running)
draw_notices("page")
with st.spinner(_("Replaying…")):  # A server's first visitors wait here for the sample.
    results = None if is_running else choices.results

if results:
    if comparison:
        explain_end(comparison)
    draw_results(choices, results)
elif comparison:
    draw_progress(comparison, "cancel", _("Reading…"))
