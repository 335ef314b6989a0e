"""The pause of LangChain's `HumanInTheLoopMiddleware`: what it asks, and how it is answered."""

import json
from collections.abc import Sequence
from typing import Any


def asked_calls(interrupts: Sequence[Any]) -> list[dict[str, Any]]:
    """Return the `name` and `args` of each waiting tool call, or none for another kind of pause."""
    match interrupts:
        case [{"action_requests": list(calls)}] if all(map(_is_call, calls)):
            return calls
    return []


def written_calls(interrupts: Sequence[Any]) -> str:
    """Return the waiting tool calls as text, such as `refund({"order": 7})`."""
    return ", ".join(
        f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, default=str)})"
        for call in asked_calls(interrupts)
    )


def decisions(interrupts: Sequence[Any], *, approved: bool) -> dict[str, Any]:
    """Return the answer that approves or rejects all the waiting calls."""
    decision = {"type": "approve" if approved else "reject"}
    return {"decisions": [decision] * len(asked_calls(interrupts))}


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and call.keys() >= {"name", "args"}
