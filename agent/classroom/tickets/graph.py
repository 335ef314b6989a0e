"""Classifier, drafter and checker around one card, with a bounded way back to the drafter."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..translated import Language
from .card import card_schema
from .nodes import MAX_DRAFTS, Card, Nodes
from .own_node import OwnNode


def edges(own_node: str | None = None) -> list[tuple[str, str, str | None]]:
    """Source, target, and the verdict that leads there. Running out of drafts also ends the run."""
    line = filter(None, (START, "classifier", "drafter", own_node, "checker"))
    return [
        *((source, target, None) for source, target in pairwise(line)),
        ("checker", "drafter", "dorabotat"),
        ("checker", END, "ok"),
    ]


def build_ticket_graph(
    model: BaseChatModel | None,
    *,
    language: Language,
    reducer: bool,
    raw_documents: bool,
    own: OwnNode | None = None,
    on_print: Callable[[str], object] = lambda _: None,
    checkpointer: BaseCheckpointSaver[Any] | None = None,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """The input is `{"zayavka": text}`. Without a model the nodes work by rules."""
    nodes = Nodes(model, language, raw_documents)
    graph = StateGraph(card_schema(reducer, raw_documents, own.card_field if own else None))
    # Inside the loop it runs more than once, which is when a reducer matters.
    added: list[Any] = [(own.name, own.function(on_print))] if own else []
    graph.add_sequence([nodes.classifier, nodes.drafter, *added, nodes.checker])
    graph.add_edge(START, "classifier")
    graph.add_conditional_edges("checker", _after_check, ["drafter", END])
    return graph.compile(checkpointer=checkpointer)


def _after_check(state: Card) -> str:
    return "drafter" if state["verdict"] == "dorabotat" and state["popytki"] < MAX_DRAFTS else END
