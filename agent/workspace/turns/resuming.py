"""Going on from a turn that stopped midway, perhaps in another graph."""

from collections.abc import Sequence

from langchain_core.runnables import RunnableConfig

from ...middleware.values import Message
from ...values import INPUT_NODE, Step
from .agent import Graph, messages_field

NOT_RUN = "This call was not run: its turn did not finish."


def can_go_on(graph: Graph, steps: Sequence[Step]) -> bool:
    """Whether the graph has the nodes that were due."""
    return all(node in graph.nodes for step in steps[-1:] for node in step.next_nodes)


def reroute(graph: Graph, address: RunnableConfig, steps: Sequence[Step], is_new: bool) -> None:
    """Let another graph take over after the last new message, so that its own hooks see that."""
    if not steps or not steps[-1].next_nodes:
        return
    has_open_calls = bool(missing_results(steps[-1].after))
    if can_go_on(graph, steps) and (has_open_calls or not is_new):
        return
    # Not from the turn's start: a model that has spoken is not asked again.
    speakers = (
        node
        for step in reversed(steps)
        if step.after and step.after[-1].id not in {message.id for message in step.before}
        for node in step.nodes
    )
    node = next((node for node in speakers if node in graph.nodes), INPUT_NODE)
    graph.update_state(address, {messages_field(graph): []}, as_node=node)


def missing_results(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Providers reject a history in which a call has no result, in every later turn too."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            waiting = (call.id for call in message.tool_calls if call.id not in answered)
            return [{"role": "tool", "tool_call_id": id_, "content": NOT_RUN} for id_ in waiting]
        answered.add(message.tool_call_id)
    return []
