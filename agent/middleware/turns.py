"""Where the turns of a message list begin. No middleware may cut into the current turn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from .messages import SUMMARY_SOURCES, has_attachment, role_of
from .values import Role

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

MessageT = TypeVar("MessageT", bound="BaseMessage")

ENDS_TURN = "ends_turn"
"""This mark on a message says that the user's next message belongs to a later turn."""
IN_TURN = "in_turn"
"""This mark on a system message says that it came with a turn, and is not the system prompt."""

# LangChain ends a turn with this tool result when an agent has a `response_format`.
_STRUCTURED_RESPONSE = "Returning structured response:"


class CurrentTurn(NamedTuple):
    start: int
    task: range
    """The positions of earlier messages that may have opened the turn, and so must stay too."""


def marked(message: MessageT, mark: str, value: object = True) -> MessageT:
    """Return a copy with the mark in its `response_metadata`, which no model is sent."""
    metadata = message.response_metadata | {mark: value}
    return message.model_copy(update={"response_metadata": metadata})


def prompt_length(messages: "Sequence[BaseMessage]") -> int:
    """Count the leading system messages."""
    for at, message in enumerate(messages):
        if role_of(message) != "system" or IN_TURN in message.response_metadata:
            return at
    return len(messages)


def turn_starts(messages: "Sequence[BaseMessage]") -> list[int]:
    """Return the position of each turn's input.

    An input is all that one speaker sent between two replies, such as a document and the question
    about it. A summary starts no turn, and nor does a picture that a tool added.
    """
    starts: list[int] = []
    previous: Role = "assistant"
    last_reply = None
    for at in range(prompt_length(messages), len(messages)):
        message = messages[at]
        role = role_of(message)
        if role == "assistant":
            last_reply = at
        elif role == "tool":
            # No turn starts between a call and its result.
            while starts and last_reply is not None and starts[-1] > last_reply:
                starts.pop()
        elif message.additional_kwargs.get("lc_source") in SUMMARY_SOURCES:
            continue
        elif previous == "assistant" or ENDS_TURN in messages[at - 1].response_metadata:
            starts.append(at)
        elif previous == "tool":
            is_tools_picture = has_attachment(message.content) and not _ends_turn(messages[at - 1])
            if role == "system" or is_tools_picture:
                continue
            starts.append(at)
        elif previous == role == "user" and _is_from_another_speaker(messages, at):
            starts.append(at)
        previous = role
    return starts


def may_continue(messages: "Sequence[BaseMessage]", start: int) -> bool:
    """Return whether the turn at `start` could instead be a part of the turn before it.

    A tool's note looks just like the user's next message after a tool that ended its turn. A
    worker's report looks just like another member's line in a group chat.
    """
    if start == 0:
        return False
    last = messages[start - 1]
    if _ends_turn(last):
        return False
    role = role_of(last)
    return role == "tool" or (role == "user" and _is_from_another_speaker(messages, start))


def current_turn(messages: "Sequence[BaseMessage]", starts: Sequence[int]) -> CurrentTurn:
    """Return the part of the list that must stay.

    If the last turn may continue the one before, that one stays too. Of a whole series of such
    turns, only the first stays as well. Keeping all of them would never shorten a group chat in
    which the agent is silent.
    """
    first = len(starts) - 1
    while first > 0 and may_continue(messages, starts[first]):
        first -= 1
    if first >= len(starts) - 2:
        return CurrentTurn(starts[first], range(0))
    return CurrentTurn(starts[-2], range(starts[first], starts[first + 1]))


def _is_from_another_speaker(messages: "Sequence[BaseMessage]", at: int) -> bool:
    last = messages[at - 1]
    return last.name != messages[at].name and "lc_source" not in last.additional_kwargs


def _ends_turn(message: "BaseMessage") -> bool:
    if ENDS_TURN in message.response_metadata:
        return True
    return isinstance(message.content, str) and message.content.startswith(_STRUCTURED_RESPONSE)
