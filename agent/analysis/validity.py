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
    """Return the reasons for which a provider would reject this history.

    Calls and results pair by position, so a call id may recur. With `as_request=False` the list
    is a stored one, which may end on an answer or on a call whose result is still to come.
    """
    found: list[Violation] = []
    tool_round = _ToolRound(None)
    for message in messages:
        if message.role == "tool":
            found += tool_round.add_result(message)
        elif message.tool_calls:
            found += tool_round.close()
            tool_round = _ToolRound(message)
        else:
            tool_round.add_other(message)
            # The providers that reject empty content take the system prompt separately.
            if not message.text.strip() and message.role != "system":
                found.append(Violation("empty_content", message))
    if as_request or tool_round.between:
        found += tool_round.close()
    if as_request:
        found += _request_violations(messages)
    return found


class _ToolRound:
    """An assistant's tool calls, and the results that have followed so far."""

    def __init__(self, caller: Message | None) -> None:
        self._caller = caller
        self._waiting = [call.id for call in caller.tool_calls] if caller else []
        self._answered: set[str] = set()
        self.between: Message | None = None
        """The first other message that came while a result was due."""

    def add_result(self, result: Message) -> list[Violation]:
        call_id = result.tool_call_id or ""
        if call_id in self._waiting:
            self._waiting.remove(call_id)
            self._answered.add(call_id)
            between, self.between = self.between, None
            return [Violation("message_between", between)] if between else []
        if call_id in self._answered:
            return [Violation("duplicate_result", result)]
        return [Violation("result_without_call", result)]

    def add_other(self, message: Message) -> None:
        if not self._waiting:
            self._answered.clear()
        elif self.between is None:
            self.between = message

    def close(self) -> list[Violation]:
        return [Violation("call_without_result", self._caller)] if self._waiting else []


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
