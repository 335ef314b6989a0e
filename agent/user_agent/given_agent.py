"""A graph object that a user's own program hands over, as an `Agent`."""

import secrets
from collections.abc import Mapping
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from ..models.providers import ModelChoice
from ..problems import Problem
from ..workspace.database.base import Database
from ..workspace.database.memory import Memory
from ..workspace.turns.agent import Graph, ModelFactory
from .base import UsersAgent
from .importing import is_library
from .inputs import check_input
from .store import LayeredStore


class GivenAgent(UsersAgent):
    def __init__(self, graph: object, context: Mapping[str, Any]) -> None:
        if isinstance(graph, StateGraph):
            graph = graph.compile()
        if not isinstance(graph, Pregel):
            raise Problem("A {type} is not a LangGraph graph.", type=type(graph).__name__)
        check_input(graph)
        self._graph: Graph = graph
        self._revision = secrets.token_hex(4)
        self.context = context

    @property
    def revision(self) -> str:
        """Each graph has its own, since its state's classes may be newer than the last one's."""
        return self._revision

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:  # noqa: ARG002
        return self._graph

    def attach(self, graph: Graph, memory: Memory, home: Database) -> tuple[Graph, Memory]:
        store = LayeredStore(home.agent_store, graph.store)
        return graph.copy({"store": store}), self._with_state_classes(memory)

    def _is_own_file(self, path: str) -> bool:
        return not is_library(path)
