"""The message-order rules that providers enforce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..middleware.thinking import stale_thinking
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
    """Return the reasons for which a provider would reject this history.

    Calls and results pair by position, so a call id may recur. With `as_request=False` the list
    is a stored one, which may end on an answer or on a call whose result is still to come.
    """
    found = []
    # `between` is the first other message that came while one of the caller's results was due.
    caller = between = None
    waiting: list[str] = []
    answered: set[str] = set()
    for message in messages:
        call_id = message.tool_call_id or ""
        if message.role == "tool" and call_id in waiting:
            waiting.remove(call_id)
            answered.add(call_id)
            if between:
                found.append(Violation("message_between", between))
            between = None
        elif message.role == "tool":
            rule: RuleName = "duplicate_result" if call_id in answered else "result_without_call"
            found.append(Violation(rule, message))
        elif message.tool_calls:
            if waiting:
                found.append(Violation("call_without_result", caller))
            caller, between = message, None
            waiting, answered = [call.id for call in message.tool_calls], set()
        else:
            if waiting:
                between = between or message
            else:
                answered.clear()
            # The providers that reject empty content take the system prompt separately.
            if not message.text.strip() and message.role != "system":
                found.append(Violation("empty_content", message))
    if waiting and (as_request or between):
        found.append(Violation("call_without_result", caller))
    if as_request:
        found += _request_violations(messages)
    return found


def _request_violations(messages: Sequence[Message]) -> list[Violation]:
    """Check the rules that hold for a request, but not for a stored list."""
    found = []
    if all(message.role == "system" for message in messages):
        found.append(Violation("no_messages", None))
    elif messages[-1].role == "assistant" and not messages[-1].tool_calls:
        found.append(Violation("ends_with_assistant", messages[-1]))
    # A thinking block of which nothing was noted may be valid, so it is trusted.
    for at in stale_thinking(messages, trusted=len(messages)):
        found.append(Violation("stale_thinking", messages[at]))
    return found
