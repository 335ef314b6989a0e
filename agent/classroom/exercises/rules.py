"""What each exercise asks of a request, and of the stored list when a turn ends.

`said` is the whole conversation so far, as no hook has touched it. Messages are compared by what
they say, since a correct hook may build them anew.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from ...analysis.matching import mentions
from ...middleware.values import Message
from ...problems import Sentence
from .conversations import Conversation

Messages = Sequence[Message]
_QUOTED_CHARS = 80


@dataclass(frozen=True, slots=True)
class Fault:
    reason: Sentence
    lost: Callable[[Message], bool] | None = None
    """Tells a message that should have stayed, so that the step which removed it can be found."""


@dataclass(frozen=True)
class Rules(ABC):
    conversation: Conversation

    @abstractmethod
    def request(self, said: Messages, sent: Messages, prompt: str) -> Iterator[Fault]:
        """`sent` is without the system `prompt`."""

    @abstractmethod
    def stored(self, said: Messages, stored: Messages) -> Iterator[Fault]: ...


class Trimming(Rules):
    limit = 6

    def request(self, said: Messages, sent: Messages, prompt: str) -> Iterator[Fault]:
        yield from self.missing(said, sent, prompt)
        yield from _at_most(self._room(said), sent)

    @abstractmethod
    def missing(self, said: Messages, sent: Messages, prompt: str) -> Iterator[Fault]: ...

    def stored(self, said: Messages, stored: Messages) -> Iterator[Fault]:
        # The answer comes on top of the last request.
        if len(stored) > self._room(said[:-1]) + 1:
            reason = Sentence(
                "The request was short enough, but the stored list was not: its length is {count}.",
                count=len(stored),
            )
            yield Fault(reason)

    def _room(self, said: Messages) -> int:
        return max(self.limit, len(_last_turns(said, 1)))


class LastFive(Trimming):
    limit = 5

    def missing(self, said: Messages, sent: Messages, _prompt: str) -> Iterator[Fault]:
        yield from _ends_with(said[-self.limit :], sent)
        yield from _at_most(len(said), sent)


class ToolPairs(Trimming):
    def missing(self, said: Messages, sent: Messages, _prompt: str) -> Iterator[Fault]:
        tails = (said[at:] for at, message in enumerate(said) if message.role == "user")
        yield from _ends_with(next(t for t in tails if len(t) <= self._room(said)), sent)


class KeepName(Trimming):
    def missing(self, said: Messages, sent: Messages, prompt: str) -> Iterator[Fault]:
        # A note with the name may stand anywhere among them, or be added to one of them.
        rest = reversed(sent)
        for needed in reversed(_last_turns(said, 2)):
            if not any(m.role == needed.role and needed.text in m.text for m in rest):
                yield _not_sent(needed)
        name, text = self.conversation.name or "", "\n".join([prompt, *(m.text for m in sent)])
        if any(name in message.text for message in said) and not mentions(text, name):
            reason = Sentence("The model was not sent the user's name, {name}.", name=name)
            yield Fault(reason, lambda message: mentions(message.text, name))
        if len(sent) <= self.limit < sum(line in text for line in self.conversation.lines):
            yield Fault(Sentence("Old messages were joined into one, which trims nothing."))


class ShortRequest(Rules):
    def request(self, said: Messages, sent: Messages, _prompt: str) -> Iterator[Fault]:
        return _exactly(_last_turns(said, 2), sent)

    def stored(self, said: Messages, stored: Messages) -> Iterator[Fault]:
        return _stores(said, stored)


class Redact(Rules):
    def request(self, said: Messages, sent: Messages, prompt: str) -> Iterator[Fault]:
        for card in self._cards_in(prompt, *(message.full_text for message in sent)):
            yield Fault(Sentence("The model was sent the card number {card}.", card=card))
        yield from _exactly(list(map(self._redacted, said)), sent)

    def stored(self, said: Messages, stored: Messages) -> Iterator[Fault]:
        for card in self._cards_in(*(message.full_text for message in stored)):
            yield Fault(Sentence("The card number {card} is still stored.", card=card))
        yield from _stores(list(map(self._redacted, said)), stored)

    def _cards_in(self, *texts: str) -> list[str]:
        return [card for card in self.conversation.cards if any(card in text for text in texts)]

    def _redacted(self, message: Message) -> Message:
        for card in self.conversation.cards:
            message = replace(message, text=message.text.replace(card, "[card]"))
        return message


RULES: dict[str, type[Rules]] = {
    "last-five": LastFive,
    "tool-pairs": ToolPairs,
    "keep-name": KeepName,
    "short-request": ShortRequest,
    "redact": Redact,
}


def _last_turns(said: Messages, count: int) -> Messages:
    starts = [at for at, message in enumerate(said) if message.role == "user"]
    return said[starts[-count:][0] :]


def _exactly(needed: Messages, sent: Messages) -> Iterator[Fault]:
    yield from _ends_with(needed, sent)
    yield from _at_most(len(needed), sent)


def _ends_with(needed: Messages, sent: Messages) -> Iterator[Fault]:
    for wanted, found in zip_longest(reversed(needed), reversed(sent[-len(needed) :])):
        if found and _content(found) == _content(wanted):
            continue
        if found and any(m.id == wanted.id or _content(m) == _content(wanted) for m in sent):
            reason = Sentence(
                "The model was sent “{found}” in place of “{wanted}”.",
                found=_quoted(found),
                wanted=_quoted(wanted),
            )
            yield Fault(reason)
        else:
            yield _not_sent(wanted)


def _at_most(limit: int, sent: Messages) -> Iterator[Fault]:
    if len(sent) > limit:
        reason = Sentence(
            "The model was sent too many messages: {count}, where the task allows {limit}.",
            count=len(sent),
            limit=limit,
        )
        yield Fault(reason)


def _stores(needed: Messages, stored: Messages) -> Iterator[Fault]:
    for wanted, found in zip_longest(needed, stored):
        if wanted is None:
            yield Fault(Sentence("Nobody said “{text}”, but it is stored.", text=_quoted(found)))
        elif found is None or _content(found) != _content(wanted):
            reason = Sentence(
                "The stored list no longer has “{text}” in its place.", text=_quoted(wanted)
            )
            yield Fault(reason, _same_as(wanted))


def _not_sent(message: Message) -> Fault:
    reason = Sentence(
        "The model was not sent “{text}”, which the task says to keep.", text=_quoted(message)
    )
    return Fault(reason, _same_as(message))


def _same_as(message: Message) -> Callable[[Message], bool]:
    return lambda other: other.id == message.id and _content(other) == _content(message)


def _content(message: Message) -> object:
    return message.role, message.text, message.tool_calls, message.tool_call_id


def _quoted(message: Message) -> str:
    return message.full_text[:_QUOTED_CHARS] + "…" * (len(message.full_text) > _QUOTED_CHARS)
