"""What a turn is run on: a graph, and how to talk to that graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph

from ...models.providers import ModelChoice
from ...problems import Problem
from ..database.base import Database
from ..database.memory import Memory

Graph = CompiledStateGraph[Any, Any, Any, Any]
ModelFactory = Callable[[ModelChoice], BaseChatModel]


class Context(dict[str, Any]):
    """A run's context. Published hooks read one by key, and others by attribute.

    Example:
        ```python
        context = Context({"user_id": "anna"})
        assert context.user_id == context["user_id"]
        ```
    """

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The context has no {name}.") from None


class Agent(ABC):
    """Builds the graph for a turn, and that graph's input.

    An agent's `str` and `revision` are stored with each turn. If a retry has another agent, the new
    agent's hooks get to see the turn's last message.
    """

    max_steps: ClassVar[int] = 200
    """`create_agent` allows 9,999, and a model that loops on a tool would spend them all."""
    takes_any_interrupt: ClassVar[bool] = False
    """If this is False, a turn can pause only for `HumanInTheLoopMiddleware`."""
    takes_logged_store: ClassVar[bool] = False
    """If this is True, the graph runs with the workspace's Store and the request's context."""

    @property
    def revision(self) -> str:
        """A name that tells apart agents with the same `str`, such as two versions of a hook."""
        return ""

    @abstractmethod
    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        """Return any graph with a message list. `run_turn` gives it the thread's checkpointer."""

    def attach(self, graph: Graph, memory: Memory, home: Database) -> tuple[Graph, Memory]:
        """Return the graph and the memory for one turn. `home` is the workspace's database."""
        return graph, memory

    def answers_at_once(self, choice: ModelChoice) -> bool:
        """Return True if nothing in a turn waits, so that streaming and threads gain nothing."""
        return False

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return address

    def run_context(self, graph: Graph) -> Any:
        return None

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[Any]:
        """Return a turn's new messages. `earlier` yields each earlier question and its answer."""
        return [{"role": "user", "content": text}]

    def entry(self, graph: Graph, messages: list[Any], address: RunnableConfig) -> dict[str, Any]:
        return {messages_field(graph): messages}

    def fault(self, error: BaseException) -> Problem | None:
        """Return the error's cause, if this agent can name it better than `run_turn` can."""
        return None


def messages_field(graph: Graph) -> str:
    """Return the name of the state's field that holds the conversation."""
    if "messages" in graph.channels:
        return "messages"
    for name, channel in graph.channels.items():
        if getattr(channel, "operator", None) is add_messages:
            return name
    annotations = getattr(graph.builder.state_schema, "__annotations__", {})
    for name in graph.channels:
        if "Message" in str(annotations.get(name)):
            return name
    return "messages"


def is_async(graph: Graph) -> bool:
    """Return True if the graph or a subgraph has a node or a tool that only `astream` can run."""
    for each in (graph, *_subgraphs(graph)):
        for node in getattr(each, "nodes", {}).values():
            tools = getattr(node.bound, "tools_by_name", {}).values()
            for runnable in (node.bound, *tools):
                if hasattr(runnable, "func") and runnable.func is None:
                    return True
    return False


def step_limit(graph: Graph, most: int) -> tuple[int, RunnableConfig]:
    """Return the steps that a turn may take, and the config for that. A graph's own limit holds."""
    if own := (graph.config or {}).get("recursion_limit"):
        limit = min(own, most)
        return limit, {"recursion_limit": limit}
    configs = [getattr(subgraph, "config", None) or {} for subgraph in _subgraphs(graph)]
    lowest = min((config.get("recursion_limit", most) for config in configs), default=most)
    if lowest < most:
        return lowest, {}  # A limit in the config would overrule that subgraph's.
    return most, {"recursion_limit": most}


def _subgraphs(graph: Graph) -> list[Any]:
    return [subgraph for _name, subgraph in graph.get_subgraphs(recurse=True)]
