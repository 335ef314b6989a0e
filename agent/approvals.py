"""The pause of LangChain's `HumanInTheLoopMiddleware`: what it asks, and how it is answered."""

import json
from collections.abc import Sequence
from typing import Any


def asked_calls(interrupts: Sequence[Any]) -> list[dict[str, Any]]:
    """The `name` and `args` of each tool call that waits. Empty for any other kind of pause."""
    match interrupts:
        case [{"action_requests": list(calls)}] if all(map(_is_call, calls)):
            return calls
    return []


def written_calls(interrupts: Sequence[Any]) -> str:
    return ", ".join(
        f"{c['name']}({json.dumps(c['args'], ensure_ascii=False, default=str)})"
        for c in asked_calls(interrupts)
    )


def decisions(interrupts: Sequence[Any], *, approved: bool) -> dict[str, Any]:
    decision = {"type": "approve" if approved else "reject"}
    return {"decisions": [decision] * len(asked_calls(interrupts))}


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and call.keys() >= {"name", "args"}
