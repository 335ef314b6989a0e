"""All that a column shows of a thread, read back from storage. It reads one turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ...analysis.trace import Trace
from ...approvals import written_calls
from ...problems import Problem
from ...values import ModelCall, Step
from ..database.ledger import Turn, Unsent
from ..turns.queue import Job
from ..turns.request import MemoryKind
from ..turns.sending import unsent
from ..turns.workspace import Workspace
from .watch import watched
from .withheld import Withheld, withheld

CHART_TURNS = 40


@dataclass(frozen=True, slots=True)
class ThreadView:
    recent: Sequence[Turn]
    """The shown turn and its neighbours, for the chart."""
    turn: Turn | None
    last_number: int
    steps: Sequence[Step]
    failed_calls: Sequence[ModelCall]
    traces: dict[str, Trace]
    running: bool
    jobs: Sequence[Job]
    unsent: Sequence[Unsent]
    withheld: Withheld | None
    """Only beside an offline reply that could pass for forgetting."""

    @property
    def problem(self) -> Problem | None:
        return Problem.from_data(self.turn.problem) if self.turn and self.turn.problem else None

    @property
    def is_latest(self) -> bool:
        return (self.turn.number if self.turn else 0) == self.last_number

    @property
    def can_retry(self) -> bool:
        unfinished = self.turn is not None and self.turn.status != "answered" and self.is_latest
        return not self.running and (unfinished or bool(self.unsent))

    @property
    def is_paused(self) -> bool:
        return self.turn is not None and self.turn.status == "paused" and self.is_latest

    @property
    def interrupts(self) -> list[Any]:
        """Of several that a user's own agent has raised at once, the one to answer first."""
        if self.turn and self.turn.asked:
            return [self.turn.asked[0][1]]
        return [asked for step in self.steps[-1:] for asked in step.interrupts]

    @property
    def rejected(self) -> list[str]:
        """The calls of each pause that the hook answered itself, so that no tool ran."""
        return [
            written_calls(list(paused.interrupts))
            for paused, hook in pairwise(self.steps)
            if paused.interrupts and any(message.role == "tool" for message in hook.after[-1:])
        ]


def view_thread(
    workspace: Workspace, kind: MemoryKind, thread: str, number: int | None, facts: list[str]
) -> ThreadView:
    """`number` is the turn to show, `None` for the latest, or 0 for the moment before the first."""
    memory = workspace.memory(kind)
    history = memory.history()
    # Read before the turns, so that a turn that ends meanwhile is not taken for a cut-off one.
    with workspace.queue.changed:
        jobs, messages = workspace.queue.jobs(thread), unsent(workspace, kind, thread)
    recent = latest = memory.ledger.turns(thread, last=CHART_TURNS)
    running = bool(jobs)
    is_unfinished = latest and latest[-1].status == "open"
    if not running and (is_unfinished or any(not message.problem for message in messages)):
        running = workspace.is_running(kind, thread)
        recent = latest = memory.ledger.turns(thread, last=CHART_TURNS)
    if number == 0 and latest:
        return ThreadView((), None, latest[-1].number, (), (), {}, running, (), (), None)
    if number and latest and number <= latest[0].number:
        recent = memory.ledger.turns(thread, up_to=number + CHART_TURNS // 2, last=CHART_TURNS)
    turn = next((t for t in recent if t.number == number), latest[-1] if latest else None)
    failed = turn is not None and turn.status == "failed" and memory.checkpoints
    steps = memory.steps(thread, turn, history) if turn else ()
    return ThreadView(
        recent=recent,
        turn=turn,
        last_number=latest[-1].number if latest else 0,
        steps=steps,
        failed_calls=memory.unattached_calls(thread, turn, history) if turn and failed else (),
        traces=watched(history, thread, facts, latest) if memory.checkpoints else {},
        running=running,
        jobs=jobs,
        unsent=messages,
        withheld=withheld(workspace, kind, thread, steps),
    )
