"""The message-order rules that providers enforce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..middleware.binding import stale_thinking
from ..middleware.values import Message

RuleName = Literal[
    "result_without_call",
    "call_without_result",
    "message_between",
    "duplicate_result",
    "empty_content",
    "ends_with_assistant",
    "no_messages",
    "stale_thinking",
]


@dataclass(frozen=True, slots=True)
class Violation:
    rule: RuleName
    message: Message | None


def violations(messages: Sequence[Message], *, as_request: bool = True) -> list[Violation]:
    """Why a provider would reject this history.

    Calls and results pair by position, so a call id may recur. With `as_request=False` the list
    is a stored one, which may end on an answer or on a call whose result is still to come.
    """
    found: list[Violation] = []
    caller: Message | None = None
    waiting: list[str] = []
    answered: set[str] = set()
    between: Message | None = None

    def close_round() -> None:
        if waiting:
            found.append(Violation("call_without_result", caller))

    for message in messages:
        if message.role == "tool":
            call_id = message.tool_call_id or ""
            if call_id in waiting:
                waiting.remove(call_id)
                answered.add(call_id)
                if between:
                    found.append(Violation("message_between", between))
                    between = None
            elif call_id in answered:
                found.append(Violation("duplicate_result", message))
            else:
                found.append(Violation("result_without_call", message))
        elif message.tool_calls:
            close_round()
            caller, between, answered = message, None, set()
            waiting = [call.id for call in message.tool_calls]
        else:
            if waiting:
                between = between or message
            else:
                answered = set()
            # Those providers take the system prompt apart from the messages.
            if not message.text.strip() and message.role != "system":
                found.append(Violation("empty_content", message))

    if as_request or between:
        close_round()
    if as_request:
        if all(message.role == "system" for message in messages):
            found.append(Violation("no_messages", None))
        elif messages[-1].role == "assistant" and not messages[-1].tool_calls:
            found.append(Violation("ends_with_assistant", messages[-1]))
        # A stored list lacks the system prompt. A block of which nothing was noted may be valid.
        stale = stale_thinking(messages, trusted=len(messages))
        found += (Violation("stale_thinking", messages[at]) for at in stale)
    return found
