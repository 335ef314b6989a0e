"""The user's graph as an `Agent` that the runner can run, and the context that it runs with."""

import copy
import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from pydantic import BaseModel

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
from .loading import loaded
from .store import LayeredStore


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

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:  # noqa: ARG002
        agent = loaded(self.spec)
        try:
            return agent.graph(self.config({"configurable": {"thread_id": self.thread}}))
        except (Exception, SystemExit) as error:
            raise agent.explained(error) from None

    def attach(self, graph: Graph, memory: Memory, home: Database) -> tuple[Graph, Memory]:
        """Give the graph our Store, and a saver that can build the classes of its state."""
        serializer = DataClassSerializer(self.revision)
        memory = copy.copy(memory)
        memory.saver = copy.copy(memory.saver)
        memory.saver.serde = serializer.with_msgpack_allowlist(loaded(self.spec).former_class_names)
        store = LayeredStore(home.agent_store, graph.store)
        return graph.copy({"store": store}), memory

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return {"configurable": {**self.context, **address["configurable"], IN_THREADGLASS: True}}

    def run_context(self, graph: Graph) -> Any:
        """Return the context as the graph's own class, without the keys that the class lacks."""
        schema = graph.context_schema
        if dataclasses.is_dataclass(schema):
            names = {field.name for field in dataclasses.fields(schema)}
        elif isinstance(schema, type) and issubclass(schema, BaseModel):
            names = set(schema.model_fields)
        else:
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

    def entry(self, graph: Graph, messages: list[Any], address: RunnableConfig) -> dict[str, Any]:
        """Return a turn's input: the messages, and the context for state fields that are unset."""
        names = self.context.keys() & graph.channels.keys()
        if names and isinstance(graph.checkpointer, BaseCheckpointSaver):
            stored = graph.checkpointer.get(address)
            if stored:  # Setting a field at every turn would undo what a node wrote there.
                names -= stored["channel_values"].keys()
        return {name: self.context[name] for name in names} | {messages_field(graph): messages}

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
