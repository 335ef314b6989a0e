"""The values that the checkpoint reader hands to pages and commands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .middleware.values import Message, Purpose

ChangeKind = Literal["kept", "removed", "added", "edited"]

INPUT_NODE = "__start__"
UPDATE_NODE = "update_state"
UNNAMED_SUBGRAPH = "?"
"""Stands for the namespace of a subgraph that neither a record nor a checkpoint names."""
OFFLINE_MODEL = "OfflineChatModel"
"""The name under which the offline model's calls are recorded."""
STORE_NAME = "threadglass_store"
"""The key of a run's metadata that names its Store, if the demo agent made the run."""
RECORDS_STORE = "threadglass_records_store"
"""A checkpoint has this key in its metadata if its run recorded the writes to the Store."""
OUTPUT_FIELDS = "threadglass_output"
"""The key of a run's metadata that lists the output's fields as JSON, if it has no messages."""


@dataclass(frozen=True, slots=True)
class Change:
    """What became of one message between two lists."""

    kind: ChangeKind
    before: Message | None
    after: Message | None

    @property
    def message(self) -> Message:
        message = self.after or self.before
        assert message is not None
        return message


@dataclass(frozen=True, slots=True)
class ModelCall:
    """What a model was really sent, the system prompt included, and what it answered."""

    purpose: Purpose
    model: str
    sent: tuple[Message, ...]
    reply: Message | None
    """`None` if the call failed."""
    tools: tuple[Any, ...] | None = None
    """The tools' definitions in the provider's format, or `None` if they were not recorded."""
    usage: Mapping[str, Any] | None = None
    """The tokens that the provider reported, as LangChain's `usage_metadata`."""
    id: str = ""
    """Ids sort by time. A subgraph's call has the same id in its own step and in its caller's."""
    node: str | None = None
    subgraph: str = ""
    """The node that made the call, and the namespace of its graph."""
    selected_by: str | None = None
    """`recall` or `pin`, if that middleware chose the request's messages."""
    continues: str | None = None
    """The id of a response or a conversation whose history the provider put before the request."""
    context_limit: int | None = None
    """The most tokens that the model accepts, if it told."""
    is_only_selected: bool = False
    """Whether no hook but `selected_by` changed the stored list on its way to the model."""


@dataclass(frozen=True, slots=True)
class StoreWrite:
    """One change to an item of a LangGraph Store."""

    id: str
    """Ids sort by time, across threads, and with the ids of model calls."""
    thread: str
    node: str | None
    namespace: str
    """The namespace's parts, joined by dots."""
    key: str
    before: Any
    """`None` if the item is new."""
    after: Any
    """`None` if the item was deleted."""
    had_read: bool = True
    """False if the turn is known not to have read the item first."""

    @property
    def kind(self) -> ChangeKind:
        if self.before is None:
            return "added"
        if self.after is None:
            return "removed"
        return "kept" if self.before == self.after else "edited"


@dataclass(slots=True)
class Write:
    """One field of what a node returned."""

    node: str | None
    field: str
    value: Any


@dataclass(frozen=True, slots=True)
class Step:
    """A checkpoint and its parent: the nodes that ran in between, and the state on each side."""

    thread: str
    checkpoint: str
    parent: str | None
    """The checkpoint of the step before this one, on the same branch."""
    turn: int
    nodes: tuple[str, ...]
    before: tuple[Message, ...]
    after: tuple[Message, ...]
    fields_before: Mapping[str, Any] = field(default_factory=dict)
    fields_after: Mapping[str, Any] = field(default_factory=dict)
    """The state apart from its message list."""
    returned: tuple[Write, ...] = ()
    calls: tuple[ModelCall, ...] | None = None
    """The model calls that the nodes made, or `None` if none are on record."""
    output: Message | None = None
    """The reply that our run of a graph ended with, if the graph's output is no message list."""
    store_writes: tuple[StoreWrite, ...] = ()
    """What the nodes wrote to the Store, if it is ours. No other Store keeps a record."""
    unfinished_calls: tuple[ModelCall, ...] = ()
    unfinished_store_writes: tuple[StoreWrite, ...] = ()
    """What the next nodes did in an attempt that failed or paused, and so led to no step."""
    has_unreadable_calls: bool = False
    """Whether a record of this step, or of such an attempt, could not be read or placed."""
    records_store: bool = False
    """Whether its run recorded Store writes. Another program's run or an old release's did not."""
    next_nodes: tuple[str, ...] = ()
    """The nodes that were due to run after this step."""
    interrupts: tuple[Any, ...] = ()
    """What those nodes stopped to ask."""
    errors: tuple[Any, ...] = ()
    """What those nodes raised."""
    unreadable: bool = False
    follows_unreadable: bool = False
    """Whether its changes include those of the unreadable step before it."""
    follows_gap: bool = False
    """Whether steps just before it were never stored, or have been pruned."""
    follows_pruning: bool = False
    """Whether it is the first step left, and the earlier ones have been deleted."""
    uncertain: bool = False
    """Whether `after` may be wrong: it is unreadable, or was rebuilt across a step that is."""

    @property
    def all_calls(self) -> list[ModelCall]:
        """The calls, finished or not, by time. An early release's calls have no id."""
        return sorted((*(self.calls or ()), *self.unfinished_calls), key=lambda call: call.id)

    @property
    def changed_fields(self) -> list[str]:
        if self.fields_before is self.fields_after:
            return []
        names = dict.fromkeys([*self.fields_before, *self.fields_after])
        return [
            name for name in names if self.fields_before.get(name) != self.fields_after.get(name)
        ]
