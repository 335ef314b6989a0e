"""Replay conversations under several policies."""

import streamlit as st

from threadglass.ui import shell

shell.enter()

from threadglass.agent.compare.choice import verdict
from threadglass.ui import visitor
from threadglass.ui.compare.actions import offer_values, policy_actions
from threadglass.ui.compare.chart import frontier_chart
from threadglass.ui.compare.choices import current_choices
from threadglass.ui.compare.finding import finding
from threadglass.ui.compare.form import compare_form
from threadglass.ui.compare.losses import close_loss, losses
from threadglass.ui.compare.progress import await_replay, tell_end
from threadglass.ui.compare.results import bring_into_view, caveats, table
from threadglass.ui.language import _
from threadglass.ui.markup import draw, draw_notices, note

choices = current_choices()
if choices.is_asked:
    close_loss()
is_running = compare_form(choices)
draw_notices("page")
with st.spinner(_("Replaying…")):  # A server's first visitors wait for the sample.
    scores = () if is_running else choices.shown.scores

if choices.latest and is_running:
    await_replay(choices.latest.comparison, "cancel")
elif scores:
    if choices.latest:
        tell_end(choices.latest.comparison)
    found = verdict(scores, choices.prices, choices.budget)
    at = lossy = visitor.selection("scores").step
    if at is None or lossy is None or at not in range(len(scores)):
        # Until a row is clicked, the actions are the best one's, and some loss is the example.
        lossy = next((n for n, score in enumerate(scores) if score.losses), None)
        at = next((n for n, score in enumerate(scores) if score is found.best), lossy or 0)
        lossy = at if lossy is None or scores[at].losses else lossy
    draw(caveats(choices, scores), finding(choices, scores, found), classes="compared")
    offer_values(choices)
    left, right = st.columns([3, 2])
    with left:
        draw(table(choices, scores, at, found.best))
    with right:
        draw(frontier_chart(choices, scores, at))
    policy_actions(choices, scores, at, found.best)
    if lossy != at:
        example = _("For contrast, this is what {policy} lost:", policy=scores[lossy].policy)
        draw(note("warning", example))
    losses(choices, scores[lossy], lossy)
    if scores[lossy].losses:
        bring_into_view(choices)
else:
    tell_end(choices.shown)
