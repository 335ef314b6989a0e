"""What a transcript holds, whatever format it came in."""

from dataclasses import dataclass
from typing import Any

from ...analysis.matching import check_fact, mentions
from ...middleware.values import Message
from ...problems import Problem

Definitions = tuple[dict[str, Any], ...]
"""The definitions of tools, each in its provider's format."""


@dataclass(frozen=True, slots=True)
class Probe:
    """A question to ask after a conversation's end, and the texts that the model must be sent."""

    ask: str
    expect: tuple[str, ...]

    @property
    def gives_itself_away(self) -> bool:
        """Whether the question holds every expected text, so that no policy can fail it."""
        return all(mentions(self.ask, text) for text in self.expect)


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


def checked_probe(ask: Any, expect: Any) -> Probe:
    """Make a probe of what a user gave. `expect` is a text, a number or a list of them."""
    texts = expect if isinstance(expect, list) else [expect]
    has_question = isinstance(ask, str) and ask.strip()
    has_texts = texts and all(type(text) in (str, int, float) for text in texts)
    if not has_question or not has_texts:
        raise Problem("A probe needs a question in “ask”, and a list of texts in “expect”.")
    return Probe(_storable(ask), tuple(check_fact(_storable(str(text))) for text in texts))


def _storable(text: str) -> str:
    """Replace each half of an emoji, which cannot be stored or printed."""
    return text.encode(errors="replace").decode()
