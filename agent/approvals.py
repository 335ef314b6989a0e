"""A paused turn: the tool calls that it wants approved, and how a text answers it."""

import json
from collections.abc import Sequence
from typing import Any

from .problems import Problem

APPROVE, REJECT, RESUME = "approve", "reject", "resume"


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


def answer_in(text: str, interrupts: Sequence[Any]) -> object:
    """Return the answer that a text gives to a pause. No stray text lets a guarded call run."""
    word = text.strip().lower()
    if not interrupts:  # The graph was compiled with `interrupt_before` or `interrupt_after`.
        if word != RESUME:
            raise Problem("It came while a turn was waiting for Resume.")
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    if not asked_calls(interrupts):
        return value
    if word in (APPROVE, REJECT):
        return decisions(interrupts, approved=word == APPROVE)
    if not isinstance(value, dict):
        raise Problem("It came while a turn was waiting for Approve or Reject.")
    return value


def pause_problem(turn: int, interrupts: Sequence[Any]) -> Problem:
    """Say what a turn is waiting for, and which text would answer it."""
    if not interrupts:
        return Problem("Turn {turn} is paused. To go on, say “resume”.", turn=turn)
    if calls := written_calls(interrupts):
        return Problem(
            "Turn {turn} is paused before {calls}. Say “approve” or “reject”.",
            turn=turn,
            calls=calls,
        )
    return Problem(
        "Turn {turn} is paused, and asks: {asked}. The next text answers it.",
        turn=turn,
        asked=json.dumps(interrupts[0], ensure_ascii=False, default=str),
    )


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and call.keys() >= {"name", "args"}
