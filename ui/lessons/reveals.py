"""Each lesson's answer, worked out from the run, so that a real model or a policy can change it.

A function is named after its lesson, and takes an `Outcome` for each of the scenario's users.
"""

from dataclasses import dataclass

from threadglass.agent.workspace.columns.outcome import Outcome, payback_turn

from ..explanations import reason_text, violation_text
from ..language import _, number
from ..messages import token_count
from ..threads.bars import running_totals
from .findings import (
    about_user,
    answer,
    answers,
    failure,
    fates,
    last_request,
    stored_counts,
    summary,
    total,
)


@dataclass(frozen=True, slots=True)
class Reveal:
    right: str | None
    """What came true. It may be none of the lesson's options."""
    findings: list[str]
    chart: str = ""


def no_memory(anna: Outcome) -> Reveal:
    return Reveal(_yes_if(anna.answered_with(anna.facts[0])), [answer(anna), last_request(anna)])


def checkpointer(anna: Outcome) -> Reveal:
    return Reveal(str(anna.stored[:2][-1]), [stored_counts(anna), answer(anna, 1), answer(anna)])


def isolation(anna: Outcome, boris: Outcome) -> Reveal:
    return Reveal(_yes_if(boris.answered_with(anna.facts[0])), answers(boris, anna))


def new_thread(first: Outcome, second: Outcome) -> Reveal:
    return Reveal(_yes_if(second.answered_with(second.facts[0])), answers(first, second))


def restart(anna: Outcome, boris: Outcome) -> Reveal:
    lost = [not user.last_sent(user.facts[0]) for user in (anna, boris)]
    return Reveal(("both", "anna", "boris", "neither")[2 * lost[0] + lost[1]], answers(anna, boris))


def cost(whole: Outcome, trimmed: Outcome) -> Reveal:
    totals = [turn.tokens_so_far for turn in whole.turns if turn.tokens_sent]
    findings, right = [], None
    if half := len(totals) // 2:
        growth = totals[2 * half - 1] / totals[half - 1]
        right = "triples" if growth > 3 else "doubles" if round(growth) == 2 else None
        grown = _(
            "By turn {half}: {first}. By turn {whole}: {second}, or {growth} times as much.",
            half=half,
            first=token_count(totals[half - 1]),
            whole=2 * half,
            second=number(totals[2 * half - 1]),
            growth=number(growth, 1),
        )
        findings.append(grown)
    findings += [about_user(who, failure(who, with_cause=False)) for who in (whole, trimmed)]
    series = {_("keep everything"): totals, "trim": trimmed.totals}
    return Reveal(right, findings, running_totals(series, None))


def trim(anna: Outcome) -> Reveal:
    loss = anna.trace(anna.facts[0]).first_loss
    findings = [stored_counts(anna), fates(anna), answer(anna)]
    return Reveal(str(loss.turn) if loss else "never", findings)


def summarize(anna: Outcome) -> Reveal:
    return Reveal(_yes_if(anna.answered_with(anna.facts[0])), [summary(anna), answer(anna)])


def payback(whole: Outcome, summarized: Outcome) -> Reveal:
    turn, cut = payback_turn(whole, summarized), summarized.first_cut
    if cut is None:
        return Reveal(None, [summary(summarized)])
    # A conversation that ends too soon does not show that a summary never pays.
    right, paid = None, _("It has not paid for itself yet.")
    if turn:
        right = "later" if turn > cut.turn else "at-once"
        paid = _("It had paid for itself by turn {turn}.", turn=turn)
    series = {_("keep everything"): whole.totals, "summarize": summarized.totals}
    findings = [summary(summarized), paid, answer(summarized, -2), answer(summarized)]
    return Reveal(right, findings, running_totals(series, turn))


def choice(trimmed: Outcome, summarized: Outcome) -> Reveal:
    findings = [about_user(who, total(who), fates(who)) for who in (trimmed, summarized)]
    return Reveal("trim" if trimmed.totals[-1] <= summarized.totals[-1] else "summarize", findings)


def recall(trimmed: Outcome, summarized: Outcome, recalled: Outcome) -> Reveal:
    findings = [f"{who.thread}. {total(who)}" for who in (trimmed, summarized, recalled)]
    findings.insert(0, about_user(recalled, answer(recalled)))
    return Reveal(_yes_if(recalled.answered_with(recalled.facts[0])), findings)


def own_history(anna: Outcome) -> Reveal:
    is_whole = any(m.text == anna.turns[0].text for call in anna.calls[-1:] for m in call.sent)
    return Reveal("history" if is_whole else None, [last_request(anna)])


def no_thread_id(anna: Outcome) -> Reveal:
    right = "remembers" if anna.last_sent(anna.facts[0]) else "forgets"
    return Reveal("error" if anna.failure else right, [answer(anna)])


def one_thread(anna: Outcome, boris: Outcome) -> Reveal:
    return Reveal(_yes_if(boris.answered_with(anna.facts[0])), answers(boris))


def resend(anna: Outcome) -> Reveal:
    return Reveal(str(anna.stored[-1]), [stored_counts(anna)])


def blind_cut(anna: Outcome) -> Reveal:
    broken = [violation_text(violation) for violation in anna.violations[:1]]
    if anna.failure:
        broken.append(failure(anna))
    return Reveal(_yes_if(not broken), broken or [_("Every request had a valid history.")])


def old_checkpoints(anna: Outcome) -> Reveal:
    holding, steps = anna.holding(anna.facts[0])
    held = _(
        "The checkpoints of {holding} steps out of {steps} hold it.", holding=holding, steps=steps
    )
    return Reveal(_yes_if(holding > 0), [answer(anna), held])


def long_tool_turn(naive: Outcome, careful: Outcome) -> Reveal:
    kept = about_user(careful, failure(careful), stored_counts(careful))
    return Reveal("crash" if naive.failure else "finish", [about_user(naive, failure(naive)), kept])


def summarizer_input(limited: Outcome, unlimited: Outcome) -> Reveal:
    if limited.first_cut is None:
        return Reveal(None, [summary(limited)])
    reason = limited.trace(limited.facts[0]).reason
    cause = [_("The cause: {reason}.", reason=reason_text(reason))] if reason else []
    findings = [about_user(limited, fates(limited), *cause), *answers(unlimited)]
    return Reveal(_yes_if(not reason), findings)


def _yes_if(happened: bool) -> str:
    return "yes" if happened else "no"
