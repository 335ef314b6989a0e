"""What a transcript holds, whatever format it came in."""

from dataclasses import dataclass

from ...analysis.matching import mentions
from ...middleware.values import Message
from ...problems import Problem


@dataclass(frozen=True, slots=True)
class Probe:
    """A question for the turn after a conversation's end, and the texts that its call must have."""

    ask: str
    expect: tuple[str, ...]

    @property
    def gives_itself_away(self) -> bool:
        return all(mentions(self.ask, text) for text in self.expect)


@dataclass(frozen=True, slots=True)
class Conversation:
    """Every message and tool call has an id, and a tool result has the id of its call."""

    name: str
    messages: tuple[Message, ...]
    probes: tuple[Probe, ...] = ()


@dataclass(frozen=True, slots=True)
class Transcript:
    conversations: tuple[Conversation, ...]
    notes: tuple[Problem, ...] = ()
    """What the file held that was not carried over."""
