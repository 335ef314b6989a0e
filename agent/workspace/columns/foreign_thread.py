"""Where a fork of another graph's thread starts.

The fork gets that thread's state as plain data. Running on the thread's own checkpoints would
build whatever classes a stranger's file names.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph, add_messages

from ... import settings
from ...checkpoints.decode import CLASS, Unreadable
from ...checkpoints.diff import changes
from ...middleware.values import ARCHIVE_FIELD, Message
from ...problems import Problem
from ...to_langchain import to_langchain
from ...values import INPUT_NODE, Step
from ..database.memory import Memory
from ..turns.agent import Graph, messages_field

_MESSAGE_BYTES = 1_000
"""What a stored message takes beside its text."""
_COPIES = 3
"""A turn stores its message list at least this many times."""


class ForkPoint:
    """The state before a turn, and what the user said from that turn on."""

    def __init__(self, steps: Sequence[Step], turn: int) -> None:
        inputs: dict[int, tuple[Step, Message]] = {}
        for step in steps:
            if step.turn >= turn and (said := _users_message(step)):
                inputs.setdefault(step.turn, (step, said))
        if not inputs:
            raise Problem(
                "From turn {turn} on, the user said nothing that could be said again.", turn=turn
            )
        first, first_said = inputs[min(inputs)]
        if first.uncertain:
            raise Problem("The state before that turn is unreadable.")

        self.later_texts = [inputs[number][1].text for number in sorted(inputs)]
        self._fields = first.fields_before
        self._messages = first.before
        if first.nodes == (INPUT_NODE,):  # An input may bring its own history.
            self._messages = tuple(message for message in first.after if message is not first_said)

        size = sum(_MESSAGE_BYTES + len(message.full_text) for message in self._messages)
        limit = settings.limits().memory_mb
        if size > limit * settings.MB:
            raise Problem("A fork can start from at most {limit} MB of messages.", limit=limit)
        self.stored_bytes = _COPIES * size

    def write_state(self, memory: Memory, thread: str, graph: Graph, *, with_fields: bool) -> None:
        """Store the state for `graph`, as the input of a first turn in which no node runs."""
        if not self._messages:
            return
        state = self._plain_fields(graph) if with_fields else {}
        types: dict[str, Any] = dict.fromkeys(state, Any)
        field = messages_field(graph)
        state[field] = [to_langchain(message) for message in self._messages]
        types[field] = Annotated[list[Any], add_messages]
        schema: Any = TypedDict("state", types)  # type: ignore[misc]
        writer: Graph = StateGraph(schema).add_edge(START, END).compile(memory.saver)
        with memory.lock(thread):
            writer.invoke(state, memory.address(thread))

    def _plain_fields(self, graph: Graph) -> dict[str, Any]:
        """Return the other fields that the graph has, without those that hold an object."""
        fields = {}
        for name, value in self._fields.items():
            # Only the original's checkpoints can tell what in an archive was deleted on purpose.
            if name in graph.channels and name != ARCHIVE_FIELD:
                with suppress(ValueError, RecursionError):
                    fields[name] = _plain(value)
        return fields


def _users_message(step: Step) -> Message | None:
    """Return the user's message that a step brought, if it brought one."""
    if INPUT_NODE not in step.nodes and not step.follows_gap:
        return None
    added = [change.message for change in changes(step.before, step.after) if not change.before]
    for message in reversed(added):
        if message.role == "user" and not message.summary and message.text.strip():
            return message
    return None


def _plain(value: Any) -> Any:
    """Return the value with LangChain's messages for ours. Raise if it holds any other object."""
    if isinstance(value, Unreadable) or (isinstance(value, dict) and CLASS in value):
        raise ValueError("not plain data")
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    if isinstance(value, Message):
        return to_langchain(value)
    return value
