"""The user's graph, as the runner takes it."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from pydantic import BaseModel

from ..middleware.recorder.call_recorder import IN_THREADGLASS
from ..models.failures import explain
from ..models.providers import ModelChoice
from ..problems import Problem
from ..workspace.database.faults import storage_problem
from ..workspace.database.memory import Memory
from ..workspace.database.serializer import DataClassSerializer
from ..workspace.database.store import Store
from ..workspace.turns.agent import Agent, Graph, ModelFactory, messages_field
from .importing import fault_in_own_code
from .loading import loaded
from .store import LayeredStore


@dataclasses.dataclass(frozen=True, slots=True)
class OwnAgent(Agent):
    spec: str
    thread: str
    context: Mapping[str, Any]
    """It goes wherever the graph may look: its context, `configurable`, and its input."""

    max_steps = 1_000
    takes_any_interrupt = True

    def __str__(self) -> str:
        return "none"  # No policy of ours.

    @property
    def revision(self) -> str:
        return loaded(self.spec).revision

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:  # noqa: ARG002
        agent = loaded(self.spec)
        try:
            return agent.graph(self.config({"configurable": {"thread_id": self.thread}}))
        except (Exception, SystemExit) as error:
            raise agent.explained(error) from None

    def attach(self, graph: Graph, memory: Memory, home: Store) -> tuple[Graph, Memory]:
        memory = copy.copy(memory)
        memory.saver = copy.copy(memory.saver)
        memory.saver.serde = DataClassSerializer(self.revision)
        store = LayeredStore(home.agent_store, graph.store)
        return graph.copy({"store": store}), memory

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return {"configurable": {**self.context, **address["configurable"], IN_THREADGLASS: True}}

    def run_context(self, graph: Graph) -> Any:
        schema = graph.context_schema
        if dataclasses.is_dataclass(schema):
            names = {field.name for field in dataclasses.fields(schema)}
        elif isinstance(schema, type) and issubclass(schema, BaseModel):
            names = set(schema.model_fields)
        else:
            return dict(self.context)
        try:
            return schema(**{name: self.context[name] for name in names & self.context.keys()})
        except (TypeError, ValueError) as error:
            raise Problem(
                "The context does not fit {schema}: {cause}. Set it in the column's settings, or"
                " with --context.",
                schema=schema.__name__,
                cause=" ".join(str(error).partition("For further")[0].split()),
            ) from None

    def entry(self, graph: Graph, messages: list[Any], address: RunnableConfig) -> dict[str, Any]:
        names = self.context.keys() & graph.channels.keys()
        if names and isinstance(saver := graph.checkpointer, BaseCheckpointSaver):
            # Or each turn would undo what a node has written there.
            names -= stored["channel_values"].keys() if (stored := saver.get(address)) else set()
        return {name: self.context[name] for name in names} | {messages_field(graph): messages}

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[Any]:  # noqa: ARG002
        # Only `add_messages` would turn a dict into a message.
        return [HumanMessage(text)]

    def fault(self, error: BaseException) -> Problem | None:
        if isinstance(error, Problem):
            return None
        if not (problem := fault_in_own_code(error)):
            if storage_problem(error):
                return None
            problem = Problem("{type}: {detail}", type=type(error).__name__, detail=str(error))
        return loaded(self.spec).without_secrets(explain(problem, ModelChoice()))
