"""One thread: an overview of a whole branch, and the few steps around the one that is open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

from ..analysis.reasons import Place
from ..analysis.timeline import lives_of, telling_step
from ..analysis.trace import Trace, follow, trace_thread
from ..analysis.window.bars import Bar
from ..analysis.window.contents import OpenCall, open_call
from ..analysis.window.meter import Meter
from ..checkpoints.decode import as_text, is_message_list
from ..checkpoints.reader import History, branch, tips
from ..middleware.values import ARCHIVE_FIELD
from ..values import Step, Write
from .calls import CallCell, cells_of
from .counting import counting_in_server, token_counter
from .picture import Picture, heading_of, picture_of

LONG_STEPS = 200
"""From this length on, a thread takes a noticeable time to read."""
MENU_ITEMS = 200
NEARBY_STEPS = 12
"""How many steps on each side of the open one are shown beside it."""
_MOST_LANDMARKS = 200


class Branch(NamedTuple):
    """Names a line of steps. `subgraph` is a namespace, and `tip` the last step's checkpoint."""

    thread: str
    subgraph: str = ""
    tip: str | None = None

    def read(self, history: History) -> list[Step]:
        return branch(history.steps(self.thread, self.subgraph), self.tip)


class Spot(NamedTuple):
    """A step, on whatever branch. It is looked for in the main graph, and then in `subgraph`."""

    subgraph: str = ""
    checkpoint: str = ""


class OverviewQuery(NamedTuple):
    branch: Branch
    """The branch that is traced. It is also the one that is drawn, unless `spot` is on another."""
    turns: tuple[int, int] | None = None
    """The first and the last turn to draw, or `None` for all."""
    fact: str = ""
    """The fact to trace."""
    lost_value: str = ""
    """What to mark in the picture if there is no fact."""
    spot: Spot | None = None
    """The step to open. `None` stands for the step that decided the trace."""


class Landmark(NamedTuple):
    """A step from which a part of a long branch can be read again, without all that is before."""

    at: int
    checkpoint: str
    turn: int
    message_count: int


@dataclass(frozen=True, slots=True)
class Overview:
    """What the page shows of a whole branch. It grows with the calls, but has no text of theirs."""

    branch: Branch
    is_aside: bool
    """Whether it is not the traced branch."""
    step_count: int
    first_turn: int
    last: Step
    """The last step, without its state. The `tips` have none either."""
    tips: list[Step]
    tip_count: int
    subgraph_numbers: dict[str, int]
    """The newest runs and the open one, each with its number among all the runs."""
    subgraph_count: int
    trace: Trace | None
    calls: list[CallCell]
    """The trace's calls. A subgraph run that is traced alone has none."""
    bars: list[Bar]
    bar_steps: list[int]
    """The branch's own calls, and the index of the step of each."""
    positions: dict[str, int]
    """The index of each of the branch's checkpoints that the trace or the query names."""
    named_at: int | None
    """The index of the step that the query asks for, or else of one that decided the trace."""
    telling_at: int
    unreadable_turns: list[int]
    has_gaps: bool
    is_uncertain: bool
    has_store: bool
    landmarks: list[Landmark]
    picture: Picture

    def bar_at(self, checkpoint: str, at: int) -> int | None:
        """Return the index of the bar of a step's call, if the step is on this branch."""
        for index, bar in enumerate(self.bars):
            if (bar.place.checkpoint, bar.place.at) == (checkpoint, at):
                return index
        return None


class NearbySteps(NamedTuple):
    first: int
    """The index of `steps[0]` in its branch."""
    steps: list[Step]


def read_overview(history: History, query: OverviewQuery) -> Overview | None:
    """Return the overview, or `None` if the branch has no steps."""
    thread, subgraph, tip = query.branch
    every_step = history.steps(thread, subgraph)
    tip = tip if any(end.checkpoint == tip for end in tips(every_step)) else None
    steps = traced = branch(every_step, tip)
    trace = None
    if query.fact and subgraph:
        trace = follow(query.fact, steps)
    elif query.fact:
        trace = trace_thread(
            history, thread, query.fact, steps=every_step, tip=tip, with_calls=True
        )
    places = places_of(trace) if trace else []
    spot = query.spot or (Spot(trace.subgraph, places[0].checkpoint) if trace and places else None)
    if spot and spot.checkpoint and not _has(steps, spot.checkpoint):
        if spot.subgraph and not _has(every_step, spot.checkpoint):
            subgraph, every_step = spot.subgraph, history.steps(thread, spot.subgraph)
        steps = _branch_through(every_step, spot.checkpoint)
    if not steps:
        return None

    window = _window(steps, query.turns)
    lives = [
        life
        for life in lives_of(steps)
        if life.arrived < window.stop and (life.left is None or life.left >= window.start)
    ]
    with counting_in_server():
        bars, bar_steps = measure(steps, subgraph)
    wanted = [spot.checkpoint if spot else "", *(place.checkpoint for place in places)]
    positions = {step.checkpoint: at for at, step in enumerate(steps) if step.checkpoint in wanted}
    ends = tips(every_step)
    subgraphs = history.subgraphs(thread)
    return Overview(
        branch=Branch(thread, subgraph, steps[-1].checkpoint),
        is_aside=not traced or traced[-1].checkpoint != steps[-1].checkpoint,
        step_count=len(steps),
        first_turn=steps[0].turn,
        last=heading_of(steps[-1]),
        tips=[heading_of(end) for end in ends[:MENU_ITEMS]],
        tip_count=len(ends),
        subgraph_numbers={
            namespace: number
            for number, namespace in enumerate(subgraphs, 1)
            if number > len(subgraphs) - MENU_ITEMS or namespace == subgraph
        },
        subgraph_count=len(subgraphs),
        trace=replace(trace, calls=()) if trace else None,
        calls=cells_of(trace.calls) if trace else [],
        bars=bars,
        bar_steps=bar_steps,
        positions=positions,
        named_at=next((positions[name] for name in wanted if name in positions), None),
        telling_at=telling_step(steps),
        unreadable_turns=unreadable_turns(steps),
        has_gaps=any(step.follows_gap for step in steps),
        is_uncertain=any(step.uncertain for step in steps),
        has_store=next(history.store_items(thread), None) is not None,
        landmarks=[] if subgraph else _landmarks(steps),
        picture=picture_of(steps, lives, window, query.fact or query.lost_value),
    )


def measure(steps: Sequence[Step], subgraph: str = "") -> tuple[list[Bar], list[int]]:
    """Return the bars of a branch's calls, and the index of the step of each."""
    meter = Meter(subgraph, token_counter().count)
    bars: list[Bar] = []
    bar_steps: list[int] = []
    for at, step in enumerate(steps):
        for bar in meter.add_step(step):
            bars.append(bar)
            bar_steps.append(at)
    return bars, bar_steps


def places_of(trace: Trace) -> list[Place]:
    """Return the steps of this thread that a trace names. The one that decided it is first."""
    places = (trace.loss, trace.summarized, trace.entered, trace.first_loss, trace.ignored)
    return [place for place in places if place and not place.other_thread]


def unreadable_turns(steps: Sequence[Step]) -> list[int]:
    """Return the first few turns that have an unreadable checkpoint."""
    return sorted({step.turn for step in steps if step.unreadable})[:10]


def _has(steps: Sequence[Step], checkpoint: str) -> bool:
    return any(step.checkpoint == checkpoint for step in steps)


def _branch_through(steps: Sequence[Step], checkpoint: str) -> list[Step]:
    """Return the newest branch with that checkpoint, or the newest of all if none has it."""
    descendants, tip = {checkpoint}, None
    for step in steps:
        if step.checkpoint == checkpoint or step.parent in descendants:
            descendants.add(step.checkpoint)
            tip = step.checkpoint
    return branch(steps, tip)


def _window(steps: Sequence[Step], turns: tuple[int, int] | None) -> range:
    if turns is None:
        return range(len(steps))
    within = [at for at, step in enumerate(steps) if turns[0] <= step.turn <= turns[1]] or [0]
    return range(within[0], within[-1] + 1)


def _landmarks(steps: Sequence[Step]) -> list[Landmark]:
    """Return evenly spaced steps, or none if the branch is short or can only be read whole."""
    if len(steps) < LONG_STEPS or any(step.uncertain for step in steps):
        return []
    spacing = ceil(len(steps) / _MOST_LANDMARKS)
    last = len(steps) - 1
    return [_landmark(at, steps[at]) for at in (*range(0, last, spacing), last)]


def _landmark(at: int, step: Step) -> Landmark:
    return Landmark(at, step.checkpoint, step.turn, len(step.after))


def nearby_steps(
    history: History, where: Branch, landmarks: Sequence[Landmark], at: int
) -> NearbySteps:
    """Return the step at that index of a branch, with its neighbours. Only that step is whole."""
    # One more on each side tells the page that there are earlier and later steps.
    wanted = range(max(at - NEARBY_STEPS - 1, 0), at + NEARBY_STEPS + 2)
    part = _read_between(history, where.thread, landmarks, wanted)
    first, steps = part or (0, where.read(history))
    if at - first >= len(steps):
        return NearbySteps(0, [])  # The thread was erased after its overview was read.

    opened = steps[at - first]
    nearby = []
    for step in steps[wanted.start - first : wanted.stop - first]:
        if step is opened:
            nearby.append(_with_values_as_text(step))
        elif step.turn == opened.turn:
            nearby.append(replace(step, fields_before={}, fields_after={}, returned=()))
        else:
            nearby.append(heading_of(step))
    return NearbySteps(wanted.start, nearby)


def read_call(
    history: History, where: Branch, landmarks: Sequence[Landmark], bar: Bar, indices: range
) -> tuple[Step, OpenCall] | None:
    """Return a bar's call, and its step without the state.

    `indices` are the steps from that of the call which it is compared with, up to its own.
    """
    part = _read_between(history, where.thread, landmarks, indices)
    first, steps = part or (0, where.read(history))
    if indices[-1] - first >= len(steps):
        return None  # The thread was erased after its overview was read.
    step = steps[indices[-1] - first]
    opened = open_call(bar, step, steps[indices[0] - first])
    return (heading_of(step), opened) if opened else None


def newest_step(history: History, thread: str) -> Step | None:
    """Return a long thread's newest step, to look at while the rest is read."""
    step = history.newest_step(thread) if history.length(thread) >= LONG_STEPS else None
    return _with_values_as_text(step) if step else None


def _read_between(
    history: History, thread: str, landmarks: Sequence[Landmark], wanted: range
) -> NearbySteps | None:
    """Read from the landmark before `wanted` to the one after. Return `None` if that fails."""
    if not landmarks:
        return None
    start = next((mark for mark in reversed(landmarks) if mark.at < wanted.start), None)
    end = next((mark for mark in landmarks if mark.at >= wanted[-1]), landmarks[-1])
    first, base, turn = (start.at + 1, start.checkpoint, start.turn) if start else (0, None, 0)
    steps = history.steps_between(thread, base, end.checkpoint, turn=turn)
    # A part can read differently from the whole, as where a link between checkpoints is lost.
    if steps and _landmark(first + len(steps) - 1, steps[-1]) == end:
        return NearbySteps(first, steps)
    return None


def _with_values_as_text(step: Step) -> Step:
    """Return the step with only its changed fields, and with its lists and dicts as JSON text.

    The page shows them as text anyway, and text takes a fraction of the memory.
    """

    def flatten(name: str, value: Any) -> Any:
        return as_text(value) if name != ARCHIVE_FIELD and isinstance(value, list | dict) else value

    changed = step.changed_fields
    before = {n: flatten(n, step.fields_before[n]) for n in changed if n in step.fields_before}
    after = {n: flatten(n, step.fields_after[n]) for n in changed if n in step.fields_after}
    returned = []
    for write in step.returned:
        value = write.value if is_message_list(write.value) else flatten(write.field, write.value)
        returned.append(Write(write.node, write.field, value))
    return replace(step, fields_before=before, fields_after=after, returned=tuple(returned))
