"""One model call as the picture draws it. A bar holds none of the conversation's text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...middleware.values import Purpose
from ..cost import Reuse

Part = Literal["system", "tools", "added", "tool_results", "messages"]
Graph = tuple[str, ...]
"""The nodes that lead to a subgraph. All its runs have the same ones."""


class Parts(NamedTuple):
    """A call's tokens, in parts that do not overlap."""

    system: int = 0
    tools: int = 0
    """The tools' definitions."""
    added: int = 0
    """Summaries, notes and quotations, which nobody said in the conversation."""
    tool_results: int = 0
    messages: int = 0


class CallPlace(NamedTuple):
    """Where a call is: its step, and its index among `Step.all_calls`."""

    turn: int
    checkpoint: str
    at: int


class Break(NamedTuple):
    """Where a call stops repeating the previous one, and who made it so."""

    node: str | None
    """The node that made the change, or `None` if the data cannot tell."""
    position: int | None
    """The index of the first message that differs, or `None` if the tools' definitions do.

    Either call may end just before that index.
    """
    previous: CallPlace
    middleware: str | None = None
    """A middleware that has no node, if the request shows its work."""
    is_inside_subgraph: bool = False
    """Whether `node` only ran the subgraph in which the change was made."""


@dataclass(frozen=True, slots=True)
class Bar:
    place: CallPlace
    purpose: Purpose
    node: str | None
    subgraph: str
    parts: Parts
    repeated: Parts
    """How much of each part is in the start that repeats the previous call."""
    reuse: Reuse
    """What each kind of cache could reuse."""
    broken: Break | None = None
    is_recorded: bool = True
    """If it is false, the bar has only the messages that were stored when a reply came."""
    has_tools_recorded: bool = True
    """If it is false, the tools' definitions are unknown, and the total lacks them."""
    is_continued: bool = False
    """Whether the provider put a history of its own before the request, which is not counted."""
    has_failed: bool = False
    limit: int | None = None
    """The model's context limit, if it is known."""
    limit_skips_tools: bool = False
    """The offline model counts only the messages against its limit."""
    reported_input: int | None = None
    cache_read: int | None = None
    """These two are the provider's own counts. All the others are our estimates."""
    summary_tokens: int = 0
    """The size of what a summarizer wrote."""
    called: tuple[str, ...] = ()
    """The tools that this call is the first of its graph to show in use."""

    @property
    def total(self) -> int:
        return self.reuse.whole

    @property
    def ceiling(self) -> int | None:
        """The total above which the model refuses the call."""
        if self.limit is not None and self.limit_skips_tools:
            return self.limit + self.parts.tools
        return self.limit

    @property
    def is_paid(self) -> bool:
        return self.is_recorded and not self.has_failed


def graph_of(namespace: str) -> Graph:
    return tuple(part.partition(":")[0] for part in namespace.split("|") if part)


def tokens_sent(bars: Iterable[Bar]) -> int:
    """Add up the calls that were answered, apart from a summarizer's."""
    return sum(bar.total for bar in bars if bar.is_paid and bar.purpose != "summary")


def summary_cost(bars: Iterable[Bar]) -> int:
    """Add up what summarizers were sent, and what they wrote."""
    summaries = [bar for bar in bars if bar.is_paid and bar.purpose == "summary"]
    return sum(bar.total + bar.summary_tokens for bar in summaries)
