"""What the running LangGraph task tells a recorder: where it is, and who chose its request."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.config import get_config

READ_KEY = "__pregel_read"
"""Under this key of `configurable` is a function that LangGraph makes anew for each task."""
_SELECTIONS = "threadglass_selections"
_TASK_IDS = re.compile(r":[^|]*|\|\d+(?=\||$)")


class Location(NamedTuple):
    """Where in a thread a task runs."""

    node: str | None
    subgraph: str
    """The namespace of the node's graph."""
    parents: Mapping[str, str]
    """By namespace, the checkpoint that the node and each graph around it started from."""


def running_configurable() -> Mapping[str, Any]:
    """Return the running node's `configurable`, or an empty one outside a graph."""
    try:
        return get_config().get("configurable", {})
    except RuntimeError:
        return {}


def location_of(configurable: Mapping[str, Any]) -> Location:
    # A task's own namespace is its graph's, and then `|node:task_id`.
    subgraph, _, task = configurable.get("checkpoint_ns", "").rpartition("|")
    # After a replay from inside a subgraph, the map names that subgraph for the rest of the run.
    parents = {
        namespace: checkpoint
        for namespace, checkpoint in configurable.get("checkpoint_map", {}).items()
        if _encloses(namespace, subgraph)
    }
    return Location(task.partition(":")[0] or None, subgraph, parents)


def _encloses(outer: str, inner: str) -> bool:
    # The namespace of a graph with `checkpointer=True` has no task ids.
    starts = (f"{outer}|", f"{_TASK_IDS.sub('', outer)}|")
    return not outer or f"{inner}|".startswith(starts)


class SelectedMessages(NamedTuple):
    """The messages that a middleware chose for a request."""

    selector: str
    messages: Sequence[BaseMessage]
    is_from_state: bool = False
    """Whether the middleware was handed the stored list, unchanged by any other hook."""

    def is_whole_request(self, sent: Sequence[BaseMessage]) -> bool:
        """Return whether only this middleware stood between the stored list and `sent`."""
        if len(sent) == len(self.messages) + 1 and sent[0].type == "system":
            sent = sent[1:]
        return self.is_from_state and list(sent) == list(self.messages)


def note_selection(selection: SelectedMessages) -> None:
    """Tell the recorder of a selection for a request of this task.

    The note is kept on the task's own function. So it ends with the task, no other task sees it,
    and it outlives the copies of `configurable` that each link of a chain is given.
    """
    read = running_configurable().get(READ_KEY)
    if selection.messages and hasattr(read, "__dict__"):
        # The caller may go on to change its list.
        kept = selection._replace(messages=tuple(selection.messages))
        vars(read).setdefault(_SELECTIONS, []).append(kept)


def selection_in(
    sent: Sequence[BaseMessage], configurable: Mapping[str, Any]
) -> SelectedMessages | None:
    """Return the selection that the request holds. A node may make other calls too."""
    selections: list[SelectedMessages] = getattr(configurable.get(READ_KEY), _SELECTIONS, [])
    for selection in reversed(selections):
        first, last = selection.messages[0], selection.messages[-1]
        if _is_among(first, sent) and _is_among(last, sent[::-1]):
            return selection
    return None


def _is_among(wanted: BaseMessage, sent: Sequence[BaseMessage]) -> bool:
    """A later hook may have edited the message, and a prompt may have it as part of its text."""
    if any(message is wanted or (wanted.id and message.id == wanted.id) for message in sent):
        return True
    return any(wanted.text in message.text for message in sent)
