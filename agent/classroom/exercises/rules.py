"""What each exercise requires of a request, and of the stored list when a turn ends.

Messages are compared by their content, since a correct hook may build them anew. A check stops at
the first fault that is yielded, so the most helpful one comes first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from ...analysis.matching import mentions
from ...analysis.validity import violations
from ...middleware.values import Message
from ...problems import Sentence
from .catalog import GeneratedChat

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

    chat: GeneratedChat
    said: Messages
    """The whole conversation so far, as it was before any hook changed it."""
    messages: Messages
    """The stored list, or what a model call was sent after the system prompt."""
    prompt: str = ""


def _sends_last_five(seen: Observed) -> Iterator[Fault]:
    yield from _sent_ends_with(seen.said[-5:], seen.messages)
    yield from _sent_at_most(min(len(seen.said), _allowed(seen.said, 5)), seen.messages)


def _sends_whole_turns(seen: Observed) -> Iterator[Fault]:
    said, allowed = seen.said, _allowed(seen.said)
    first_that_fits = min(start for start in _turn_starts(said) if len(said) - start <= allowed)
    yield from _sent_ends_with(said[first_that_fits:], seen.messages)
    yield from _sent_at_most(allowed, seen.messages)


def _sends_name(seen: Observed) -> Iterator[Fault]:
    said, sent, name = seen.said, seen.messages, seen.chat.user_name
    # A note with the name may stand anywhere among the last two turns, or be added to one of
    # their messages. Each search goes on where the last one stopped, which checks the order.
    not_yet_searched = reversed(sent)
    for needed in reversed(_last_turns(said, 2)):
        if not any(m.role == needed.role and needed.text in m.text for m in not_yet_searched):
            yield _not_sent(needed)

    sent_text = "\n".join([seen.prompt, *(message.text for message in sent)])
    if name and any(mentions(m.text, name) for m in said) and not mentions(sent_text, name):
        reason = Sentence("The model was not sent the user's name, {name}.", name=name)
        yield Fault(reason, lambda message: mentions(message.text, name))

    lines_sent = [line for line in seen.chat.lines if line in sent_text]
    if len(sent) <= _LIMIT < len(lines_sent):
        yield Fault(Sentence("Old messages were joined into one, which trims nothing."))
    yield from _sent_at_most(_allowed(said), sent)


def _stores_few(seen: Observed, limit: int = _LIMIT) -> Iterator[Fault]:
    # The answer is stored on top of the last request.
    if len(seen.messages) > _allowed(seen.said[:-1], limit) + 1:
        reason = Sentence(
            "The request was short enough, but the stored list was not: its length is {count}.",
            count=len(seen.messages),
        )
        yield Fault(reason)


def _sends_no_card(seen: Observed) -> Iterator[Fault]:
    for card in _leaked_cards(seen):
        yield Fault(Sentence("The model was sent the card number {card}.", card=card))
    yield from _sent_exactly([_redacted(each, seen.chat) for each in seen.said], seen.messages)


def _stores_no_card(seen: Observed) -> Iterator[Fault]:
    for card in _leaked_cards(seen):
        yield Fault(Sentence("The card number {card} is still stored.", card=card))
    yield from _stored_exactly([_redacted(each, seen.chat) for each in seen.said], seen.messages)


Rule = Callable[[Observed], Iterator[Fault]]
RULES: dict[str, tuple[Rule, Rule]] = {
    "last-five": (_sends_last_five, partial(_stores_few, limit=5)),
    "tool-pairs": (_sends_whole_turns, _stores_few),
    "keep-name": (_sends_name, _stores_few),
    "short-request": (
        lambda seen: _sent_exactly(_last_turns(seen.said, 2), seen.messages),
        lambda seen: _stored_exactly(seen.said, seen.messages),
    ),
    "redact": (_sends_no_card, _stores_no_card),
}
"""Each exercise's rule for a request, and its rule for the stored list."""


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
    text = "\n".join([seen.prompt, *(message.full_text for message in seen.messages)])
    return [card for card in seen.chat.card_numbers if card in text]


def _redacted(message: Message, chat: GeneratedChat) -> Message:
    for card in chat.card_numbers:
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


def _sent_exactly(needed: Messages, sent: Messages) -> Iterator[Fault]:
    yield from _sent_ends_with(needed, sent)
    yield from _sent_at_most(len(needed), sent)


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
