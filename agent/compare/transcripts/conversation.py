"""What a transcript holds, whatever format it came in."""

from dataclasses import dataclass
from typing import Any

from ...analysis.probes import Probe
from ...middleware.values import Message
from ...problems import Problem

Definitions = tuple[dict[str, Any], ...]
"""The definitions of tools, each in its provider's format."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """One chat. Every message and tool call has an id, and a tool result has the id of its call."""

    name: str
    messages: tuple[Message, ...]
    probes: tuple[Probe, ...] = ()
    tools: Definitions = ()
    """Every call is billed for these. It is empty if the source does not have them."""


@dataclass(frozen=True, slots=True)
class Transcript:
    conversations: tuple[Conversation, ...]
    notes: tuple[Problem, ...] = ()
    """Each note names something in the file that was left out or changed."""
    guessed_encoding: str | None = None
    """The code page in which the file was read, if that was a guess."""
