"""A recorded conversation, cut into what each model call answered and what followed it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from ..messages import to_content
from ..values import Message


@dataclass(frozen=True, slots=True)
class Script:
    system_prompt: str
    messages: tuple[Message, ...]
    """What follows the system prompt, up to the last assistant message."""
    replies: tuple[int, ...]
    """The positions of the assistant's messages: one for each model call."""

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
    return Script(
        "\n\n".join(system), tuple(messages[: replies[-1] + 1 if replies else 0]), replies
    )


def to_langchain(message: Message) -> AnyMessage:
    text, id_, name = message.text, message.id, message.name
    match message.role:
        case "assistant":
            return _reply(message)
        case "tool":
            return ToolMessage(text, id=id_, name=name, tool_call_id=message.tool_call_id or "")
        case "system":
            return SystemMessage(text, id=id_, name=name)
        case _:
            origin = {"lc_source": message.summary} if message.summary else {}
            return HumanMessage(text, id=id_, name=name, additional_kwargs=origin)


def _reply(message: Message) -> AIMessage:
    valid, invalid = [], []
    for call in message.tool_calls:
        try:
            arguments = json.loads(call.arguments)
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            valid.append(tool_call(name=call.name, args=arguments, id=call.id))
        else:
            invalid.append(invalid_tool_call(name=call.name, args=call.arguments, id=call.id))
    return AIMessage(
        to_content(message),
        id=message.id,
        name=message.name,
        tool_calls=valid,
        invalid_tool_calls=invalid,
    )
