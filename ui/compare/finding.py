"""The best choice, why, and what would change it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadglass.agent.analysis.cost import PRESETS
from threadglass.agent.compare.break_even import break_even
from threadglass.agent.compare.choice import Verdict, fits, keeps_enough, retention, verdict
from threadglass.agent.compare.scores import Score, bill_against_none, bill_for_1000

from ..language import _, ngettext, number
from ..markup import tag, text
from .choices import Choices
from .prices import rule_name
from .results import dollars, percent


def finding(choices: Choices, scores: Sequence[Score], found: Verdict) -> str:
    headline, reasons = _("No recommendation"), [_reason(found, choices.budget)]
    if choices.budget and found.reason in ("keeps_most", "nothing_kept", "only_idle_keeps"):
        reasons.append(_("Only those within the budget count."))
    if best := found.best:
        headline = _("Best choice: {policy}", policy=_name(best))
        reasons += _against_none(choices, best) if best.policy.rules else _until(choices, scores)
        reasons += _with_breakpoints(choices, scores, best)
        if any(score.is_idle or not score.is_sound for score in scores):
            reasons.append(_("Failed, invalid and untested policies are left out."))
    scope = " · ".join(_scope(choices, scores))
    return tag(
        "div",
        "finding present" if found.reason == "cheapest_that_keeps" else "finding hidden",
        tag("div", "route", text("headline", headline, "b"), text("scope dim", scope)),
        text("", " ".join(reasons), "div"),
    )


def _name(score: Score) -> str:
    return str(score.policy) if score.policy.rules else _("keep everything")


def _scope(choices: Choices, scores: Sequence[Score]) -> Iterator[str]:
    prices, preset = choices.prices, PRESETS[choices.preset]
    if choices.attempt.mark[0] == "sample":
        yield _("An invented chat")
    else:
        yield ngettext("{n} conversation", "{n} conversations", scores[0].conversations)
    whose = choices.preset if replace(prices, rule=preset.rule) == preset else _("your prices")
    yield f"{whose}, {prices.date}"
    yield rule_name(prices.rule)
    if any(score.summary_calls for score in scores):
        offline = _("summaries by the offline model, which is not an LLM")
        real = _("summaries by {model}", model=choices.shown.choice.name)
        yield offline if choices.shown.choice.is_offline else real


def _reason(found: Verdict, budget: int | None) -> str:
    if best := found.best:
        are_all_counted = best.usable_probes == best.probes
        probes = _("90% of the probes") if are_all_counted else _("90% of the usable probes")
        checks = (
            (best.needed, _("99% of the needed values")),
            (best.watched, _("every watched fact")),
            (best.losable_probes, probes),
        )
        enough = _(" and ").join(name for count, name in checks if count)
        if found.reason == "keeps_most":
            share = percent(retention(best))
            return _(
                "None keeps enough, and this one keeps the most: {share} of all checks together.",
                share=share,
            )
        if budget:
            return _("The cheapest within the budget that keeps {checks}.", checks=enough)
        return _("The cheapest that keeps {checks}.", checks=enough)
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
    }[found.reason]


def _against_none(choices: Choices, best: Score) -> Iterator[str]:
    if best.baseline and (share := bill_against_none(best, choices.prices)) is not None:
        yield _("Its bill is {share} of keeping everything.", share=percent(share))
        if share > 1 and fits(best.baseline, choices.budget):
            yield _("So keeping everything is better still: add none to the policies.")
        elif share > 1:
            size = number(best.baseline.largest_call)
            yield _("Keeping everything needs calls of {n} tokens.", n=size)


def _until(choices: Choices, scores: Sequence[Score]) -> Iterator[str]:
    """From what length it stops being best to keep everything."""
    budget = choices.budget
    cutting = [s for s in scores if s.is_sound and s.changed and fits(s, budget)]
    rivals = list(filter(keeps_enough, cutting))
    points = filter(None, (break_even(score, choices.prices) for score in rivals))
    first = min(points, key=lambda point: point.tokens, default=None)
    if budget and not (first and first.tokens < budget):
        yield _("That holds until a history passes the budget.")
    elif first:
        values = {"policy": first.score.policy, "n": number(float(f"{first.tokens:.2g}"))}
        measured = _(
            "In the longest conversation, {policy} is cheaper from about {n} tokens of history.",
            **values,
        )
        estimated = _(
            "By estimate, {policy} is cheaper from about {n} tokens of history, if the longest"
            " conversation goes on as it did and the policy keeps as much.",
            **values,
        )
        yield measured if first.is_measured else estimated
    elif rivals or any(score.is_idle for score in scores):
        yield _("It takes longer conversations to tell from what length another policy is cheaper.")
    else:
        yield _(
            "No policy that cuts the history keeps enough, so that holds until a history outgrows"
            " the model's context."
        )


def _with_breakpoints(choices: Choices, scores: Sequence[Score], best: Score) -> Iterator[str]:
    # A provider that caches any prefix has no breakpoints to set.
    if "prefix" in (choices.prices.rule, PRESETS[choices.preset].rule):
        return
    prices = replace(choices.prices, rule="breakpoints")
    if (other := verdict(scores, prices, choices.budget).best) and other is not best:
        yield _(
            "With cache breakpoints after the system prompt and the last message, the best choice"
            " would be {policy}, at {bill} for 1,000 conversations.",
            policy=_name(other),
            bill=dollars(bill_for_1000(other, prices)),
        )
