"""The ticket graph, as a plain LangGraph script. The State page shows the text that it runs.

A visitor's text is in three parts of the script, which are never executed here: the student's node
runs in the sandbox, the model is the visitor's metered one, and the request is passed as data.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from types import CodeType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph

from ...middleware.text import is_russian
from ...models.providers import ModelChoice, langchain_name
from ...policies.build import literal
from ..translated import Language, read_translated
from .own_node import OwnNode, name_is_taken
from .ticket import Ticket
from .wording import NODES, fill, templates, wording

MAX_DRAFTS = 3

_DEFINITIONS = ("card", "search", "ask", *NODES)
_ORDER = ("card", "search", "model", "ask", *NODES, "own", "graph", "example")


class Script:
    """The script for a ticket's switches, in its language, with or without a student's node."""

    def __init__(self, ticket: Ticket, model: ModelChoice, own: OwnNode | None = None) -> None:
        """Raise `CodeProblem` if the student's code cannot be a node of this script."""
        self.language = ticket.language
        self.own = own
        self.parts = _parts(ticket, model, own)
        if own:
            plain = _parts(ticket, model, None)
            taken = (*_compiled(_joined(plain, (*_DEFINITIONS, "graph"))).co_names, "model")
            if own.name in taken:
                raise own.at_definition(name_is_taken(own.name))

    @property
    def text(self) -> str:
        return _joined(self.parts, _ORDER)

    def build(
        self, model: BaseChatModel | None, on_print: Callable[[str], object]
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """Execute the script, and return its graph. `on_print` hears the student's node."""
        names: dict[str, Any] = {"__name__": "ticket", "model": model}
        exec(_compiled(_joined(self.parts, _DEFINITIONS)), names)
        if self.own:
            # In a copy of the names, the student's node cannot hide a built-in from the others.
            names = names | {self.own.name: self.own.function(self.language, on_print)}
        exec(_compiled(self.parts["graph"]), names)
        graph: CompiledStateGraph[Any, Any, Any, Any] = names["app"]
        return graph


def edges(language: Language, own: OwnNode | None) -> list[tuple[str, str, str]]:
    """Return each edge's source, its target, and any verdict of the checker that leads along it."""
    names = wording(language)
    classifier, drafter, checker = (names[node] for node in NODES)
    # Inside the loop the student's node runs more than once, which is when a reducer matters.
    drafting = [drafter, own.name] if own else [drafter]
    order = [START, classifier, *drafting, checker]
    plain = [(source, target, "") for source, target in pairwise(order)]
    return [*plain, (checker, drafter, names["redraft"]), (checker, END, "ok")]


def _parts(ticket: Ticket, model: ModelChoice, own: OwnNode | None) -> dict[str, str]:
    language = ticket.language
    keep_found = templates()["documents"]["raw" if ticket.raw_documents else "sentence"]
    blanks = {
        "documents_type": "list[dict]" if ticket.raw_documents else "str",
        "notes_type": "Annotated[list, operator.add]" if ticket.reducer else "list",
        "own_field": f"\n    {own.field_source}" if own else "",
        "keep_found": fill(keep_found, language),
        "articles": _articles(language, _request_language(ticket)),
        "nodes_and_edges": _nodes_and_edges(language, own),
        "max_drafts": MAX_DRAFTS,
        "model_name": "" if model.is_offline else literal(langchain_name(model)),
        "request_text": literal(ticket.request),
    }
    chosen = templates() | templates()["rules" if model.is_offline else "model"]
    parts = {
        name: fill(template, language, **blanks)
        for name, template in chosen.items()
        if isinstance(template, str)
    }
    if own:
        parts["own"] = own.code
    return parts


def _nodes_and_edges(language: Language, own: OwnNode | None) -> str:
    nodes, links = [], []
    for source, target, verdict in edges(language, own):
        if not verdict:
            nodes.append(f'graph.add_node("{target}", {target})')
            start = "START" if source == START else f'"{source}"'
            links.append(f'graph.add_edge({start}, "{target}")')
    return "\n".join([*nodes, *links])


def _request_language(ticket: Ticket) -> Language:
    if not any(map(str.isalpha, ticket.request)):
        return ticket.language
    return "ru" if is_russian(ticket.request) else "en"


@cache
def _articles(language: Language, request_language: Language) -> str:
    """Return the knowledge base as a Python list, with keywords that the request can match."""
    path = Path(__file__).with_name("knowledge.toml")
    lines = ["["]
    for name, article in read_translated(path, language).items():
        topic = wording(language)[article["category"]]
        is_general = article.get("general", False)
        title, answer, deadline = (literal(article[key]) for key in ("title", "answer", "deadline"))
        words = list(map(literal, read_translated(path, request_language)[name]["keywords"]))
        rows = (", ".join(words[at : at + 7]) for at in range(0, len(words), 7))
        keywords = ",\n                  ".join(rows)
        lines += [
            f'    {{"id": "{name}", "topic": "{topic}", "general": {is_general}, "title": {title},',
            f'     "answer": {answer}, "deadline": {deadline},',
            f'     "keywords": [{keywords}]}},',
        ]
    return "\n".join([*lines, "]"])


def _joined(parts: dict[str, str], names: tuple[str, ...]) -> str:
    return "\n\n\n".join(parts[name].rstrip() for name in names if name in parts) + "\n"


@lru_cache(maxsize=32)
def _compiled(text: str) -> CodeType:
    return compile(text, "<ticket>", "exec")
