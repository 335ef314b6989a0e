"""The recommendation in words: the best choice, why it is best, and what would change that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadglass.agent.analysis.cost import PRESETS
from threadglass.agent.compare.choice import (
    BreakEven,
    Reason,
    Recommendation,
    break_even,
    fits,
    keeps_enough,
    recommend,
)
from threadglass.agent.compare.scores import Score, bill_against_none, bill_for_1000

from ..language import _, ngettext, number
from ..markup import tag, text
from .choices import Choices
from .menus import rule_name
from .table import dollars, percent


def finding(choices: Choices, scores: Sequence[Score], recommendation: Recommendation) -> str:
    reason, best = recommendation
    if best:
        headline = _("Best choice: {policy}", policy=_name(best))
        sentences = [_why_best(best, reason, choices.budget)]
    else:
        headline = _("No recommendation")
        sentences = [_why_no_recommendation(reason)]
    if choices.budget and reason in ("keeps_most", "nothing_kept", "only_idle_keeps"):
        sentences.append(_("Only those within the budget count."))
    if best:
        if best.policy.rules:
            sentences += _against_none(choices, best)
        else:
            sentences.append(_how_long_none_is_best(choices, scores))
        sentences += _with_breakpoints(choices, scores, best)
        if any(score.is_idle or not score.is_sound for score in scores):
            sentences.append(_("Failed, invalid and untested policies are left out."))
    scope = " · ".join(_scope(choices, scores))
    return tag(
        "div",
        "finding present" if reason == "cheapest_that_keeps" else "finding hidden",
        tag("div", "route", text("headline", headline, "b"), text("scope dim", scope)),
        text("", " ".join(sentences), "div"),
    )


def _name(score: Score) -> str:
    return str(score.policy) if score.policy.rules else _("keep everything")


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


def _why_best(best: Score, reason: Reason, budget: int | None) -> str:
    if reason == "keeps_most":
        return _(
            "None keeps enough, and this one keeps the most: {share} of all checks together.",
            share=percent(best.retention),
        )
    checks = []
    if best.needed:
        checks.append(_("99% of the needed values"))
    if best.watched:
        checks.append(_("every watched fact"))
    if best.losable_probes and best.usable_probes == best.probes:
        checks.append(_("90% of the probes"))
    elif best.losable_probes:
        checks.append(_("90% of the usable probes"))
    listed = _(" and ").join(checks)
    if budget:
        return _("The cheapest within the budget that keeps {checks}.", checks=listed)
    return _("The cheapest that keeps {checks}.", checks=listed)


def _why_no_recommendation(reason: Reason) -> str:
    return {
        "no_calls": _("No conversation has an assistant message, so no model call was replayed."),
        "all_unsound": _("Each policy that did anything failed or broke a history."),
        "nothing_to_keep": _(
            "No tool call needs an earlier value, and no fact or probe was checked, so a loss"
            " could not show. Add facts to watch, or probes."
        ),
        "nothing_fired": _("No policy changed what the model was sent."),
        "none_fits": _("Each sound policy makes a call that is over the context budget."),
        "nothing_kept": _("Each policy in question lost all that was needed, watched or probed."),
        "only_idle_keeps": _("The policies that kept the most did so by changing nothing."),
    }[reason]


def _against_none(choices: Choices, best: Score) -> Iterator[str]:
    share = bill_against_none(best, choices.prices)
    if share is None or not best.baseline:
        return
    yield _("Its bill is {share} of keeping everything.", share=percent(share))
    if share > 1 and fits(best.baseline, choices.budget):
        yield _("So keeping everything is better still: add none to the policies.")
    elif share > 1:
        size = number(best.baseline.largest_call)
        yield _("Keeping everything needs calls of {n} tokens.", n=size)


def _how_long_none_is_best(choices: Choices, scores: Sequence[Score]) -> str:
    budget = choices.budget
    rivals = [s for s in scores if s.is_sound and s.changed and fits(s, budget) and keeps_enough(s)]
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
    other = recommend(scores, prices, choices.budget).best
    if other and other is not best:
        yield _(
            "With cache breakpoints after the system prompt and the last message, the best choice"
            " would be {policy}, at {bill} for 1,000 conversations.",
            policy=_name(other),
            bill=dollars(bill_for_1000(other, prices)),
        )
