"""The steps that a thread went on without: abandoned branches, and the runs of its subgraphs."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import merge

from ..checkpoints.reader import History, branch
from ..values import INPUT_NODE, UNNAMED_SUBGRAPH, UPDATE_NODE, ModelCall, Step
from .reasons import Place, Reason, place_of


@dataclass(frozen=True, slots=True)
class Aside:
    """Steps beside a thread's line. What only they hold never reaches the line."""

    steps: Sequence[Step]
    place: Place
    """The step of the line that went on without them."""
    reason: Reason
    subgraph: str = ""
    is_over: bool = True
    """False for a subgraph that is paused, or that keeps its state from one turn to the next."""
    can_lose: bool = False
    """Whether its own losses matter: it is a subgraph that the line ran, and has checkpoints."""
    is_accident: bool = False
    """Whether it cannot have been left on purpose, as when a branch ran at once with the line."""


def abandoned_branches(steps: Sequence[Step], line: Sequence[Step]) -> Iterator[Aside]:
    """Yield what branched off at each fork of the line. `steps` are all the thread's steps."""
    if len(steps) == len(line):
        return
    after_fork = {step.parent: at for at, step in enumerate(line)}
    on_line = {step.checkpoint for step in line}
    roots: dict[str | None, str] = {}
    branches: dict[str, list[Step]] = {}
    for step in steps:
        if step.checkpoint not in on_line:
            root = roots[step.checkpoint] = roots.get(step.parent, step.checkpoint)
            branches.setdefault(root, []).append(step)
    for left in branches.values():
        at = after_fork.get(left[0].parent)
        if at is not None:
            is_accident = _overlap(_first_run(line, at), _first_run(left, 0))
            # A replay starts with a copy of its checkpoint, in which no node ran.
            step = next((step for step in line[at : at + 2] if step.nodes), line[at])
            yield Aside(left, place_of(step), "abandoned_branch", is_accident=is_accident)


def _first_run(steps: Sequence[Step], at: int) -> Sequence[Step]:
    """Return the steps from that one up to the end of its run of the graph."""
    end = at + 1
    while end < len(steps) and _goes_on(steps[end - 1], steps[end]):
        end += 1
    return steps[at:end]


def _overlap(one: Sequence[Step], other: Sequence[Step]) -> bool:
    """Return whether an input came while another run was going. Checkpoints sort by time."""

    def start(run: Sequence[Step]) -> str:
        is_going_on = run[0].nodes not in ((), (INPUT_NODE,), (UPDATE_NODE,))
        return (run[0].parent or "") if is_going_on else run[0].checkpoint

    has_input = (INPUT_NODE,) in (one[0].nodes, other[0].nodes)
    return has_input and start(one) < other[-1].checkpoint and start(other) < one[-1].checkpoint


def _goes_on(step: Step, following: Step) -> bool:
    is_next = following.parent == step.checkpoint and following.turn == step.turn
    return is_next and bool(step.next_nodes) and not step.interrupts


def unstored_states(line: Sequence[Step]) -> Iterator[Aside]:
    """Yield the messages that came and went within a turn of which only the end was stored.

    A call's record shows them. The recorder keeps a message's id only if the state had it.
    """
    for step in line:
        if step.follows_gap and step.calls:
            stored = {message.id for message in step.before + step.after} | {""}
            sent = (m for call in step.calls if not call.subgraph for m in call.sent)
            if gone := tuple(dict.fromkeys(m for m in sent if m.id not in stored)):
                held = Step(step.thread, step.checkpoint, None, step.turn, step.nodes, (), gone)
                yield Aside([held], place_of(step), "unknown", is_accident=True)


def subgraph_runs(
    history: History,
    thread: str,
    steps: Sequence[Step],
    line: Sequence[Step],
    *,
    newest_first: bool = False,
) -> Iterator[Aside]:
    """Yield each run of a subgraph. One that an abandoned branch made is lost with that branch."""
    namespaces = history.subgraphs(thread)
    unstored = _unstored_runs(steps, set(namespaces))
    if newest_first:
        namespaces, unstored = namespaces[::-1], unstored[::-1]
    if not namespaces and not unstored:
        return
    stored = _stored_runs(history, thread, namespaces, steps)
    on_line = {step.checkpoint for step in line}
    branch_of = {s.checkpoint: left for left in abandoned_branches(steps, line) for s in left.steps}
    for run in merge(stored, unstored, key=lambda run: run.place.checkpoint, reverse=newest_first):
        if left := branch_of.get(run.place.checkpoint):
            yield Aside(run.steps, left.place, left.reason, run.subgraph)
        elif run.place.checkpoint in on_line or not line:
            yield run


def _stored_runs(
    history: History, thread: str, namespaces: Sequence[str], main: Sequence[Step]
) -> Iterator[Aside]:
    for namespace in namespaces:
        steps = branch(history.steps(thread, namespace))
        if not steps:
            continue
        # The step that ran a subgraph is stored just after the subgraph's last one.
        at = bisect(main, steps[-1].checkpoint, key=lambda step: step.checkpoint)
        caller = main[min(at, len(main) - 1)] if main else steps[-1]
        place = Place(steps[-1].turn, _caller(namespace), caller.checkpoint)
        # A namespace has a task's id, unless its subgraph was compiled with `checkpointer=True`.
        is_over = at < len(main) and ":" in namespace
        yield Aside(steps, place, "not_handed_over", namespace, is_over, can_lose=True)


def _unstored_runs(main: Sequence[Step], stored: set[str]) -> list[Aside]:
    """Return the runs that left no checkpoints, with a step made up from each of their calls."""
    inner = [(call, step) for step in main for call in step.calls or () if call.subgraph]
    runs: dict[tuple[str, Place], list[Step]] = {}
    for call, step in inner:
        if call.subgraph not in stored:
            place = Place(step.turn, _caller(call.subgraph), step.checkpoint)
            if call.subgraph == UNNAMED_SUBGRAPH:
                place = place_of(step)
            runs.setdefault((call.subgraph, place), []).append(_as_step(call, step))
    return [Aside(steps, place, "not_handed_over", name) for (name, place), steps in runs.items()]


def _caller(namespace: str) -> str:
    """Return the main graph's node under which a subgraph ran."""
    return namespace.partition("|")[0].partition(":")[0]


def _as_step(call: ModelCall, caller: Step) -> Step:
    messages = tuple(message for message in call.sent if message.role != "system")
    if call.reply:
        messages += (call.reply,)
    nodes = (call.node,) if call.node else ()
    return Step(caller.thread, caller.checkpoint, None, caller.turn, nodes, (), messages)
