"""A trace's calls, sorted into the lanes that the page draws."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..analysis.calls import CallMark
from ..analysis.window.bars import graph_of

LaneKind = Literal["main", "subgraph", "summary", "other", "abandoned"]

_NAME_CHARS = 200


class Lane(NamedTuple):
    kind: LaneKind
    name: str = ""
    run: int = 1
    """The runs of one turn under the same node get a lane each, and later turns use them again."""


class CallCell(NamedTuple):
    turn: int
    lane: Lane
    node: str
    had: bool | None
    checkpoint: str
    at: int
    """Its index among `Step.all_calls` of that checkpoint."""


def subgraph_name(namespace: str) -> str:
    """Return the nodes under which a subgraph ran, without the ids of their tasks."""
    return " › ".join(graph_of(namespace))[:_NAME_CHARS]


def cells_of(marks: Sequence[CallMark]) -> list[CallCell]:
    runs: dict[tuple[int, str], dict[str, Lane]] = {}
    in_step: Counter[str] = Counter()
    cells = []
    for mark in marks:
        name = subgraph_name(mark.subgraph)
        if mark.is_abandoned:
            lane = Lane("abandoned")
        elif mark.purpose == "summary":
            lane = Lane("summary")
        elif mark.subgraph:
            lanes = runs.setdefault((mark.turn, name), {})
            lane = lanes.setdefault(mark.subgraph, Lane("subgraph", name, len(lanes) + 1))
        else:
            lane = Lane("main" if mark.purpose == "reply" else "other")
        node = " › ".join(filter(None, [name, (mark.node or "?")[:_NAME_CHARS]]))
        at = in_step[mark.checkpoint]
        in_step[mark.checkpoint] += 1
        cells.append(CallCell(mark.turn, lane, node, mark.had, mark.checkpoint, at))
    return cells
