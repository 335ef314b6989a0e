"""What a transcript holds, whatever format it came in."""

from dataclasses import dataclass

from ...problems import Problem
from ...values import Message


@dataclass(frozen=True, slots=True)
class Conversation:
    """Every message and tool call has an id, and a tool result has the id of its call."""

    name: str
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Transcript:
    conversations: tuple[Conversation, ...]
    notes: tuple[Problem, ...] = ()
    """What the file held that was not carried over."""
