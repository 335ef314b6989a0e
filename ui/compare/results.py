"""The results of a comparison: the best choice in words, and what can be done with them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from threadglass.agent.analysis.cost import PRESETS
from threadglass.agent.compare.caveats import caveats
from threadglass.agent.compare.choice import (
    BreakEven,
    Recommendation,
    break_even,
    fits,
    keeps_enough,
    recommend,
    sweep,
)
from threadglass.agent.compare.export import export_policy, results_csv
from threadglass.agent.compare.jobs import Results
from threadglass.agent.compare.scores import Score, bill_against_none, bill_for_1000
from threadglass.agent.compare.verdict import (
    headline,
    name_of,
    on_search,
    why_no_recommendation,
    why_none_wins,
    why_tests_fail,
)
from threadglass.agent.problems import Sentence

from .. import visitor
from ..drawing import draw
from ..guard import guarded
from ..language import _, ngettext, number, worded
from ..markup import note, tag, text
from .choices import MAX_FACTS, MAX_POLICIES, Choices
from .form import rule_name
from .losses import draw_losses
from .picture import draw_picture
from .replays import close_replay
from .table import choice_badge, dollars, frontier_chart, percent, policy_name, scores_table

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def draw_results(choices: Choices, results: Results) -> None:
    scores = results.scores
    recommendation = recommend(scores, choices.prices, choices.budget)
    chosen, example = _rows_to_show(scores, recommendation.best)
    if not choices.own:
        example = chosen  # The sample opens on its picture, which needs no second replay.
    draw(_warnings(choices), _finding(choices, scores, recommendation), classes="compared")
    _offer_values(choices)
    left, right = st.columns([2, 1])
    with left:
        draw(scores_table(choices, scores, chosen, recommendation))
    with right:
        draw(frontier_chart(choices, scores, chosen))
    _policy_actions(choices, chosen, recommendation)
    if opened := draw_picture(results, chosen):
        _scroll_to(".opened-call", "nearest", f"{id(results)} {chosen} {opened}")
        return  # The open call takes the place of the losses.
    draw_losses(choices, example, is_contrast=example != chosen)
    # The losses start below the fold. An editor has to stay in sight, and so does the menu that
    # corrects a guessed encoding.
    keeps_form_in_sight = choices.has_code or results.dataset.guessed_encoding
    is_asked_for = choices.own or visitor.selection("scores").step is not None
    if scores[example].losses and is_asked_for and not keeps_form_in_sight:
        _scroll_to(".compared", "start", str(id(results)))


def _scroll_to(selector: str, block: str, version: str) -> None:
    st.components.v2.component("compare_results", js=_SCRIPT)(
        key="compare-results", data={"selector": selector, "block": block, "version": version}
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
    for caveat in caveats(results.scores, results.dataset.names, choices.budget):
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


def _policy_actions(choices: Choices, chosen: int, recommendation: Recommendation) -> None:
    results = choices.results
    setup, score = results.setup, results.scores[chosen]
    swept = [policy for policy in sweep(score.policy) if policy not in setup.policies]
    budget = choices.budget
    has_room = len(setup.policies) + len(swept) <= MAX_POLICIES

    def add_sweep() -> None:
        close_replay()
        choices.add(swept, score.policy)

    def find_settings() -> None:
        choices.is_asked = True

    def policy_file() -> bytes:
        conversations = results.dataset.conversations
        return export_policy(score, conversations, setup.watch, setup.model, setup.probes, budget)

    without_folders = re.sub(r"[^+]*[/\\]|\.py(?=:)", "", str(score.policy))
    too_many = _("Remove some policies first: {n} is the most.", n=MAX_POLICIES)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        badge = choice_badge(score, recommendation)
        draw(tag("span", "name", policy_name(score.policy)), badge, classes="heading picked")
        if budget and budget != setup.budget:
            st.button(
                _("Find settings that fit"),
                icon=":material/fit_screen:",
                on_click=find_settings,
            )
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
    if causes := why_tests_fail(score, budget):
        draw(text("dim", " ".join(map(worded, causes)), "div"), classes="will-fail")


def _slug(name: str, joiner: str) -> str:
    return joiner.join(re.findall(r"[^\W_]+", name))[:80]


def _finding(choices: Choices, scores: Sequence[Score], recommendation: Recommendation) -> str:
    reason, best = recommendation
    if best and reason == "dearer_than_none":
        sentences = [worded(why_none_wins(best))]
    elif best:
        sentences = [_why_best(best, recommendation, choices.budget)]
    else:
        sentences = [worded(why_no_recommendation(recommendation))]
    if choices.budget and reason in ("keeps_most", "nothing_kept", "only_idle_keeps"):
        sentences.append(_("Only those within the budget count."))
    if best:
        best = recommendation.winner or best
        if best.policy.rules:
            sentences += _against_none(choices, best)
        else:
            sentences.append(_how_long_none_is_best(choices, scores))
        sentences += _with_breakpoints(choices, scores, best)
        if any(score.is_idle or not score.is_sound for score in scores):
            sentences.append(_("Failed, invalid and untested policies are left out."))
    search, baseline = choices.results.search, scores[0].baseline
    if search and baseline and search.budget == choices.budget:
        sentences += map(worded, on_search(search, baseline))
    elif choices.budget and not recommendation.is_enough:
        sentences.append(_("Other settings may fit the budget: press Find settings that fit."))
    title = text("headline", worded(headline(recommendation)), "b")
    scope = " · ".join(_scope(choices, scores))
    return tag(
        "div",
        "finding present" if recommendation.is_enough else "finding hidden",
        tag("div", "route", title, text("scope dim", scope)),
        text("", " ".join(sentences), "div"),
    )


def _scope(choices: Choices, scores: Sequence[Score]) -> Iterator[str]:
    """Yield what the recommendation rests on: the conversations, the prices and the summarizer."""
    if choices.origin.kind == "sample":
        yield _("An invented chat")
    else:
        yield ngettext("{n} conversation", "{n} conversations", scores[0].conversations)
    prices, preset = choices.prices, PRESETS[choices.preset]
    whose = choices.preset if replace(prices, rule=preset.rule) == preset else _("your prices")
    yield f"{whose}, {prices.date}"
    yield rule_name(prices.rule)
    if any(score.summary_calls for score in scores):
        model = choices.results.setup.model
        if model.is_offline:
            yield _("summaries by the offline model, which is not an LLM")
        else:
            yield _("summaries by {model}", model=model.name)


def _why_best(best: Score, recommendation: Recommendation, budget: int | None) -> str:
    if not recommendation.is_enough:
        return _(
            "It keeps the most: {share} of all that depends on earlier turns.",
            share=percent(best.retention),
        )
    checks = []
    if best.needed_earlier:
        checks.append(_("99% of the needed values"))
    if best.watched_earlier:
        checks.append(_("every watched fact"))
    if best.losable_probes and best.usable_probes == best.probes:
        checks.append(_("90% of the probes"))
    elif best.losable_probes:
        checks.append(_("90% of the usable probes"))
    listed = _(" and ").join(checks)
    if budget:
        return _("The cheapest within the budget that keeps {checks}.", checks=listed)
    return _("The cheapest that keeps {checks}.", checks=listed)


def _against_none(choices: Choices, best: Score) -> Iterator[str]:
    share = bill_against_none(best, choices.prices)
    if share is None or not best.baseline:
        return
    yield _("Its bill is {share} of keeping everything.", share=percent(share))
    if share > 1 and not fits(best.baseline, choices.budget):
        size = number(best.baseline.largest_prompt)
        yield _("Keeping everything needs calls of {n} tokens.", n=size)


def _how_long_none_is_best(choices: Choices, scores: Sequence[Score]) -> str:
    budget = choices.budget
    rivals = [
        s for s in scores if s.is_sound and s.is_tested and fits(s, budget) and keeps_enough(s)
    ]
    points = [break_even(score, choices.prices) for score in rivals]
    first = min(filter(None, points), key=lambda point: point.tokens, default=None)
    if first and (not budget or first.tokens < budget):
        return _cheaper_from(first)
    if budget:
        return _("That holds until a history passes the budget.")
    if rivals or any(score.is_idle for score in scores):
        return _(
            "It takes longer conversations to tell from what length another policy is cheaper."
        )
    return _(
        "No policy that cuts the history keeps enough, so that holds until a history outgrows"
        " the model's context."
    )


def _cheaper_from(point: BreakEven) -> str:
    rounded = number(float(f"{point.tokens:.2g}"))
    if point.is_measured:
        return _(
            "In the longest conversation, {policy} is cheaper from about {n} tokens of history.",
            policy=point.score.policy,
            n=rounded,
        )
    return _(
        "By estimate, {policy} is cheaper from about {n} tokens of history, if the longest"
        " conversation goes on as it did and the policy keeps as much.",
        policy=point.score.policy,
        n=rounded,
    )


def _with_breakpoints(choices: Choices, scores: Sequence[Score], best: Score) -> Iterator[str]:
    # A provider that caches any prefix has no breakpoints to set.
    if "prefix" in (choices.prices.rule, PRESETS[choices.preset].rule):
        return
    prices = replace(choices.prices, rule="breakpoints")
    other = recommend(scores, prices, choices.budget).winner
    if other and other.policy != best.policy:
        said = Sentence(
            "With cache breakpoints after the system prompt and the last message, the best choice"
            " would be {policy}, at {bill} for 1,000 conversations.",
            policy=name_of(other),
            bill=dollars(bill_for_1000(other, prices)),
        )
        yield worded(said)
