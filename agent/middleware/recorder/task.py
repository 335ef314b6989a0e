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


def note_selection(selector: str, selected: Sequence[BaseMessage]) -> None:
    """Tell the recorder that a middleware has chosen these messages for a request of this task.

    The note is kept on the task's own function. So it ends with the task, no other task sees it,
    and it outlives the copies of `configurable` that each link of a chain is given.
    """
    read = running_configurable().get(READ_KEY)
    if selected and hasattr(read, "__dict__"):
        vars(read).setdefault(_SELECTIONS, []).append((selector, selected[0], selected[-1]))


def selector_of(sent: Sequence[BaseMessage], configurable: Mapping[str, Any]) -> str | None:
    """Return the middleware whose selection the request holds. A node may make other calls too."""
    for selector, first, last in reversed(getattr(configurable.get(READ_KEY), _SELECTIONS, [])):
        if _is_among(first, sent) and _is_among(last, sent[::-1]):
            return str(selector)
    return None


def _is_among(wanted: BaseMessage, sent: Sequence[BaseMessage]) -> bool:
    """A later hook may have edited the message, and a prompt may have it as part of its text."""
    if any(message is wanted or (wanted.id and message.id == wanted.id) for message in sent):
        return True
    return any(wanted.text in message.text for message in sent)
