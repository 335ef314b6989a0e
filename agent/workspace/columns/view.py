"""All that a column shows of a thread, read back from storage. Only one turn's steps are read."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Any

from cachetools import LRUCache

from ...analysis.store import writes_of_user
from ...analysis.trace import Trace, can_follow, follow, trace_thread
from ...analysis.window.bars import Bar
from ...analysis.window.contents import OpenCall, open_call
from ...approvals import written_calls
from ...checkpoints.reader import History
from ...problems import Problem
from ...values import ModelCall, Step
from ..database.ledger import Turn
from ..database.memory import Memory
from ..turns.request import MemoryKind
from ..turns.turns import interrupts_of
from ..turns.workspace import Workspace
from .bars import thread_bars
from .withheld import Withheld, withheld

RECENT_TURNS = 40

# The key is a checkpoint, a hash of the user's Store writes and a fact. Those decide a trace.
_traces: LRUCache[tuple[str | None, int, str], Trace] = LRUCache(10_000)
_traces_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class ThreadView:
    last_number: int
    running: bool
    """True while this process or another is running a turn of the thread."""
    can_stop: bool = False
    """True while this process is the one that runs the thread."""
    streamed: str = ""
    """As much of the running turn's reply as has arrived."""
    waiting: Sequence[Turn] = ()
    """The queued turns that will start by themselves."""
    unsent: Sequence[Turn] = ()
    """The queued turns that need Retry."""
    unsent_cause: Problem | None = None
    """Why those turns, or a retry, did not run. None means that the server ended meanwhile."""
    turn: Turn | None = None
    """The turn that is shown."""
    recent: Sequence[Turn] = ()
    """The shown turn and its neighbours."""
    bars: Sequence[Bar] = ()
    """Every call of the thread."""
    open_call: OpenCall | None = None
    """The call that was asked for, if the shown turn made it."""
    steps: Sequence[Step] = ()
    failed_calls: Sequence[ModelCall] = ()
    traces: dict[str, Trace] = field(default_factory=dict)
    withheld: Withheld | None = None
    """Set only beside an offline reply that could pass for forgetting."""

    @property
    def problem(self) -> Problem | None:
        return Problem.from_data(self.turn.problem) if self.turn and self.turn.problem else None

    @property
    def is_latest(self) -> bool:
        return self.last_number == (self.turn.number if self.turn else 0)

    @property
    def can_retry(self) -> bool:
        is_unfinished = self.turn is not None and self.turn.status != "answered" and self.is_latest
        return not self.running and (is_unfinished or bool(self.unsent))

    @property
    def is_paused(self) -> bool:
        return self.turn is not None and self.turn.status == "paused" and self.is_latest

    @property
    def interrupts(self) -> list[Any]:
        return interrupts_of(self.turn, self.steps) if self.turn else []

    @property
    def due_nodes(self) -> tuple[str, ...]:
        """The nodes that were to run after the turn's last step."""
        return self.steps[-1].next_nodes if self.steps else ()

    @property
    def rejected(self) -> list[str]:
        """The calls of each pause that the hook answered itself, so that no tool ran."""
        return [
            written_calls(list(paused.interrupts))
            for paused, hook in pairwise(self.steps)
            if paused.interrupts and hook.after and hook.after[-1].role == "tool"
        ]


def view_thread(
    workspace: Workspace,
    kind: MemoryKind,
    thread: str,
    number: int | None,
    facts: list[str],
    call: int | None = None,
) -> ThreadView:
    """Read turn `number`. None is the latest turn, and 0 is the moment before the first.

    `call` is the index of a bar to open.
    """
    view = _view_queue(workspace, kind, thread)
    latest = view.recent
    if not latest:
        return view if kind == "none" else replace(view, traces=dict.fromkeys(facts, Trace()))
    if number == 0:
        return ThreadView(view.last_number, view.running)

    memory = workspace.memory(kind)
    history = memory.history()
    recent = latest
    if number and number <= latest[0].number:
        recent = memory.ledger.turns(thread, up_to=number + RECENT_TURNS // 2, last=RECENT_TURNS)
    turn = next((turn for turn in recent if turn.number == number), latest[-1])
    steps = memory.steps(thread, turn, history)
    last_steps = steps if turn == latest[-1] else None
    bars = thread_bars(memory, history, thread, latest, last_steps)
    opened = None
    if call is not None and 0 <= call < len(bars):
        opened = _open_call(memory, history, thread, bars[call], steps)
    return replace(
        view,
        turn=turn,
        recent=recent,
        steps=steps,
        bars=bars,
        open_call=opened,
        failed_calls=steps[-1].unfinished_calls if steps and turn.status == "failed" else (),
        traces=trace_facts(history, thread, facts, latest) if memory.checkpoints else {},
        withheld=withheld(workspace, kind, thread, turn, steps),
    )


def _open_call(
    memory: Memory, history: History, thread: str, bar: Bar, steps: Sequence[Step]
) -> OpenCall | None:
    by_checkpoint = {step.checkpoint: step for step in steps}
    step = by_checkpoint.get(bar.place.checkpoint)
    if step is None:
        return None
    if bar.broken is None:
        return open_call(bar, step, None)
    previous = bar.broken.previous
    if previous.checkpoint not in by_checkpoint:
        for turn in memory.ledger.turns(thread, up_to=previous.turn, last=1):
            by_checkpoint |= {s.checkpoint: s for s in memory.steps(thread, turn, history)}
    return open_call(bar, step, by_checkpoint.get(previous.checkpoint))


def _view_queue(workspace: Workspace, kind: MemoryKind, thread: str) -> ThreadView:
    """Read the latest turns, the queued ones, and whether anything is running them."""
    ledger = workspace.memory(kind).ledger
    # The queue is read first, so that a turn that ends meanwhile is not taken for a cut-off one.
    with workspace.queue.changed:
        runner = workspace.queue.runner(thread)
        due = {request.turn_id for request in workspace.queue.requests(thread)}
        cause = workspace.failures.get((kind, thread))
        queued = ledger.queued(thread)
    latest = ledger.turns(thread, last=RECENT_TURNS)

    running = runner is not None
    is_open = bool(latest) and latest[-1].status == "open"
    if not running and (is_open or any(not turn.problem for turn in queued)):
        # Either another process is running the thread, or a process ended before it had finished.
        running = workspace.is_running(kind, thread)
        latest = ledger.turns(thread, last=RECENT_TURNS)

    started = {turn.id for turn in latest}
    queued = [turn for turn in queued if turn.id not in started]
    if running:  # A turn without a problem may be waiting in another process.
        due.update(turn.id for turn in queued if not turn.problem)
    unsent = [turn for turn in queued if turn.id not in due]

    if not unsent and (not latest or latest[-1].status == "answered"):
        cause = None
    elif cause is None and unsent and unsent[-1].problem:
        cause = Problem.from_data(unsent[-1].problem)
    return ThreadView(
        last_number=latest[-1].number if latest else 0,
        running=running,
        can_stop=runner is not None,
        streamed=runner.reply if runner else "",
        waiting=[turn for turn in queued if turn.id in due],
        unsent=unsent,
        unsent_cause=cause,
        recent=latest,
    )


def trace_facts(
    history: History, thread: str, facts: Sequence[str], turns: Sequence[Turn]
) -> dict[str, Trace]:
    """Trace each fact up to the last of these turns that has ended.

    A trace goes on from the newest cached one, so that a thread is not read from its start.
    """
    ended = [turn for turn in turns if turn.head]
    if not ended:
        return dict.fromkeys(facts, Trace())
    last = ended[-1]
    # Another thread of the same user may have written to the Store since.
    writes = writes_of_user(history, thread).all if facts else []
    store = hash(tuple(write.id for write in writes))

    @cache
    def steps_after(checkpoint: str | None, number: int) -> list[Step]:
        return history.steps_between(thread, checkpoint, last.head, turn=number)

    @cache
    def all_steps() -> list[Step]:
        return history.steps(thread)

    def trace_of(fact: str) -> Trace:
        for turn in reversed(ended):
            with _traces_lock:
                known = _traces.get((turn.head, store, fact))
            if known is None:
                continue
            if turn is last:
                return known
            steps = steps_after(turn.head, turn.number)
            is_next = bool(steps) and steps[0].parent == turn.head
            if (
                is_next
                and can_follow(known, steps)
                and not writes
                and not history.subgraphs(thread)
            ):
                return follow(fact, steps, known)
            break
        # A turn that failed on its input ends on a checkpoint that is no step.
        tip = next((step.checkpoint for step in all_steps() if step.checkpoint == last.head), None)
        return trace_thread(history, thread, fact, steps=all_steps(), tip=tip)

    traces = {fact: trace_of(fact) for fact in facts}
    if last.status == "answered":  # Any other turn may be tried again from the same checkpoint.
        with _traces_lock:
            for fact, trace in traces.items():
                _traces[last.head, store, fact] = trace
    return traces
