"""The one order of losses across threads. Inspect and `threadglass audit` both show it."""

from bisect import insort
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .doubts import Doubt
from .losses import Audit, Loss

_KEPT_VALUES = 6


class Rank(NamedTuple):
    """A sort key that puts the likeliest harm first, and among equals the earliest step."""

    minus_need: int
    is_not_from_user: bool
    minus_values: int
    checkpoint: str
    thread: str


class RankedLoss(NamedTuple):
    rank: Rank
    loss: Loss
    """The loss with only its first few values."""
    more_values: int


@dataclass(frozen=True, slots=True)
class AuditSummary:
    """As much of one thread's audit as a table shows. It is small, since there may be thousands."""

    losses: tuple[RankedLoss, ...] = ()
    steps_by_node: Counter[str | None] = field(default_factory=Counter)
    """The number of all the thread's losses, including any that `losses` leaves out."""
    doubts: frozenset[Doubt] = frozenset()


@dataclass(slots=True)
class NodeLosses:
    """The steps in which one node lost something."""

    node: str | None
    steps: int = 0
    asked: int = 0
    worst: list[RankedLoss] = field(default_factory=list)


def rank(thread: str, loss: Loss) -> Rank:
    return Rank(-loss.need, not loss.from_user, -len(loss.values), loss.place.checkpoint, thread)


def summarize(thread: str, audit: Audit, most_losses: int | None = None) -> AuditSummary:
    ranked = []
    for loss in sorted(audit.losses, key=lambda loss: rank(thread, loss))[:most_losses]:
        values = loss.values[:_KEPT_VALUES]
        more_values = len(loss.values) - len(values)
        ranked.append(RankedLoss(rank(thread, loss), replace(loss, values=values), more_values))
    steps_by_node = Counter(loss.place.node for loss in audit.losses)
    return AuditSummary(tuple(ranked), steps_by_node, audit.doubts)


def group_by_node(summaries: Iterable[AuditSummary], most_rows: int) -> list[NodeLosses]:
    """Return each node's worst losses. The node with the worst loss of all comes first.

    Only `most_rows` losses are held for each node, so memory does not grow with the threads.
    """
    groups: dict[str | None, NodeLosses] = {}
    for summary in summaries:
        for node, steps in summary.steps_by_node.items():
            groups.setdefault(node, NodeLosses(node)).steps += steps
        for ranked in summary.losses:
            group = groups[ranked.loss.place.node]
            if ranked.loss.asked:
                group.asked += 1
            insort(group.worst, ranked, key=lambda each: each.rank)
            del group.worst[most_rows:]
    listed = (group for group in groups.values() if group.worst)
    return sorted(listed, key=lambda group: group.worst[0].rank)
