"""Classifier, drafter and checker around one card, with a bounded way back to the drafter."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..translated import Language
from .card import card_schema
from .nodes import MAX_DRAFTS, Card, Nodes

EDGES: tuple[tuple[str, str, str | None], ...] = (
    (START, "classifier", None),
    ("classifier", "drafter", None),
    ("drafter", "checker", None),
    ("checker", "drafter", "dorabotat"),
    ("checker", END, "ok"),
)
"""Source, target, and the verdict that leads there. Running out of drafts also leads to the end."""


def build_ticket_graph(
    model: BaseChatModel | None,
    *,
    language: Language,
    reducer: bool,
    raw_documents: bool,
    checkpointer: BaseCheckpointSaver[Any] | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """The input is `{"zayavka": text}`. Without a model the nodes work by rules."""
    nodes = Nodes(model, language, raw_documents)
    graph = StateGraph(card_schema(reducer, raw_documents))
    graph.add_sequence([nodes.classifier, nodes.drafter, nodes.checker])
    graph.add_edge(START, "classifier")
    graph.add_conditional_edges("checker", _after_check, ["drafter", END])
    return graph.compile(checkpointer=checkpointer)


def _after_check(state: Card) -> str:
    return "drafter" if state["verdict"] == "dorabotat" and state["popytki"] < MAX_DRAFTS else END
