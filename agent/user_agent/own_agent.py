"""The graph that `--agent` names, as an `Agent`, and the context that it runs with."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from langgraph.store.memory import InMemoryStore

from ..models.providers import ModelChoice
from ..problems import Problem
from ..workspace.database.base import Database
from ..workspace.database.memory import Memory
from ..workspace.turns.agent import Graph, ModelFactory
from .base import UsersAgent
from .loading import loaded
from .store import FactoryStore

_turn: ContextVar[tuple[Database, ExitStack] | None] = ContextVar("turn", default=None)
"""The running turn's database, and the stack that is closed when the turn ends."""


@dataclasses.dataclass(frozen=True)
class OwnAgent(UsersAgent):
    spec: str
    """The value of `--agent`, with an absolute path."""
    thread: str
    context: Mapping[str, Any]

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
        memory = self._with_state_classes(memory, loaded(self.spec).former_class_names)
        # A factory may have compiled the graph with `runtime.store`, which is ours already.
        graphs_own = None if isinstance(graph.store, FactoryStore) else graph.store
        return graph.copy({"store": loaded(self.spec).store(home, graphs_own)}), memory

    def fault(self, error: BaseException) -> Problem | None:
        problem = super().fault(error)
        return loaded(self.spec).without_secrets(problem) if problem else None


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
