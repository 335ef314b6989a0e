"""The results of a comparison, and what can be done with them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from threadglass.agent.compare.caveats import caveats
from threadglass.agent.compare.choice import recommend, sweep
from threadglass.agent.compare.export import export_policy, results_csv
from threadglass.agent.compare.jobs import Results
from threadglass.agent.compare.scores import Score

from .. import visitor
from ..guard import guarded
from ..language import _, worded
from ..markup import draw, note, tag, text
from .choices import MAX_FACTS, MAX_POLICIES, Choices
from .finding import finding
from .losses import close_loss, draw_losses
from .table import frontier_chart, policy_name, scores_table

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def draw_results(choices: Choices, results: Results) -> None:
    scores = results.scores
    recommendation = recommend(scores, choices.prices, choices.budget)
    chosen, example = _rows_to_show(scores, recommendation.best)
    draw(_warnings(choices), finding(choices, scores, recommendation), classes="compared")
    _offer_values(choices)
    left, right = st.columns([3, 2])
    with left:
        draw(scores_table(choices, scores, chosen, recommendation.best))
    with right:
        draw(frontier_chart(choices, scores, chosen))
    _policy_actions(choices, chosen, is_best=scores[chosen] is recommendation.best)
    if example != chosen:
        said = _("For contrast, this is what {policy} lost:", policy=scores[example].policy)
        draw(note("warning", said))
    draw_losses(choices, example)
    # A visitor's own input pushes the losses below the fold. An editor has to stay in sight.
    if scores[example].losses and choices.own and not choices.has_code:
        st.components.v2.component("compare_results", js=_SCRIPT)(
            key="compare-results", data={"comparison": str(id(results))}
        )


def _rows_to_show(scores: Sequence[Score], best: Score | None) -> tuple[int, int]:
    """Return the row to mark, and the row whose losses to list.

    Until a row is clicked, the best row is marked. If that lost nothing, another row's losses
    serve as an example.
    """
    clicked = visitor.selection("scores").step
    if clicked is not None and 0 <= clicked < len(scores):
        return clicked, clicked
    with_losses = [at for at, score in enumerate(scores) if score.losses]
    first = with_losses[0] if with_losses else 0
    marked = next((at for at, score in enumerate(scores) if score is best), first)
    if with_losses and marked not in with_losses:
        return marked, first
    return marked, marked


def _warnings(choices: Choices) -> Iterator[str]:
    results = choices.results
    if choices.is_stale:
        yield note(
            "warning", _("These results are for the earlier choice. Press Compare policies.")
        )
    for problem in results.dataset.notes:
        yield note("warning", problem)
    for caveat in caveats(results.scores, results.dataset.names):
        yield note(caveat.tone, " ".join(map(worded, caveat.sentences)))


def _offer_values(choices: Choices) -> None:
    """Offer the values that users stated, where nothing was watched or probed."""
    values = choices.results.suggested
    if not values or choices.is_stale:
        return

    def watch_them() -> None:
        choices.watch = list(dict.fromkeys([*choices.watch, *values]))[:MAX_FACTS]
        choices.is_asked = True

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.button(_("Watch these values"), icon=":material/visibility:", on_click=watch_them)
        badges = " ".join(text("badge", value) for value in values)
        draw(text("dim", _("Users stated:")), badges, classes="offered")


def _policy_actions(choices: Choices, chosen: int, *, is_best: bool) -> None:
    results = choices.results
    setup, score = results.setup, results.scores[chosen]
    swept = [policy for policy in sweep(score.policy) if policy not in setup.policies]
    has_room = len(setup.policies) + len(swept) <= MAX_POLICIES

    def add_sweep() -> None:
        close_loss()
        choices.add(swept, chosen)

    def policy_file() -> bytes:
        conversations = results.dataset.conversations
        return export_policy(score, conversations, setup.watch, setup.model, setup.probes)

    without_folders = re.sub(r"[^+]*[/\\]|\.py(?=:)", "", str(score.policy))
    too_many = _("Remove some policies first: {n} is the most.", n=MAX_POLICIES)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        badge = text("badge present", _("Best")) if is_best else ""
        draw(tag("span", "name", policy_name(score.policy)), badge, classes="heading picked")
        st.button(
            _("Sweep its threshold"),
            icon=":material/timeline:",
            disabled=not swept or not has_room,
            help=None if has_room else too_many,
            on_click=guarded(add_sweep),
        )
        st.download_button(
            _("Policy as Python"),
            policy_file,
            f"test_{_slug(without_folders, '_')}.py",
            "text/x-python",
            icon=":material/code:",
            on_click="ignore",  # A rerun can drop the file before the browser has asked for it.
        )
        st.download_button(
            _("Results as CSV"),
            partial(results_csv, results.scores, choices.prices),
            f"compare-{_slug(choices.origin.name, '-')}.csv",
            "text/csv",
            icon=":material/download:",
            on_click="ignore",
        )


def _slug(name: str, joiner: str) -> str:
    return joiner.join(re.findall(r"[^\W_]+", name))[:80]
