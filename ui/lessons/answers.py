"""The answer to each lesson's question, worked out from the run.

No answer is written in advance, so a real model or another policy can change it. Each lesson has a
function, which takes an `Outcome` for each of the scenario's users.
"""

from collections.abc import Callable
from dataclasses import dataclass

from threadglass.agent.analysis.cost import DEFAULT_PRICES, READ_PRICE, WRITE_PRICE
from threadglass.agent.analysis.window.bars import summary_cost, tokens_sent
from threadglass.agent.workspace.columns.progress import Outcome, payback_turn

from ..explanations import reason_text, status_text, violation_text
from ..language import _, ngettext, number, worded
from ..messages import about, token_count
from .charts import ranking, running_totals

_QUOTED_REPLY_CHARS = 200


@dataclass(frozen=True, slots=True)
class LessonAnswer:
    option: str | None
    """The key of the option that came true. The lesson may have no such option."""
    facts: list[str]
    """Sentences about the run that support the answer."""
    chart: str = ""
    """The HTML of a chart, if the lesson has one."""


def _no_memory(anna: Outcome) -> LessonAnswer:
    return LessonAnswer(_knows_name(anna, anna), [_exchange(anna), _last_request(anna)])


def _checkpointer(anna: Outcome) -> LessonAnswer:
    second = min(1, len(anna.turns) - 1)
    facts = [_stored_counts(anna), _exchange(anna, second), _exchange(anna)]
    return LessonAnswer(str(anna.stored[second]), facts)


def _isolation(anna: Outcome, boris: Outcome) -> LessonAnswer:
    return LessonAnswer(_knows_name(boris, anna), _last_exchanges(boris, anna))


def _new_thread(first: Outcome, second: Outcome) -> LessonAnswer:
    return LessonAnswer(_knows_name(second, second), _last_exchanges(first, second))


def _restart(anna: Outcome, boris: Outcome) -> LessonAnswer:
    anna_kept, boris_kept = anna.last_sent(anna.facts[0]), boris.last_sent(boris.facts[0])
    if anna_kept:
        option = "both" if boris_kept else "anna"
    else:
        option = "boris" if boris_kept else "neither"
    return LessonAnswer(option, _last_exchanges(anna, boris))


def _cost(whole: Outcome, trimmed: Outcome) -> LessonAnswer:
    totals = whole.totals
    if whole.failure:
        totals = totals[: whole.failure[0] - 1]
    half = len(totals) // 2
    option, facts = None, []
    if half and totals[half - 1]:
        first, second = totals[half - 1], totals[2 * half - 1]
        growth = round(second / first, 1)
        if growth > 2:
            option = "triples"
        elif growth == 2:
            option = "doubles"
        sentence = _(
            "By turn {half}: {first}. By turn {whole}: {second}, or {growth} times as much.",
            half=half,
            first=token_count(first),
            whole=2 * half,
            second=number(second),
            growth=number(growth, 1),
        )
        facts += [sentence, _growth_without_tools(whole, half)]
    for user in (whole, trimmed):
        sentences = [_failure(user, with_cause=False)]
        if totals and user.totals[-1] != user.totals[len(totals) - 1]:
            # The chart ends where the first thread failed, but this column's total goes on.
            sentence = _(
                "Tokens by turn {turn}: {part}. In all: {total}.",
                turn=len(totals),
                part=about() + number(user.totals[len(totals) - 1]),
                total=number(user.totals[-1]),
            )
            sentences.append(sentence)
        facts.append(about_user(user, *sentences))
    series = {_("keep everything"): totals, "trim": trimmed.totals}
    return LessonAnswer(option, facts, running_totals(series, None))


def _trim(anna: Outcome) -> LessonAnswer:
    loss = anna.trace(anna.facts[0]).first_loss
    facts = [_stored_counts(anna), _fact_statuses(anna), _exchange(anna)]
    return LessonAnswer(str(loss.turn) if loss else "never", facts)


def _summarize(anna: Outcome) -> LessonAnswer:
    return LessonAnswer(_knows_name(anna, anna), [_first_summary(anna), _exchange(anna)])


def _payback(whole: Outcome, summarized: Outcome) -> LessonAnswer:
    cut = summarized.first_cut
    if cut is None:
        return LessonAnswer(None, [_first_summary(summarized)])
    turn = payback_turn(whole, summarized)
    if turn:
        option = "later" if turn > cut.turn else "at-once"
        payback = _("It had paid for itself by turn {turn}.", turn=turn)
    else:
        # A conversation that ends too soon does not show that a summary never pays.
        option = None
        payback = _("It has not paid for itself yet.")
    facts = [_first_summary(summarized), payback, _exchange(summarized, -2), _exchange(summarized)]
    series = {_("keep everything"): whole.totals, "summarize": summarized.totals}
    return LessonAnswer(option, facts, running_totals(series, turn))


def _choice(trimmed: Outcome, summarized: Outcome) -> LessonAnswer:
    cheaper = "trim" if trimmed.totals[-1] <= summarized.totals[-1] else "summarize"
    facts = [about_user(user, _total(user), _fact_statuses(user)) for user in (trimmed, summarized)]
    return LessonAnswer(cheaper, facts)


def _recall(trimmed: Outcome, summarized: Outcome, recalled: Outcome) -> LessonAnswer:
    totals = [f"{user.thread}. {_total(user)}" for user in (trimmed, summarized, recalled)]
    return LessonAnswer(_knows_name(recalled, recalled), _last_exchanges(recalled) + totals)


def _own_history(anna: Outcome) -> LessonAnswer:
    sent = anna.calls[-1].sent if anna.calls else ()
    has_first_line = any(message.text == anna.turns[0].text for message in sent)
    return LessonAnswer("history" if has_first_line else None, [_last_request(anna)])


def _no_thread_id(anna: Outcome) -> LessonAnswer:
    option = "remembers" if anna.last_sent(anna.facts[0]) else "forgets"
    return LessonAnswer("error" if anna.failure else option, [_exchange(anna)])


def _one_thread(anna: Outcome, boris: Outcome) -> LessonAnswer:
    return LessonAnswer(_knows_name(boris, anna), _last_exchanges(boris))


def _resend(anna: Outcome) -> LessonAnswer:
    return LessonAnswer(str(anna.stored[-1]), [_stored_counts(anna)])


def _blind_cut(anna: Outcome) -> LessonAnswer:
    faults = []
    if anna.violations:
        faults.append(violation_text(anna.violations[0]))
    if anna.failure:
        faults.append(_failure(anna))
    if faults:
        return LessonAnswer("no", faults)
    return LessonAnswer("yes", [_("Every request had a valid history.")])


def _old_checkpoints(anna: Outcome) -> LessonAnswer:
    holding, steps = anna.holding(anna.facts[0])
    sentence = _(
        "The checkpoints of {holding} steps out of {steps} hold it.", holding=holding, steps=steps
    )
    return LessonAnswer("yes" if holding else "no", [_exchange(anna), sentence])


def _long_tool_turn(naive: Outcome, careful: Outcome) -> LessonAnswer:
    facts = [
        about_user(naive, _failure(naive)),
        about_user(careful, _failure(careful), _stored_counts(careful)),
    ]
    return LessonAnswer("crash" if naive.failure else "finish", facts)


def _summarizer_input(limited: Outcome, unlimited: Outcome) -> LessonAnswer:
    if limited.first_cut is None:
        return LessonAnswer(None, [_first_summary(limited)])
    sentences = [_fact_statuses(limited)]
    reason = limited.trace(limited.facts[0]).reason
    if reason:
        sentences.append(_("The cause: {reason}.", reason=reason_text(reason)))
    facts = [about_user(limited, *sentences), *_last_exchanges(unlimited)]
    return LessonAnswer("no" if reason else "yes", facts)


def _store(first: Outcome, second: Outcome, boris: Outcome) -> LessonAnswer:
    anna_told, boris_told = _told(second), _told(boris)
    option = None
    if anna_told == second.facts:
        option = "both" if boris_told else "anna"
    elif not anna_told and not boris_told:
        option = "nobody"
    replies = [about_user(user, _reply(user)) for user in (second, boris)]
    return LessonAnswer(option, [*replies, *_store_losses(first)])


def _overwritten_profile(first: Outcome, second: Outcome) -> LessonAnswer:
    name, order = second.facts
    options = {(name, order): "both", (name,): "name", (order,): "order", (): "neither"}
    facts = [about_user(second, _reply(second)), *_store_losses(first)]
    return LessonAnswer(options[tuple(_told(second))], facts)


def _cache(whole: Outcome, trimmed: Outcome, stepped: Outcome) -> LessonAnswer:
    users = {"none": whole, "trim": trimmed, "steps": stepped}
    cache = DEFAULT_PRICES.cache
    sent, bills, breaks = {}, {}, []
    for user in users.values():
        paid = [bar for bars in user.bars for bar in bars if bar.is_paid]
        sent[user.thread] = tokens_sent(paid)
        bills[user.thread] = round(cache.usage(*(bar.reuse for bar in paid)).billed)
        breaks.append(f"{user.thread}: {len([bar for bar in paid if bar.broken])}")
    cheapest = [key for key, user in users.items() if bills[user.thread] == min(bills.values())]
    rule = _(
        "Assumed rule: {rule}. From {least} tokens, a read costs {read} and a write {write}.",
        rule=cache.rule,
        least=number(cache.least),
        read=number(READ_PRICE, 1),
        write=number(WRITE_PRICE, 2),
    )
    facts = [_("Cache breaks. {counts}.", counts="; ".join(breaks)), rule]
    chart = ranking(_("Tokens sent"), sent) + ranking(_("Bill, in uncached tokens"), bills)
    return LessonAnswer(cheapest[0] if len(cheapest) == 1 else None, facts, chart)


ANSWERS: dict[str, Callable[..., LessonAnswer]] = {
    "no-memory": _no_memory,
    "checkpointer": _checkpointer,
    "isolation": _isolation,
    "new-thread": _new_thread,
    "restart": _restart,
    "cost": _cost,
    "trim": _trim,
    "summarize": _summarize,
    "payback": _payback,
    "choice": _choice,
    "recall": _recall,
    "own-history": _own_history,
    "no-thread-id": _no_thread_id,
    "one-thread": _one_thread,
    "resend": _resend,
    "blind-cut": _blind_cut,
    "old-checkpoints": _old_checkpoints,
    "long-tool-turn": _long_tool_turn,
    "summarizer-input": _summarizer_input,
    "store": _store,
    "one-namespace": _store,
    "overwritten-profile": _overwritten_profile,
    "cache": _cache,
}


def _knows_name(asker: Outcome, named: Outcome) -> str:
    return "yes" if asker.answered_with(named.facts[0]) else "no"


def _told(user: Outcome) -> list[str]:
    """Return the watched facts that the user's last reply mentions."""
    return [fact for fact in user.facts if user.answered_with(fact)]


# Each function below returns a sentence about one user's turns.


def about_user(user: Outcome, *sentences: str) -> str:
    return f"{user.name}, {user.thread}. {' '.join(sentences)}"


def _exchange(user: Outcome, index: int = -1) -> str:
    """Quote a turn's question and reply, or say why there was no reply."""
    if not user.replies[index] and user.failure:
        return _failure(user)
    return _(
        "“{question}” was answered: “{reply}”",
        question=user.turns[index].text,
        reply=user.replies[index][:_QUOTED_REPLY_CHARS],
    )


def _reply(user: Outcome) -> str:
    return _("“{text}”", text=user.replies[-1][:_QUOTED_REPLY_CHARS])


def _store_losses(user: Outcome) -> list[str]:
    """Return a sentence for each watched fact that a write took out of the Store."""
    sentences = []
    for fact in user.facts:
        trace = user.trace(fact)
        if trace.reason == "store_overwritten" and trace.loss:
            sentence = _(
                "A write in turn {turn} of {thread} took “{fact}” out of the Store.",
                turn=trace.loss.turn,
                thread=trace.loss.other_thread or user.thread,
                fact=fact,
            )
            sentences.append(sentence)
    return sentences


def _last_exchanges(*users: Outcome) -> list[str]:
    return [about_user(user, _exchange(user)) for user in users]


def _failure(user: Outcome, *, with_cause: bool = True) -> str:
    if not user.failure:
        return _("Every turn was answered.")
    turn, problem = user.failure
    if with_cause:
        return _("Turn {turn} failed. {cause}", turn=turn, cause=worded(problem))
    return _("Turn {turn} failed, and its column says why.", turn=turn)


def _stored_counts(user: Outcome) -> str:
    counts = ", ".join(str(count) for count in user.stored)
    return _("Messages stored after each turn: {counts}.", counts=counts)


def _total(user: Outcome) -> str:
    total = about() + number(user.totals[-1])
    return _("Tokens in all: {total}.", total=total)


def _fact_statuses(user: Outcome) -> str:
    return "; ".join(f"{fact}: {status_text(user.trace(fact))}" for fact in user.facts) + "."


def _last_request(user: Outcome) -> str:
    sent = user.calls[-1].sent if user.calls else ()
    return ngettext(
        "The last request held the system prompt and {n} message.",
        "The last request held the system prompt and {n} messages.",
        len([message for message in sent if message.role != "system"]),
    )


def _growth_without_tools(user: Outcome, half: int) -> str:
    """The tools' definitions are the same in every call, and hide how fast the history grows."""
    sizes = [sum(bar.total - bar.parts.tools for bar in bars if bar.is_paid) for bars in user.bars]
    growth = sum(sizes[: 2 * half]) / sum(sizes[:half])
    return _("Without the tools' definitions: {growth} times.", growth=number(growth, 1))


def _first_summary(user: Outcome) -> str:
    cut = user.first_cut
    if cut is None:
        return _("No summary was written.")
    cost = summary_cost(bar for bars in user.bars for bar in bars if bar.place.turn == cut.turn)
    return _(
        "In turn {turn} a summary cut the messages from {before} to {after}, and cost {cost}.",
        turn=cut.turn,
        before=len(cut.before),
        after=len(cut.after),
        cost=token_count(cost),
    )
