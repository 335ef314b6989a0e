"""A chat message as a plain value, whatever provider or format it came from."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["system", "user", "assistant", "tool", "remove"]
Purpose = Literal["reply", "summary", "other"]
"""The reason why a model was called."""

ARCHIVE_FIELD = "recall_archive"
"""The state field in which `recall` kept trimmed messages, while it still followed a trimmer."""
CHECKPOINTER_KEY = "__pregel_checkpointer"
"""LangGraph puts the graph's checkpointer under this key in a node's `configurable`."""
TOOL_FIELDS = {
    "type",
    "name",
    "description",
    "parameters",
    "input_schema",
    "strict",
    "format",
    "function",
    "function_declarations",
    "toolSpec",
    "server_label",
}
"""Only these fields of a tool are kept. A remote tool's others can hold its address and its key."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """The arguments as JSON."""


@dataclass(frozen=True, slots=True)
class Thinking:
    """A reply's signed thinking, which Anthropic accepts only after what it first followed."""

    signature: str
    """The signature's last characters, which are enough to tell two signatures apart."""
    prefix: str | None = None
    """A digest of the messages that the model had been sent, or `None` if none was noted."""
    previous: str = ""
    """The signature of the last thinking among those messages."""
    tools: str | None = None
    """A digest of the tools that the model had been offered, or `None` if none was noted."""


@dataclass(frozen=True, slots=True)
class ProviderReport:
    """What a reply says of the history that its provider keeps or edits."""

    response_id: str = ""
    """A later call can name this id, in place of sending the history again."""
    compaction: str | None = None
    """The summary that replaces all earlier messages. It is empty if it is encrypted."""
    cleared_results: int | None = 0
    """The number of tool results that were cleared from the request, or `None` if it is untold."""


@dataclass(frozen=True, slots=True)
class Message:
    """A chat message. The role `remove` marks a removal, and occurs only in a node's result."""

    id: str
    role: Role
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    summary: Literal["summarization", "pin", "recall"] | None = None
    """The middleware that wrote the message, if the message stands in for older ones."""
    reported_input: int | None = None
    reported_output: int | None = None
    """The tokens that the provider reported for the request and for the reply."""
    cache_read: int | None = None
    """How many of the request's tokens the provider reported as read from its cache."""
    thinking: Thinking | None = field(default=None, compare=False)
    """Equality ignores this field: a message that lost only its thinking says the same."""
    provider: ProviderReport | None = field(default=None, compare=False)
    is_context_edited: bool = field(default=False, compare=False)
    """Whether LangChain's `ClearToolUsesEdit` has marked the message as cleared."""

    @property
    def full_text(self) -> str:
        """Return the text and the tool calls, which is all that a model reads."""
        if not self.tool_calls:
            return self.text
        calls = "\n".join(f"{call.name}({call.arguments})" for call in self.tool_calls)
        return f"{self.text}\n{calls}" if self.text else calls
