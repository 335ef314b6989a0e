"""The user's graph as an `Agent` that the runner can run, and the context that it runs with."""

import copy
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.memory import InMemoryStore

from ..middleware.recorder.callback import IN_THREADGLASS
from ..models.failures import explain
from ..models.providers import ModelChoice
from ..problems import Problem
from ..workspace.database.base import Database
from ..workspace.database.faults import storage_problem
from ..workspace.database.memory import Memory
from ..workspace.database.serializer import DataClassSerializer
from ..workspace.turns.agent import Agent, Graph, ModelFactory, messages_field
from .importing import fault_in_own_code
from .inputs import field_types, graph_input
from .loading import loaded
from .store import FactoryStore

_turn: ContextVar[tuple[Database, ExitStack] | None] = ContextVar("turn", default=None)
"""The running turn's database, and the stack that is closed when the turn ends."""


@dataclasses.dataclass(frozen=True, slots=True)
class OwnAgent(Agent):
    spec: str
    """The value of `--agent`, with an absolute path."""
    thread: str
    context: Mapping[str, Any]
    """What the user is known by, such as a `user_id`.

    It goes wherever the graph may look: to its context, to `configurable` and to its input.
    """

    max_steps = 1_000
    takes_any_interrupt = True

    def __str__(self) -> str:
        return "none"  # The turn is stored as having no policy of ours.

    @property
    def revision(self) -> str:
        return loaded(self.spec).revision

    @contextmanager
    def during_turn(self, home: Database) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(_turn.reset, _turn.set((home, stack)))
            yield

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:  # noqa: ARG002
        """Return the graph. Outside `during_turn` it is only good for reading its schema."""
        agent = loaded(self.spec)
        config = self.config({"configurable": {"thread_id": self.thread}})
        with ExitStack() as this_call:
            home, stack = _turn.get() or (None, this_call)
            store = FactoryStore(agent.store(home) if home else InMemoryStore())
            try:
                return stack.enter_context(agent.open_graph(config, dict(self.context), store))
            except (Exception, SystemExit) as error:
                raise agent.explained(error) from None

    def attach(self, graph: Graph, memory: Memory, home: Database) -> tuple[Graph, Memory]:
        """Give the graph our Store, and a saver that can build the classes of its state."""
        serializer = DataClassSerializer(self.revision)
        memory = copy.copy(memory)
        memory.saver = copy.copy(memory.saver)
        memory.saver.serde = serializer.with_msgpack_allowlist(loaded(self.spec).former_class_names)
        # A factory may have compiled the graph with `runtime.store`, which is ours already.
        graphs_own = None if isinstance(graph.store, FactoryStore) else graph.store
        return graph.copy({"store": loaded(self.spec).store(home, graphs_own)}), memory

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return {"configurable": {**self.context, **address["configurable"], IN_THREADGLASS: True}}

    def run_context(self, graph: Graph) -> Any:
        """Return the context as the graph's own class, without the keys that the class lacks."""
        schema = graph.context_schema
        names = field_types(schema)
        if schema is None or names is None:
            return dict(self.context)
        try:
            return schema(**{name: value for name, value in self.context.items() if name in names})
        except (TypeError, ValueError) as error:
            without_link = str(error).partition("For further")[0]  # pydantic links to its docs.
            raise Problem(
                "The context does not fit {schema}: {cause}. Set it in the column's settings, or"
                " with --context.",
                schema=schema.__name__,
                cause=" ".join(without_link.split()),
            ) from None

    def entry(self, graph: Graph, messages: list[Any], address: RunnableConfig) -> Any:
        """Return a turn's input: the messages, and the context for state fields that are unset."""
        entry = graph_input(graph, messages, self.context)
        names = self.context.keys() & graph.channels.keys() - {messages_field(graph)}
        if names and isinstance(graph.checkpointer, BaseCheckpointSaver):
            stored = graph.checkpointer.get(address)
            # Setting a field at every turn would undo what a node wrote there.
            for name in names:
                if stored and name in stored["channel_values"]:
                    entry.pop(name, None)
        return entry

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[Any]:  # noqa: ARG002
        # Only `add_messages` would turn a dict into a message.
        return [HumanMessage(text)]

    def fault(self, error: BaseException) -> Problem | None:
        if isinstance(error, Problem | PIIDetectionError):
            return None
        problem = fault_in_own_code(error)
        if problem is None:
            if storage_problem(error):
                return None
            problem = Problem("{type}: {detail}", type=type(error).__name__, detail=str(error))
        return loaded(self.spec).without_secrets(explain(problem, ModelChoice()))


def parse_context(text: str) -> dict[str, Any]:
    """Read a context as a user types it. An empty text is an empty context."""
    try:
        context = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError):
        context = None
    if not isinstance(context, dict) or None in context.values():
        raise Problem(
            "A context is a JSON object without nulls, such as {example}.",
            example='{"user_id": "anna"}',
        )
    return context
