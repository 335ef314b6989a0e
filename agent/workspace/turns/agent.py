"""What the runner is handed: a graph, and how to talk to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph

from ...models.providers import ModelChoice
from ...problems import Problem
from ..database.memory import Memory
from ..database.store import Store

Graph = CompiledStateGraph[Any, Any, Any, Any]
ModelFactory = Callable[[ModelChoice], BaseChatModel]


class Agent(ABC):
    """Its `str` is stored with each turn. A retry under another one starts at its own hooks."""

    max_steps: ClassVar[int] = 200
    """`create_agent` allows 9,999, and a model that loops on a tool would spend them all."""
    takes_any_interrupt: ClassVar[bool] = False
    """If not, a turn can pause only for `HumanInTheLoopMiddleware`."""

    @property
    def revision(self) -> str:
        """Tells apart agents of one `str`, such as two versions of a hook."""
        return ""

    @abstractmethod
    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        """Any graph with a message list. The runner gives it the thread's checkpointer."""

    def attach(self, graph: Graph, memory: Memory, home: Store) -> tuple[Graph, Memory]:
        """What a turn runs, and the memory that it runs on. `home` is the workspace's store."""
        return graph, memory

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return address

    def run_context(self, graph: Graph) -> Any:
        return None

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[Any]:
        """A turn's new messages. `earlier` gives each answered turn's question and answer."""
        return [{"role": "user", "content": text}]

    def entry(self, graph: Graph, messages: list[Any], address: RunnableConfig) -> dict[str, Any]:
        return {messages_field(graph): messages}

    def fault(self, error: BaseException) -> Problem | None:
        """The cause, if the agent knows it better than the runner."""
        return None


def messages_field(graph: Graph) -> str:
    channels = graph.channels
    if "messages" in channels:
        return "messages"
    lists = [n for n, c in channels.items() if getattr(c, "operator", None) is add_messages]
    lists += [name for name in channels if "Message" in _annotation(graph, name)]
    return lists[0] if lists else "messages"


def is_async(graph: Graph) -> bool:
    """Whether it has a node or a tool that only `astream` can run."""
    runnables = [
        runnable
        for _, inner in (("", graph), *graph.get_subgraphs(recurse=True))
        for node in getattr(inner, "nodes", {}).values()
        for runnable in (node.bound, *getattr(node.bound, "tools_by_name", {}).values())
    ]
    return any(getattr(runnable, "func", True) is None for runnable in runnables)


def step_limit(graph: Graph, most: int) -> tuple[int, RunnableConfig]:
    """Return the steps that a turn may take, and the config for that. A graph's own limit holds."""
    if own := (graph.config or {}).get("recursion_limit"):
        return min(own, most), {"recursion_limit": min(own, most)}
    configs = (
        getattr(inner, "config", None) or {} for _, inner in graph.get_subgraphs(recurse=True)
    )
    lowest = min((config.get("recursion_limit", most) for config in configs), default=most)
    if lowest < most:
        return lowest, {}  # A limit in the config would overrule that subgraph's.
    return most, {"recursion_limit": most}


def _annotation(graph: Graph, field: str) -> str:
    return str(getattr(graph.builder.state_schema, "__annotations__", {}).get(field))
