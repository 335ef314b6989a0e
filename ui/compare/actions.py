"""What can be done with a result: take it away, or sweep a policy's threshold."""

import re
from collections.abc import Sequence
from functools import partial

import streamlit as st

from threadglass.agent.compare.choice import sweep
from threadglass.agent.compare.export import export_policy, results_csv
from threadglass.agent.compare.scores import Score

from ..guard import guarded
from ..language import _
from ..markup import draw, tag, text
from .choices import MAX_FACTS, MAX_POLICIES, Choices
from .losses import close_loss
from .results import policy_name


def policy_actions(choices: Choices, scores: Sequence[Score], at: int, best: Score | None) -> None:
    comparison, score = choices.shown, scores[at]
    swept = [policy for policy in sweep(score.policy) if policy not in comparison.policies]
    fits = len(comparison.policies) + len(swept) <= MAX_POLICIES

    def add_sweep() -> None:
        close_loss()
        choices.add(swept, at)

    without_folders = re.sub(r"[^+]*[/\\]|\.py(?=:)", "", str(score.policy))
    too_many = _("Remove some policies first: {n} is the most.", n=MAX_POLICIES)
    export = (score, comparison.conversations or (), comparison.watch, comparison.choice)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        badge = text("badge present", _("Best")) if score is best else ""
        draw(tag("span", "name", policy_name(score.policy)), badge, classes="heading picked")
        st.button(
            _("Sweep its threshold"),
            icon=":material/timeline:",
            disabled=not swept or not fits,
            help=None if fits else too_many,
            on_click=guarded(add_sweep),
        )
        st.download_button(
            _("Policy as Python"),
            partial(export_policy, *export, comparison.probes),
            f"test_{_slug(without_folders, '_')}.py",
            "text/x-python",
            icon=":material/code:",
            on_click="ignore",  # A rerun can drop the file before the browser has asked for it.
        )
        st.download_button(
            _("Results as CSV"),
            partial(results_csv, scores, choices.prices),
            f"compare-{_slug(choices.attempt.name, '-')}.csv",
            "text/csv",
            icon=":material/download:",
            on_click="ignore",
        )


def offer_values(choices: Choices) -> None:
    """Where nothing was watched or probed."""

    def watch_them() -> None:
        choices.watch = list(dict.fromkeys([*choices.watch, *values]))[:MAX_FACTS]
        choices.is_asked = True

    if values := [] if choices.is_stale else choices.shown.suggested:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.button(_("Watch these values"), icon=":material/visibility:", on_click=watch_them)
            found = (text("badge", value) for value in values)
            draw(text("dim", _("Users stated:")), " ".join(found), classes="offered")


def _slug(name: str, joiner: str) -> str:
    return joiner.join(re.findall(r"[^\W_]+", name))[:80]
