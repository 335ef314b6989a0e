"""Sentences that report what happened to one user's lines."""

from threadglass.agent.workspace.columns.outcome import Outcome

from ..explanations import status_text
from ..language import _, ngettext, number, worded
from ..messages import about, token_count


def about_user(who: Outcome, *sentences: str) -> str:
    return f"{who.name}, {who.thread}. {' '.join(sentences)}"


def answer(who: Outcome, turn: int = -1) -> str:
    turn = min(turn, len(who.turns) - 1)
    if not who.replies[turn] and who.failure:
        return failure(who)
    question, reply = who.turns[turn].text, who.replies[turn][:200]
    return _("“{question}” was answered: “{reply}”", question=question, reply=reply)


def answers(*users: Outcome) -> list[str]:
    return [about_user(who, answer(who)) for who in users]


def failure(who: Outcome, *, with_cause: bool = True) -> str:
    if not who.failure:
        return _("Every turn was answered.")
    if not with_cause:
        return _("Turn {turn} failed, and its column says why.", turn=who.failure[0])
    return _("Turn {turn} failed. {cause}", turn=who.failure[0], cause=worded(who.failure[1]))


def stored_counts(who: Outcome) -> str:
    return _("Messages stored after each turn: {counts}.", counts=", ".join(map(str, who.stored)))


def total(who: Outcome) -> str:
    return _(
        "Tokens in all: {total}.", total=about(who.turns[-1].estimated) + number(who.totals[-1])
    )


def fates(who: Outcome) -> str:
    return "; ".join(f"{fact}: {status_text(who.trace(fact))}" for fact in who.facts) + "."


def last_request(who: Outcome) -> str:
    return ngettext(
        "The last request held the system prompt and {n} message.",
        "The last request held the system prompt and {n} messages.",
        sum(message.role != "system" for call in who.calls[-1:] for message in call.sent),
    )


def summary(who: Outcome) -> str:
    cut = who.first_cut
    if cut is None:
        return _("No summary was written.")
    cost = next(turn.summary_tokens for turn in who.turns if turn.number == cut.turn)
    return _(
        "In turn {turn} a summary cut the messages from {before} to {after}, and cost {cost}.",
        turn=cut.turn,
        before=len(cut.before),
        after=len(cut.after),
        cost=token_count(cost),
    )
