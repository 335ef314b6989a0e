"""A recorded conversation, cut into what each model call answered and what followed it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from ..middleware.values import Message


@dataclass(frozen=True, slots=True)
class Script:
    system_prompt: str
    messages: tuple[Message, ...]
    """What follows the system prompt, up to the last assistant message."""
    replies: tuple[int, ...]
    """The positions of the assistant's messages: one for each model call."""
    rest: tuple[Message, ...]
    """What follows those, which only a probe is sent."""

    def before(self, call: int) -> Sequence[Message]:
        """The messages between the previous call's reply and this one's."""
        return self.messages[self.replies[call - 1] + 1 if call else 0 : self.replies[call]]


def script_of(recorded: Sequence[Message]) -> Script:
    system = [m.text for m in takewhile(lambda message: message.role == "system", recorded)]
    messages = recorded[len(system) :]
    # The graph merges messages by id.
    if len({message.id for message in messages if message.id}) < len(messages):
        messages = [replace(message, id=f"m{at}") for at, message in enumerate(messages, 1)]
    replies = tuple(at for at, message in enumerate(messages) if message.role == "assistant")
    end = replies[-1] + 1 if replies else 0
    return Script("\n\n".join(system), tuple(messages[:end]), replies, tuple(messages[end:]))
