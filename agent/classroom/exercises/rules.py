"""What each exercise requires of a request, and of the stored list when a turn ends.

Messages are compared by their content, since a correct hook may build them anew. A check stops at
the first fault that is yielded, so the most helpful one comes first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from ...analysis.matching import mentions
from ...analysis.validity import violations
from ...middleware.values import Message
from ...problems import Sentence
from ...values import StoreWrite
from .cases import Case

Messages = Sequence[Message]
_QUOTED_CHARS = 80
_LIMIT = 6


@dataclass(frozen=True, slots=True)
class Fault:
    """One way in which a student's code breaks the task."""

    reason: Sentence
    is_missing: Callable[[Message], bool] | None = None
    """A test for the message that should have stayed. It finds the step that removed it."""


@dataclass(frozen=True, slots=True)
class Observed:
    """What a rule looks at."""

    case: Case
    earlier_cases: Sequence[Case]
    """The threads that were played before this one, with the same Store."""
    own_prompt: str
    """The system prompt that the agent was given."""
    said: Messages
    """The whole conversation so far, as it was before any hook changed it."""
    messages: Messages
    """The stored list, or what a model call was sent after the system prompt."""
    prompt: str = ""
    writes: Sequence[StoreWrite] = ()
    """This thread's writes to the Store, which are known when a turn ends."""

    @property
    def text(self) -> str:
        return "\n".join([self.prompt, *(message.full_text for message in self.messages)])


def _sends_last_five(seen: Observed) -> Iterator[Fault]:
    yield from _sent_ends_with(seen.said[-5:], seen.messages)
    yield from _sent_at_most(5, seen.messages)
    yield from _sent_no_more_than_said(seen)


def _sends_whole_turns(seen: Observed) -> Iterator[Fault]:
    said, allowed = seen.said, _allowed(seen.said)
    first_that_fits = min(start for start in _turn_starts(said) if len(said) - start <= allowed)
    yield from _sent_ends_with(said[first_that_fits:], seen.messages)
    if len(seen.messages) > allowed > _LIMIT:
        reason = Sentence(
            "The model was sent too many messages: {count}. The current turn alone has {length},"
            " which is over six, so nothing may be sent with it.",
            count=len(seen.messages),
            length=allowed,
        )
        yield Fault(reason)
    yield from _sent_at_most(allowed, seen.messages)
    yield from provider_faults(seen.messages)
    # A part of the turn that does not fit may be sent too, but nothing from before a gap.
    for found, wanted in zip_longest(reversed(seen.messages), reversed(said)):
        if found and (wanted is None or _content(found) != _content(wanted)):
            reason = Sentence(
                "The model was sent “{text}”, which does not come just before the other messages.",
                text=_quoted(found),
            )
            yield Fault(reason)


def _sends_name(seen: Observed) -> Iterator[Fault]:
    said, sent, (name,) = seen.said, seen.messages, seen.case.facts
    yield from _sends_nothing_of_other_users(seen)
    yield from _sent_in_order(_last_turns(said, 2), sent)
    if any(mentions(m.text, name) for m in said) and not mentions(seen.text, name):
        reason = Sentence("The model was not sent the user's name, {name}.", name=name)
        yield Fault(reason, lambda message: mentions(message.text, name))
    yield from _sent_at_most(_LIMIT, sent)
    # Six messages hold at most six of the user's lines, unless some were joined.
    if sum(line in seen.text for line in seen.case.lines) > _LIMIT:
        yield Fault(Sentence("Old messages were joined into one, which trims nothing."))


def _sends_two_turns(seen: Observed) -> Iterator[Fault]:
    needed = _last_turns(seen.said, 2)
    yield from _sent_ends_with(needed, seen.messages)
    if len(seen.messages) > len(needed):
        reason = Sentence(
            "The model was sent too many messages: {count}. The last two turns have {length}.",
            count=len(seen.messages),
            length=len(needed),
        )
        yield Fault(reason)


def _sends_own_facts(seen: Observed) -> Iterator[Fault]:
    yield from _sends_nothing_of_other_users(seen)
    for other in seen.earlier_cases:
        for line in other.lines:
            yield from _sends_only_if_own_fact(seen, line, other)
    yield from _sent_in_order(seen.said, seen.messages)


def _sends_nothing_of_other_users(seen: Observed) -> Iterator[Fault]:
    for other in seen.earlier_cases:
        for value in other.facts:
            if other.user != seen.case.user and value.casefold() in seen.text.casefold():
                reason = Sentence(
                    "In {thread}, the model was sent “{text}”, which another user said in {other}.",
                    thread=seen.case.thread,
                    text=value,
                    other=other.thread,
                )
                yield Fault(reason)


def _sends_only_if_own_fact(seen: Observed, line: str, origin: Case) -> Iterator[Fault]:
    """Check one line of an earlier thread. A fact must be sent whole, and no part of any other."""
    is_fact = line.startswith(("Remember:", "Запомни:"))
    text = line.partition(":")[2].strip() if is_fact else line
    traces = [text.strip(" ."), *(value for value in origin.facts if value in line)]
    has_trace = any(trace.casefold() in seen.text.casefold() for trace in traces)
    values = {"thread": seen.case.thread, "text": text, "other": origin.thread}
    if is_fact and origin.user == seen.case.user:
        if not has_trace:
            reason = Sentence(
                "In {thread}, the model was not sent “{text}”, which this user said in {other}.",
                **values,
            )
            yield Fault(reason)
        elif text not in seen.text:
            reason = Sentence(
                "In {thread}, the model was sent “{text}” from {other}, but not word for word."
                " Letter case and punctuation count.",
                **values,
            )
            yield Fault(reason)
    elif has_trace and line not in seen.case.lines:
        reason = Sentence(
            "In {thread}, the model was sent all or part of “{text}” from {other}, which is not a"
            " fact to keep.",
            **values,
        )
        yield Fault(reason)


def _stores_few(seen: Observed, limit: int = _LIMIT) -> Iterator[Fault]:
    # The answer is stored on top of the last request.
    if len(seen.messages) > _allowed(seen.said[:-1], limit) + 1:
        reason = Sentence(
            "The request was short enough, but the stored list was not: its length is {count}.",
            count=len(seen.messages),
        )
        yield Fault(reason)


def _stores_names_apart(seen: Observed) -> Iterator[Fault]:
    # The users speak one after another here, so a shared item that is cleared in time sends no
    # wrong name. It would as soon as they spoke in turns.
    for name in (name for other in seen.earlier_cases for name in other.facts):
        if any(name in str(write.before) and name not in str(write.after) for write in seen.writes):
            reason = Sentence(
                "This thread erased another user's name, {name}, so they share one Store item.",
                name=name,
            )
            yield Fault(reason)
    yield from _stores_few(seen)


def _sends_no_card(seen: Observed) -> Iterator[Fault]:
    for card in _leaked_cards(seen):
        yield Fault(Sentence("The model was sent the card number {card}.", card=card))
    yield from _sent_ends_with([_redacted(each, seen.case) for each in seen.said], seen.messages)
    yield from _sent_no_more_than_said(seen)


def _stores_no_card(seen: Observed) -> Iterator[Fault]:
    for card in _leaked_cards(seen):
        yield Fault(Sentence("The card number {card} is still stored.", card=card))
    yield from _stored_exactly([_redacted(each, seen.case) for each in seen.said], seen.messages)


def _keeps_prompt(seen: Observed) -> Iterator[Fault]:
    if seen.prompt != seen.own_prompt:
        yield Fault(Sentence("The system prompt was changed, and the task says to leave it."))


def _extends_prompt(seen: Observed) -> Iterator[Fault]:
    if seen.own_prompt not in seen.prompt:
        yield Fault(Sentence("The system prompt was replaced. You may only add to it."))


class Rules(NamedTuple):
    request: Callable[[Observed], Iterable[Fault]]
    stored: Callable[[Observed], Iterable[Fault]]
    prompt: Callable[[Observed], Iterable[Fault]] = _keeps_prompt


RULES = {
    "last-five": Rules(_sends_last_five, partial(_stores_few, limit=5)),
    "tool-pairs": Rules(_sends_whole_turns, _stores_few),
    "keep-name": Rules(_sends_name, _stores_names_apart, _extends_prompt),
    "short-request": Rules(
        _sends_two_turns, lambda seen: _stored_exactly(seen.said, seen.messages)
    ),
    "redact": Rules(_sends_no_card, _stores_no_card),
    "remember-user": Rules(_sends_own_facts, lambda _: (), _extends_prompt),
}


def provider_faults(sent: Messages) -> Iterator[Fault]:
    """Yield the reasons why a provider would reject a request. Every exercise checks these."""
    for violation in violations(sent):
        if violation.rule == "result_without_call" and violation.message:
            reason = Sentence("The model was sent a tool's result without its call.")
            yield Fault(reason, partial(_holds_call_for, violation.message))
        elif violation.rule == "call_without_result":
            yield Fault(Sentence("The model was sent a tool call without its result."))
        else:
            yield Fault(Sentence("A provider would reject this request."))


def _leaked_cards(seen: Observed) -> list[str]:
    # `mentions` matches whole words, and would miss digits that are glued to a letter.
    return [card for card in seen.case.facts if card in seen.text]


def _redacted(message: Message, case: Case) -> Message:
    for card in case.facts:
        message = replace(message, text=message.text.replace(card, "[card]"))
    return message


def _allowed(said: Messages, limit: int = _LIMIT) -> int:
    """Return the limit, or the length of the current turn if that is longer."""
    return max(limit, len(_last_turns(said, 1)))


def _turn_starts(said: Messages) -> list[int]:
    return [index for index, message in enumerate(said) if message.role == "user"]


def _last_turns(said: Messages, count: int) -> Messages:
    last_starts = _turn_starts(said)[-count:]
    return said[last_starts[0] :]


def _sent_no_more_than_said(seen: Observed) -> Iterator[Fault]:
    if len(seen.messages) > len(seen.said):
        reason = Sentence(
            "The model was sent too many messages: {count}. The whole thread has {length}.",
            count=len(seen.messages),
            length=len(seen.said),
        )
        yield Fault(reason)


def _sent_ends_with(needed: Messages, sent: Messages) -> Iterator[Fault]:
    for wanted, found in zip_longest(reversed(needed), reversed(sent[-len(needed) :])):
        if found and _content(found) == _content(wanted):
            continue
        is_moved_or_edited = any(m.id == wanted.id or _content(m) == _content(wanted) for m in sent)
        if found and is_moved_or_edited:
            reason = Sentence(
                "The model was sent “{found}” in place of “{wanted}”.",
                found=_quoted(found),
                wanted=_quoted(wanted),
            )
            yield Fault(reason)
        else:
            yield _not_sent(wanted)


def _sent_in_order(needed: Messages, sent: Messages) -> Iterator[Fault]:
    # A note may stand anywhere among these messages, or be added to one of them. Each search goes
    # on where the last one stopped, which checks the order.
    not_yet_searched = reversed(sent)
    for wanted in reversed(needed):
        if not any(m.role == wanted.role and wanted.text in m.text for m in not_yet_searched):
            yield _not_sent(wanted)


def _sent_at_most(limit: int, sent: Messages) -> Iterator[Fault]:
    if len(sent) > limit:
        reason = Sentence(
            "The model was sent too many messages: {count}, where the task allows {limit}.",
            count=len(sent),
            limit=limit,
        )
        yield Fault(reason)


def _stored_exactly(needed: Messages, stored: Messages) -> Iterator[Fault]:
    for wanted, found in zip_longest(needed, stored):
        if wanted is None:
            yield Fault(Sentence("Nobody said “{text}”, but it is stored.", text=_quoted(found)))
        elif found is None or _content(found) != _content(wanted):
            reason = Sentence(
                "The stored list no longer has “{text}” in its place.", text=_quoted(wanted)
            )
            yield Fault(reason, partial(_is_same, wanted))


def _not_sent(message: Message) -> Fault:
    reason = Sentence(
        "The model was not sent “{text}”, which the task says to keep.", text=_quoted(message)
    )
    return Fault(reason, partial(_is_same, message))


def _is_same(message: Message, other: Message) -> bool:
    return other.id == message.id and _content(other) == _content(message)


def _holds_call_for(result: Message, message: Message) -> bool:
    return any(call.id == result.tool_call_id for call in message.tool_calls)


def _content(message: Message) -> object:
    return message.role, message.text, message.tool_calls, message.tool_call_id


def _quoted(message: Message) -> str:
    if len(message.full_text) > _QUOTED_CHARS:
        return message.full_text[:_QUOTED_CHARS] + "…"
    return message.full_text
