"""Every recorded call of a thread, marked by whether it had a fact."""

from collections.abc import Sequence
from typing import NamedTuple

from ..middleware.values import Purpose
from ..values import Step
from .requests import Holds, InputReader


class CallMark(NamedTuple):
    id: str
    turn: int
    node: str | None
    subgraph: str
    """The namespace of the subgraph's run that made the call. It is empty for the main graph."""
    purpose: Purpose
    had: bool | None
    """This is `None` if the provider changed the request, and did not say how."""
    checkpoint: str
    """The main graph's step that made the call, or that a failed or paused attempt followed."""
    is_abandoned: bool
    """Whether that step is on another branch."""


def mark_calls(steps: Sequence[Step], line: Sequence[Step], holds: Holds) -> tuple[CallMark, ...]:
    """Return the calls of all the main graph's steps in order. Those include their subgraphs'."""
    on_line = {step.checkpoint for step in line}
    calls = [
        (call, step) for step in steps for call in (*(step.calls or ()), *step.unfinished_calls)
    ]
    # A call that an early release recorded has no id, and keeps its place.
    calls.sort(key=lambda pair: pair[0].id)
    reader = InputReader()
    return tuple(
        CallMark(
            id=call.id,
            turn=step.turn,
            node=call.node,
            subgraph=call.subgraph,
            purpose=call.purpose,
            had=reader.read(call).had(holds),
            checkpoint=step.checkpoint,
            is_abandoned=step.checkpoint not in on_line,
        )
        for call, step in calls
    )
