"""The bars of a workspace's thread. Only the turns that are new since the last time are read."""

from collections.abc import Sequence

from ...analysis.window.bars import Bar
from ...analysis.window.meter import Meter
from ...checkpoints.reader import History
from ...middleware.tokens import is_estimated
from ...values import Step
from ..database.ledger import Turn
from ..database.memory import Memory
from ..turns.request import MemoryKind
from ..turns.workspace import Measured, Workspace


def thread_bars(
    workspace: Workspace,
    kind: MemoryKind,
    thread: str,
    latest: Sequence[Turn],
    history: History | None = None,
    last_steps: Sequence[Step] | None = None,
) -> Sequence[Bar]:
    """Return a bar for every call of the thread. `latest` has its last turns, oldest first.

    A caller that has read the last turn's steps hands them over, so that they are read only once.
    """
    if not latest:
        return ()
    memory, last = workspace.memory(kind), latest[-1]
    estimated = is_estimated()
    known = workspace.measured.get((kind, thread))
    if known and (known.estimated != estimated or known.turn not in latest):
        known = None
    if known and known.turn == last:
        return known.bars

    follows_known = known and known.turn.number + 1 == last.number and known.turn.head == last.base
    if last_steps is not None and follows_known:
        steps = last_steps
    else:
        steps = _steps_after(memory, history, thread, known.turn if known else None, last)
    meter = known.meter.copy() if known else Meter()
    bars = (*(known.bars if known else ()), *meter.add_steps(steps))
    if last.status == "answered":  # Any other turn may go on, or be tried again.
        workspace.measured[kind, thread] = Measured(last, estimated, meter.copy(), bars)
    return bars


def _steps_after(
    memory: Memory, history: History | None, thread: str, first: Turn | None, last: Turn
) -> list[Step]:
    history = history or memory.history()
    base, number = (first.head, first.number) if first else (None, 0)
    if memory.checkpoints:
        return history.steps_between(thread, base, last.head or history.head(thread), turn=number)
    turns = [turn for turn in memory.ledger.turns(thread) if number < turn.number <= last.number]
    return [step for turn in turns for step in memory.steps(thread, turn, history)]
