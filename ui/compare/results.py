"""The scores: what went wrong, the best choice, and the table."""

from collections.abc import Iterator, Sequence

from agent.policies.spec import Policy
from agent.replay.background import Comparison
from agent.replay.choice import Verdict, retention
from agent.replay.scores import Score, bill

from ..language import _, ngettext, number, worded
from ..markup import link, note, tag, text
from ..messages import about
from ..visitor import Selection
from .choices import Choices


def caveats(choices: Choices, scores: Sequence[Score]) -> Iterator[str]:
    if choices.is_stale:
        yield note(
            "warning", _("These results are for the earlier choice. Press Compare policies.")
        )
    yield from (note("warning", problem) for problem in choices.shown.notes)
    # One cause, such as a rejected key, often fails several policies.
    crashed: dict[tuple[int, str], list[Score]] = {}
    for score in scores:
        if score.failure and score.failure_at is not None:
            crashed.setdefault((score.failure_at, worded(score.failure)), []).append(score)
    for (position, cause), alike in crashed.items():
        name = conversation_name(choices.shown, position)
        said = _("{policies} failed, first in “{name}”.", policies=_listed(alike), name=name)
        yield note("error", f"{said} {cause}")
    if cut_short := _listed([s for s in scores if s.policy.has_code and s.failed > 1]):
        said = _(
            "Not replayed after its first failure, so the later conversations count as failed:"
            " {policies}",
            policies=cut_short,
        )
        yield note("info", said)
    if broken := _listed([score for score in scores if score.broken]):
        yield note(
            "error", _("A provider would reject histories from: {policies}", policies=broken)
        )
    if count := scores[0].baseline and scores[0].baseline.invalid:
        faulty = _("Calls that are invalid in the recording itself: {count}.", count=count)
        yield note("warning", faulty)
    if facts := ", ".join(scores[0].unstated):
        yield note("warning", _("Not counted, as no conversation states it: {facts}", facts=facts))
    if idle := [score for score in scores if score.is_idle]:
        said = _("Not tested, as it never changed a prompt: {policies}.", policies=_listed(idle))
        if any(rule.sweep for score in idle for rule in score.policy.named_rules().values()):
            said += " " + _("Try a lower threshold or longer conversations.")
        yield note("warning", said)


def finding(choices: Choices, scores: Sequence[Score], verdict: Verdict) -> str:
    scope = [
        ngettext("{n} conversation", "{n} conversations", scores[0].conversations),
        _("prices as of {date}", date=choices.prices.date),
    ]
    if choices.attempt.mark == ("sample",):
        scope.insert(0, _("An invented sample"))
    if any(score.summary_calls for score in scores):
        offline = _("summaries by the offline model, which is not an LLM")
        real = _("summaries by {model}", model=choices.shown.choice.name)
        scope.append(offline if choices.shown.choice.is_offline else real)
    headline, reasons = _("No recommendation"), [_reason(verdict)]
    if best := verdict.best:
        name = best.policy if best.policy.rules else _("keep everything")
        headline = _("Best choice: {policy}", policy=name)
        whole = best.baseline and bill(best.baseline, choices.prices, choices.cached)
        if whole and best.policy.rules:
            share = percent(bill(best, choices.prices, choices.cached) / whole)
            reasons.append(_("Its bill is {share} of keeping everything.", share=share))
        if any(score.is_idle or not score.is_sound for score in scores):
            reasons.append(_("Failed, invalid and untested policies are left out."))
    return tag(
        "div",
        "finding present" if verdict.reason == "cheapest_that_keeps" else "finding hidden",
        tag("div", "route", text("headline", headline, "b"), text("dim", " · ".join(scope))),
        text("", " ".join(reasons), "div"),
    )


def table(choices: Choices, scores: Sequence[Score], shown: int, best: Score | None) -> str:
    heads = (
        _("Policy"),
        _("Needed values"),
        _("Facts kept"),
        _("History tokens"),
        _("Summary calls"),
        _("Invalid"),
        _("Failed"),
        _("Bill, no cache"),
        _("Bill, cached"),
    )
    rows = (
        tag(
            "tr",
            "chosen" if at == shown else "",
            _name_cell(score, at, is_shown=at == shown, is_best=score is best),
            (
                tag("td", "lost" if is_bad else "", cell, data_head=head)
                for head, (cell, is_bad) in zip(heads[1:], _cells(choices, score), strict=True)
            ),
        )
        for at, score in enumerate(scores)
    )
    head = tag("tr", "", (text("", name, "th") for name in heads))
    return tag("div", "scores", tag("table", "", head, rows))


def conversation_name(comparison: Comparison, position: int) -> str:
    name = comparison.names[position]
    return _("Conversation {n}", n=name) if name.isdigit() else name[:40]


def policy_name(policy: Policy) -> str:
    """HTML that can wrap between a spec's parts."""
    return text("", policy).replace(":", ":<wbr>").replace("+", "<wbr>+").replace(",", ",<wbr>")


def percent(share: float) -> str:
    """Only all and nothing read as 100% and 0%."""
    if share in (0, 1):
        return f"{number(100 * share)}%"
    shown = min(max(share, 0.001), 0.999) if 0 < share < 1 else share
    return f"{number(100 * shown, 1)}%"


def dollars(amount: float) -> str:
    return "$" + number(amount, 2 if amount >= 10 else 4 if amount >= 0.01 else 5)


def _reason(verdict: Verdict) -> str:
    if (best := verdict.best) and verdict.reason == "keeps_most":
        share = percent(retention(best))
        return _("None keeps nearly everything, and this one keeps the most: {share}.", share=share)
    if best and not best.watched:
        return _("The cheapest that keeps 99% of the needed values.")
    if best and not best.needed:
        return _("The cheapest that keeps every watched fact that was said.")
    return {
        "cheapest_that_keeps": _(
            "The cheapest that keeps 99% of the needed values and every watched fact."
        ),
        "no_calls": _("No conversation has an assistant message, so no model call was replayed."),
        "all_unsound": _("Each policy that did anything failed or broke a history."),
        "nothing_to_keep": _(
            "No tool call needs an earlier value and no watched fact was said, so a loss could"
            " not show. Add facts to watch."
        ),
        "nothing_fired": _("No policy changed what the model was sent."),
        "nothing_kept": _("Each policy lost all that was needed or watched."),
        "only_idle_keeps": _("The policies that kept the most did so by changing nothing."),
    }[verdict.reason]


def _listed(scores: Sequence[Score]) -> str:
    return "; ".join(str(score.policy) for score in scores)


def _name_cell(score: Score, at: int, *, is_shown: bool, is_best: bool) -> str:
    button = link(
        "scores",
        Selection(step=at),
        "",
        tag("b", "", policy_name(score.policy)),
        data_policy=score.policy,
        aria_pressed=str(is_shown).lower(),
    )
    badge = text("badge present", _("Best")) if is_best else ""
    return tag(
        "td", "", button, text("badge warning", _("changed nothing")) if score.is_idle else badge
    )


def _cells(choices: Choices, score: Score) -> Iterator[tuple[str, bool]]:
    def cell(main: str, detail: str = "", is_bad: bool = False) -> tuple[str, bool]:
        return text("", main, "div") + text("dim", detail, "small"), is_bad

    for kept, total in ((score.kept, score.needed), (score.watched_kept, score.watched)):
        yield cell(percent(kept / total), f"{kept}/{total}", kept < total) if total else cell("—")
    saving = "" if score.saving is None else _("{share} saved", share=percent(score.saving))
    yield cell(about(score.estimated) + number(score.history_tokens), saving)
    summaries = choices.prices.dollars(
        uncached=score.summary_input_tokens, cached=0, output=score.summary_output_tokens
    )
    yield cell(number(score.summary_calls), dollars(summaries) if score.summary_calls else "")
    yield cell(number(score.invalid), is_bad=score.invalid > 0)
    yield cell(number(score.failed), is_bad=score.failed > 0)
    for cached in (False, True):
        yield cell("—" if score.failed else dollars(bill(score, choices.prices, cached)))
