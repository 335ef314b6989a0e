"""The ticket graph: a classifier, a drafter and a checker that can send the draft back.

Each node asks a model if it has one, and otherwise works by rules. The State page shows the nodes'
source to students, and `wording.toml` holds everything that the nodes write.
"""

import inspect
import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ...analysis.matching import mentions
from ..translated import Language, read_translated
from .knowledge import find_documents, guess_category
from .ticket import Document, OwnNode, card_schema

MAX_DRAFTS = 3
_WORDING = Path(__file__).with_name("wording.toml")

# The card's TypedDict depends on the page's switches, so no static type can name it.
Card = Any
Update = dict[str, Any]

# A model may answer in either language, and with words around the answer.
_CATEGORY_NAMES = {
    "payment": r"payment|billing|оплат|плат[её]ж",
    "support": r"tech|support|тех|поддержк",
    "sales": r"sale|продаж",
}
_OK = r"\b(?:ok|okay|ок|окей|approved|принято)\b"
_REDRAFT = r"\b(?:dorabot\w*|доработ\w*|redraft|revise|(?:not|не) (?:ok\w*|ок|approved|принято))\b"
_FIRST_LINE_IS_OK = rf"\W*{_OK}[^\w\n]*(?:\n|$)"
_LEADING_REDRAFT = rf"^\W*(?:\w+:\W*)?{_REDRAFT}[\s*.,:—-]*"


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
    """Return the compiled graph, whose input is `{"zayavka": text}`."""
    nodes = _TicketNodes(model, language, raw_documents)
    sequence: list[Any] = [nodes.classifier, nodes.drafter]
    if own:
        # Inside the loop the student's node runs more than once, which is when a reducer matters.
        sequence.append((own.name, own.function(on_print)))
    sequence.append(nodes.checker)

    graph = StateGraph(card_schema(reducer, raw_documents, own))
    graph.add_sequence(sequence)
    graph.add_edge(START, "classifier")
    graph.add_conditional_edges("checker", _after_checker, ["drafter", END])
    return graph.compile(checkpointer=checkpointer)


def _after_checker(state: Card) -> str:
    if state["verdict"] == "dorabotat" and state["popytki"] < MAX_DRAFTS:
        return "drafter"
    return END


def edges(own_node: str | None = None) -> list[tuple[str, str, str]]:
    """Return each edge's source, its target, and any verdict of the checker that leads along it."""
    drafting = ["drafter", own_node] if own_node else ["drafter"]
    order = [START, "classifier", *drafting, "checker"]
    plain = [(source, target, "") for source, target in pairwise(order)]
    return [*plain, ("checker", "drafter", "dorabotat"), ("checker", END, "ok")]


def node_source(name: str) -> str:
    """Return a node's source, followed by the source of the function that makes its update."""
    functions = (getattr(_TicketNodes, name), _update)
    return "\n\n".join(textwrap.dedent(inspect.getsource(function)) for function in functions)


@dataclass(frozen=True, slots=True)
class _TicketNodes:
    model: BaseChatModel | None
    language: Language
    raw_documents: bool

    def classifier(self, state: Card) -> Update:
        request = state["zayavka"]
        category, note = self._classify(request)
        found = find_documents(request, category, self.language)
        update = _update(
            state,
            self._text(note, category=self._text(category), count=len(found)),
            kategoriya=self._text(category),
            dokumenty=found if self.raw_documents else self._as_sentence(found),
        )
        if state.get("popytki"):
            # A second ticket on the same thread gets its own attempts.
            update["popytki"] = 0
        return update

    def drafter(self, state: Card) -> Update:
        number = state.get("popytki", 0) + 1
        # With or without a reducer, the checker's note is the last one.
        remark = state["zametki"][-1] if number > 1 else ""
        note = "drafted" if _documents(state) else "drafted_blind"
        if self.model is None:
            draft = self._draft_by_rules(state, remark)
        else:
            draft = self._draft_by_model(self.model, state, remark)
            if not draft:
                draft, note = self._draft_by_rules(state, remark), "drafted_by_rules"
        note = self._text(note, number=number, ids=_document_ids(state))
        return _update(state, note, chernovik=draft, popytki=number)

    def checker(self, state: Card) -> Update:
        if self.model is None:
            objections = self._objections_by_rules(state)
        else:
            objections = self._objections_by_model(self.model, state)
        if not _documents(state):
            # Even a model's approval is worth nothing without facts to compare.
            objections.append(self._text("unverifiable"))
        if not objections:
            return _update(state, self._text("approved", ids=_document_ids(state)), verdict="ok")
        if state["popytki"] >= MAX_DRAFTS:
            objections.append(self._text("gave_up", limit=MAX_DRAFTS))
        return _update(state, " ".join(objections), verdict="dorabotat")

    def _text(self, key: str, /, **values: object) -> str:
        """Return a text of `wording.toml`, with its blanks filled."""
        return str(read_translated(_WORDING, self.language)[key]).format(**values)

    def _classify(self, request: str) -> tuple[str, str]:
        """Return the category, and the key of the note that says how it was chosen."""
        guessed = guess_category(request)
        if self.model is None:
            return (guessed, "classified") if guessed else ("support", "defaulted")
        named = _category_in(_ask(self.model, self._text("classify_prompt"), request))
        if named:
            return named, "classified"
        return guessed or "support", "classified_by_rules"

    def _as_sentence(self, documents: list[Document]) -> str:
        titles = ", ".join(self._text("title", **document) for document in documents)
        return self._text("sentence", titles=titles)

    def _draft_by_rules(self, state: Card, remark: str) -> str:
        """Quote each answer. A deadline is added only when the checker's remark asks for it."""
        parts = [self._text("greeting")]
        for document in _documents(state):
            parts.append(self._text("cited", **document))
            if mentions(remark, document["deadline"]):
                parts.append(self._text("deadline", **document))
        if not _documents(state):
            parts.append(self._text("vague", sentence=state["dokumenty"]))
        return " ".join(parts)

    def _draft_by_model(self, model: BaseChatModel, state: Card, remark: str) -> str:
        rejected = {"chernovik": state["chernovik"], "zametki": [remark]} if remark else {}
        return _ask(model, self._text("draft_prompt"), _ticket_json(state, **rejected))

    def _objections_by_rules(self, state: Card) -> list[str]:
        missing = []
        for document in _documents(state):
            for field in ("id", "deadline"):
                if not mentions(state["chernovik"], document[field]):
                    missing.append(f"{document[field]} ({document['id']}, {field})")
        return [self._text("missing", facts="; ".join(missing))] if missing else []

    def _objections_by_model(self, model: BaseChatModel, state: Card) -> list[str]:
        ticket = _ticket_json(state, chernovik=state["chernovik"])
        answer = _ask(model, self._text("check_prompt"), ticket)
        if re.match(_FIRST_LINE_IS_OK, answer, re.IGNORECASE):
            return []
        if re.search(_REDRAFT, answer, re.IGNORECASE):
            remark = re.sub(_LEADING_REDRAFT, "", answer, flags=re.IGNORECASE)
            return [self._text("rejected", remark=remark).strip()]
        if re.search(_OK, answer, re.IGNORECASE):
            return []
        return [self._text("no_verdict")]


def _update(state: Card, note: str, **fields: Any) -> Update:
    """Return the note, and those of the fields that have changed."""
    changed = {name: value for name, value in fields.items() if state.get(name) != value}
    return {**changed, "zametki": [note]}


def _documents(state: Card) -> list[Document]:
    """Return the card's documents, or none if the classifier has made a sentence of them."""
    documents = state["dokumenty"]
    return documents if isinstance(documents, list) else []


def _document_ids(state: Card) -> str:
    return ", ".join(document["id"] for document in _documents(state))


def _ticket_json(state: Card, **more_fields: Any) -> str:
    fields = {name: state[name] for name in ("zayavka", "kategoriya", "dokumenty")}
    return json.dumps(fields | more_fields, ensure_ascii=False)


def _ask(model: BaseChatModel, instruction: str, text: str) -> str:
    answer = model.invoke([SystemMessage(instruction), HumanMessage(text)])
    # Local reasoning models put their thoughts in the text, ahead of the answer.
    return answer.text.split("</think>")[-1].strip()


def _category_in(answer: str) -> str | None:
    """Return the first category that a model's answer names without a "not" before it."""
    positions = {}
    for category, names in _CATEGORY_NAMES.items():
        if match := re.search(rf"(?<!\bnot )(?<!\bне )\b(?:{names})", answer, re.IGNORECASE):
            positions[category] = match.start()
    return min(positions, key=lambda category: positions[category], default=None)
