"""How any graph of a user's is talked to: its config, its context and its input."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from ..middleware.recorder.callback import IN_THREADGLASS
from ..models.failures import explain
from ..models.providers import ModelChoice
from ..problems import Problem
from ..workspace.database.faults import storage_problem
from ..workspace.database.memory import Memory
from ..workspace.database.serializer import DataClassSerializer
from ..workspace.turns.agent import Agent, Graph, messages_field
from .importing import fault_in_own_code, is_in_project
from .inputs import field_types, graph_input


class UsersAgent(Agent):
    context: Mapping[str, Any]
    """What the user is known by, such as a `user_id`.

    It goes wherever the graph may look: to its context, to `configurable` and to its input.
    """

    max_steps = 1_000
    takes_any_interrupt = True

    def __str__(self) -> str:
        return "none"  # The turn is stored as having no policy of ours.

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
        problem = fault_in_own_code(error, self._is_own_file)
        if problem is None:
            if storage_problem(error):
                return None
            problem = Problem("{type}: {detail}", type=type(error).__name__, detail=str(error))
        return explain(problem, ModelChoice())

    def _is_own_file(self, path: str) -> bool:
        return is_in_project(path)

    def _with_state_classes(
        self, memory: Memory, former_names: Iterable[tuple[str, str]] = ()
    ) -> Memory:
        """Return the memory with a saver that can build the classes of the graph's state."""
        memory = copy.copy(memory)
        memory.saver = copy.copy(memory.saver)
        memory.saver.serde = DataClassSerializer(self.revision).with_msgpack_allowlist(
            [*former_names]
        )
        return memory
