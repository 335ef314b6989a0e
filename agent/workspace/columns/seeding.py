"""Forking a thread that another graph wrote: a new column starts from its state, as plain data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph, add_messages

from ... import settings
from ...checkpoints.decode import CLASS, Unreadable
from ...checkpoints.diff import changes
from ...middleware.values import ARCHIVE_FIELD, Message
from ...models.providers import ModelChoice
from ...problems import Problem
from ...to_langchain import to_langchain
from ...values import INPUT_NODE, Step
from ..turns.agent import Graph, messages_field
from ..turns.sending import check_sendable, send
from ..turns.workspace import Workspace
from .workbench import Column, editing

_MESSAGE_BYTES = 1_000
_COPIES = 3
"""How many times a turn stores the list, at the least."""


def fork_steps(
    workspace: Workspace, steps: Sequence[Step], turn: int, column: Column, model: ModelChoice
) -> None:
    """Add `column`, with the state from before `turn`, and say the user's lines from there on."""
    inputs = {step.turn: step for step in reversed(steps) if step.turn >= turn and _said(step)}
    if not inputs:
        raise Problem(
            "From turn {turn} on, the user said nothing that could be said again.", turn=turn
        )
    first = inputs[min(inputs)]
    if first.uncertain:
        raise Problem("The state before that turn is unreadable.")
    said = _said(first)
    earlier = first.before
    if first.nodes == (INPUT_NODE,):  # An input may bring its own history.
        earlier = tuple(message for message in first.after if message is not said)
    size = sum(_MESSAGE_BYTES + len(message.full_text) for message in earlier)
    if size > (limit := settings.limits().memory_mb) * settings.MB:
        raise Problem("A fork can start from at most {limit} MB of messages.", limit=limit)
    with editing(workspace) as workbench:
        beside = next((other for other in workbench.columns if other.thread == column.thread), None)
        column.thread = workspace.unused_thread(
            column.thread, (c.thread for c in workbench.columns)
        )
        workbench.add(column, after=beside)
        workbench.change(column.key, policy=column.policy)
        lines = (_said(inputs[number]) for number in sorted(inputs))
        requests = [workbench.request(column, line.text, model) for line in lines if line]
        check_sendable(workspace, requests)
        workspace.check_room(column.memory, column.thread, len(requests), _COPIES * size)
        graph = requests[0].agent.graph(requests[0].model, workspace.model_for)
        fields = {
            n: v for n, v in _plain_fields(first.fields_before).items() if n in graph.channels
        }
        fields = fields if column.own_agent else {}
        # Only the checkpoints that stay behind can tell what in it was deleted on purpose.
        fields.pop(ARCHIVE_FIELD, None)
        if earlier:
            _seed(workspace, column, messages_field(graph), earlier, fields)
    send(workspace, *requests)


def _said(step: Step) -> Message | None:
    """The user's message that a step brought."""
    if INPUT_NODE not in step.nodes and not step.follows_gap:
        return None
    added = (change.message for change in changes(step.before, step.after) if not change.before)
    own = [m for m in added if m.role == "user" and not m.summary and m.text.strip()]
    return own[-1] if own else None


def _seed(
    workspace: Workspace,
    column: Column,
    name: str,
    messages: Sequence[Message],
    fields: dict[str, Any],
) -> None:
    """As the input of a first turn, in which no node runs."""
    types = dict.fromkeys(fields, Any) | {name: Annotated[list[Any], add_messages]}
    state: Any = TypedDict("state", types)  # type: ignore[misc]
    memory = workspace.memory(column.memory)
    graph: Graph = StateGraph(state).add_edge(START, END).compile(memory.saver)
    with memory.lock(column.thread):
        graph.invoke(
            fields | {name: list(map(to_langchain, messages))}, memory.address(column.thread)
        )


def _plain_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An object of some class is left out: building it would run what a stranger's file names."""
    plain = {}
    for name, value in fields.items():
        with suppress(ValueError, RecursionError):
            plain[name] = _plain(value)
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, Unreadable) or (isinstance(value, dict) and CLASS in value):
        raise ValueError("not plain data")
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return to_langchain(value) if isinstance(value, Message) else value
