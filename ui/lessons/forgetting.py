"""Lessons on what memory costs, and the two ways to cut it."""

from agent.workbench.outcome import Outcome, payback_turn

from ..explanations import status_text
from ..language import _, number
from ..messages import token_count
from ..threads.bars import running_totals
from .lesson import (
    YES,
    Lesson,
    Reveal,
    about_user,
    answer,
    failure,
    is_yes,
    stored_counts,
    total,
    yes_or_no,
)


def forgetting_lessons() -> list[Lesson]:
    return [
        Lesson(
            "cost",
            _(
                "Every stored message is sent, and paid for, at every call. Thread anna-1 keeps"
                " everything, and anna-2 keeps six messages. The offline model's context window is"
                " set to 150 tokens here."
            ),
            _("The conversation in anna-1 gets twice as long. What happens to its total cost?"),
            (_("It doubles"), _("It more than triples")),
            _cost,
            _("Each turn costs more than the last, so the total grows quadratically."),
            expected=1,
            intends=lambda _who, problem: "context window" in str(problem),
        ),
        Lesson(
            "trim",
            _(
                "A before_model middleware runs ahead of every model call. This one leaves up to"
                " six messages alone, then drops the oldest so that the list starts with a user"
                " message."
            ),
            _("In which turn does the agent lose Anna's name?"),
            ("3", "4", _("Never")),
            _trim,
            _(
                "Trimming needs no model call, and cannot tell a name from small talk. Open"
                " “Returned”: a remove-all marker, then the messages to keep."
            ),
            expected=1,
            holds_despite=("policy", "lines"),
        ),
        Lesson(
            "summarize",
            _(
                "SummarizationMiddleware asks a model to retell the old messages, and stores the"
                " retelling in their place. Here it fires at seven messages and keeps three."
            ),
            _("The message with Anna's name will be removed. Will the agent still know it?"),
            yes_or_no(),
            _summarize,
            _("A summary keeps what its writer found important, and costs a call of its own."),
            expected=YES,
        ),
        Lesson(
            "payback",
            _(
                "Now at full size: a summary at 4,000 tokens that keeps 10 messages, beside a"
                " thread that keeps everything. Anna browses the catalog, whose results are long."
            ),
            _("When does the summary pay for its own call?"),
            (_("At once"), _("A few turns later"), _("It never does")),
            _payback,
            _("A summary is an investment: it is worth it only if the conversation goes on."),
            expected=1,
        ),
        Lesson(
            "choice",
            _("The same short conversation twice: trimmed in anna-1, summarized in anna-2."),
            _("Which one costs fewer tokens in all?"),
            (_("Trimming"), _("Summarizing")),
            _choice,
            _(
                "Trim when only the last few turns matter. Summarize when early facts do. To decide"
                " on your own conversations, open Compare."
            ),
            expected=0,
        ),
    ]


def fates(who: Outcome) -> str:
    return "; ".join(f"{fact}: {status_text(who.trace(fact))}" for fact in who.facts) + "."


def _cost(whole: Outcome, trimmed: Outcome) -> Reveal:
    totals = [turn.tokens_so_far for turn in whole.turns if turn.tokens_sent]
    findings, verdict = [about_user(who, _ending(who)) for who in (whole, trimmed)], None
    if half := len(totals) // 2:
        growth = totals[2 * half - 1] / totals[half - 1]
        verdict = 1 if growth > 3 else 0 if round(growth) == 2 else None
        grown = _(
            "By turn {half}: {first}. By turn {whole}: {second}, or {growth} times as much.",
            half=half,
            first=token_count(totals[half - 1]),
            whole=2 * half,
            second=number(totals[2 * half - 1]),
            growth=number(growth, 1),
        )
        findings.insert(0, grown)
    chart = running_totals({_("keep everything"): totals, "trim": trimmed.totals}, None)
    return Reveal(verdict, findings, chart)


def _ending(who: Outcome) -> str:
    if not who.failure:
        return failure(who)
    return _("Turn {turn} failed, and its column says why.", turn=who.failure[0])


def _trim(anna: Outcome) -> Reveal:
    loss = anna.trace(anna.facts[0]).first_loss
    verdict = {3: 0, 4: 1}.get(loss.turn) if loss else 2
    return Reveal(verdict, [stored_counts(anna), fates(anna), answer(anna)])


def _summarize(anna: Outcome) -> Reveal:
    return Reveal(is_yes(anna.answered_with(anna.facts[0])), [_summary(anna), answer(anna)])


def _payback(whole: Outcome, summarized: Outcome) -> Reveal:
    turn, cut = payback_turn(whole, summarized), summarized.first_cut
    if cut is None:
        return Reveal(None, [_summary(summarized)])
    # A conversation that ends too soon does not show that a summary never pays.
    verdict = None if turn is None else int(turn > cut.turn)
    paid = (
        _("It had paid for itself by turn {turn}.", turn=turn)
        if turn
        else _("It has not paid for itself yet.")
    )
    series = {_("keep everything"): whole.totals, "summarize": summarized.totals}
    findings = [_summary(summarized), paid, answer(summarized, -2), answer(summarized)]
    return Reveal(verdict, findings, running_totals(series, turn))


def _choice(trimmed: Outcome, summarized: Outcome) -> Reveal:
    findings = [
        about_user(who, _("Tokens in all: {total}.", total=total(who)) + " " + fates(who))
        for who in (trimmed, summarized)
    ]
    return Reveal(is_yes(trimmed.totals[-1] <= summarized.totals[-1]), findings)


def _summary(who: Outcome) -> str:
    cut = who.first_cut
    if cut is None:
        return _("No summary was written.")
    return _(
        "In turn {turn} a summary cut the messages from {before} to {after}, and cost {cost}.",
        turn=cut.turn,
        before=len(cut.before),
        after=len(cut.after),
        cost=token_count(
            next(turn.summary_tokens for turn in who.turns if turn.number == cut.turn)
        ),
    )
