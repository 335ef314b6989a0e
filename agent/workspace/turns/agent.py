"""What a turn is run on: a graph, and how to talk to that graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, ClassVar, NotRequired, Required, get_args, get_origin

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from ...models.providers import ModelChoice
from ...problems import Problem
from ..database.base import Database
from ..database.memory import Memory

Graph = Pregel[Any, Any, Any, Any]
"""A compiled `StateGraph` or an `@entrypoint`."""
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

    def during_turn(self, home: Database) -> AbstractContextManager[object]:
        """Return a block to hold from before `graph` until the turn has ended."""
        return nullcontext()

    @abstractmethod
    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        """Return the graph. `run_turn` gives it the thread's checkpointer."""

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

    def entry(self, graph: Graph, messages: list[Any], address: RunnableConfig) -> Any:
        return {messages_field(graph): messages}

    def fault(self, error: BaseException) -> Problem | None:
        """Return the error's cause, if this agent can name it better than `run_turn` can."""
        return None


def messages_field(graph: Graph) -> str:
    """Return the name of the state's field that holds the conversation."""
    if "messages" in graph.channels or not isinstance(graph, CompiledStateGraph):
        return "messages"
    for name, channel in graph.channels.items():
        if getattr(channel, "operator", None) is add_messages:
            return name
    annotations = getattr(graph.builder.state_schema, "__annotations__", {})
    for name in graph.channels:
        if "Message" in str(annotations.get(name)):
            return name
    return "messages"


def schema_fields(graph: CompiledStateGraph[Any, Any, Any, Any], schema: Any) -> dict[str, Any]:
    """Return the type of each field in the graph's input, output or state schema."""
    channels = graph.builder.schemas[schema]
    return {name: getattr(channel, "ValueType", None) for name, channel in channels.items()}


def is_text(kind: Any) -> bool:
    """Return True for the type `str`, optional or not."""
    if get_origin(kind) in (Annotated, Required, NotRequired):
        return is_text(get_args(kind)[0])
    return kind in (str, str | None)


def output_fields(graph: Graph) -> list[str]:
    """Return the fields that hold the graph's reply, or none if its message list does."""
    if not isinstance(graph, CompiledStateGraph):
        return [END]
    fields = schema_fields(graph, graph.builder.output_schema)
    if messages_field(graph) in fields:
        return []
    # The output may repeat fields of the input, which are no reply.
    inputs = schema_fields(graph, graph.builder.input_schema)
    new = [name for name in fields if name not in inputs]
    texts = [name for name in new if is_text(fields[name])]
    if len(texts) == 1:
        return texts
    return [] if messages_field(graph) in graph.channels else new or list(fields)


def is_async(graph: Graph) -> bool:
    """Return True if the graph or a subgraph has a node, a tool or an edge that needs `astream`."""
    runnables: list[Any] = []
    for each in (graph, *_subgraphs(graph)):
        for node in getattr(each, "nodes", {}).values():
            runnables += [node.bound, *getattr(node.bound, "tools_by_name", {}).values()]
        if isinstance(each, CompiledStateGraph):
            for branches in each.builder.branches.values():
                runnables += [branch.path for branch in branches.values()]
    return any(hasattr(runnable, "func") and runnable.func is None for runnable in runnables)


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
