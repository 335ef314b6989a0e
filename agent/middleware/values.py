"""A chat message as a plain value, whatever provider or format it came from."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["system", "user", "assistant", "tool", "remove"]
Purpose = Literal["reply", "summary", "other"]
"""What a model was called for."""

ARCHIVE_FIELD = "recall_archive"
"""The state field in which `recall` kept trimmed messages, while it still followed a trimmer."""
CHECKPOINTER_KEY = "__pregel_checkpointer"
"""Where LangGraph puts the graph's checkpointer in a node's `configurable`."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """Compact JSON."""


@dataclass(frozen=True, slots=True)
class Thinking:
    """A reply's signed thinking, which Anthropic accepts only after what it first followed."""

    signature: str
    """Its last characters, which are enough to tell it from another."""
    prefix: str | None = None
    """A digest of the messages that the model had been sent. `None` if nobody noted it."""
    previous: str = ""
    """The signature of the last thinking among those messages."""
    tools: str | None = None
    """A digest of the tools that the model had been offered. `None` if nobody noted it."""


@dataclass(frozen=True, slots=True)
class Message:
    """A chat message. The role `remove` is a removal marker, met only in what a node returned."""

    id: str
    role: Role
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    summary: Literal["summarization", "pin", "recall"] | None = None
    """What wrote it, if it stands in for older messages."""
    reported_input: int | None = None
    reported_output: int | None = None
    """Token usage, as the provider reported it."""
    thinking: Thinking | None = field(default=None, compare=False)
    """Not compared: a message that lost only this still says the same."""

    @property
    def full_text(self) -> str:
        """Everything in it that a model reads."""
        if not self.tool_calls:
            return self.text
        calls = (f"{call.name}({call.arguments})" for call in self.tool_calls)
        return "\n".join(filter(None, (self.text, *calls)))
