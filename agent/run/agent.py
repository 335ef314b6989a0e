"""What the runner is handed: a graph, and how to talk to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph

from ..models.providers import ModelChoice

Graph = CompiledStateGraph[Any, Any, Any, Any]
ModelFactory = Callable[[ModelChoice], BaseChatModel]


class Agent(ABC):
    """Its `str` is stored with each turn. A retry under another one starts at its own hooks."""

    @property
    def revision(self) -> str:
        """Tells apart agents of one `str`, such as two versions of a hook."""
        return ""

    @abstractmethod
    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        """Any graph with a message list. The runner gives it the thread's checkpointer."""

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return address

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[dict[str, str]]:  # noqa: ARG002
        """A turn's input. `earlier` gives each answered turn's question and answer."""
        return [{"role": "user", "content": text}]


def messages_field(graph: Graph) -> str:
    lists = [n for n, c in graph.channels.items() if getattr(c, "operator", None) is add_messages]
    return lists[0] if lists and "messages" not in graph.channels else "messages"


def is_async(graph: Graph) -> bool:
    """Whether it has a node that only `astream` can run."""
    nodes = [
        node
        for _, inner in (("", graph), *graph.get_subgraphs(recurse=True))
        for node in getattr(inner, "nodes", {}).values()
    ]
    return any(getattr(node.bound, "func", True) is None for node in nodes)
