"""The three nodes. Each works by rules, or asks a model if it has one."""

import inspect
import json
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage

from ...middleware.messages import text_of
from ..translated import Language, read_translated
from .card import Document
from .knowledge import find_documents, guess_category

MAX_DRAFTS = 3
NODES = ("classifier", "drafter", "checker")
_WORDING = Path(__file__).with_name("wording.toml")

# Not the TypedDict: which one it is depends on the switches.
Card = Any
Update = dict[str, Any]

_CATEGORY_NAMES = {
    "payment": r"payment|billing|оплат|плат[её]ж",
    "support": r"tech|support|тех|поддержк",
    "sales": r"sale|продаж",
}
_OK = r"\b(?:ok|okay|ок|окей|approved|принято)\b"
_REDRAFT = r"\b(?:dorabot\w*|доработ\w*|redraft|revise|(?:not|не) (?:ok\w*|ок|approved|принято))\b"


@dataclass(frozen=True, slots=True)
class Nodes:
    model: BaseChatModel | None
    language: Language
    raw_documents: bool

    def classifier(self, state: Card) -> Update:
        request = state["zayavka"]
        category = guess_category(request)
        note = "classified" if category else "defaulted"
        if self.model:
            named = _category_in(_ask(self.model, self._say("classify_prompt"), request))
            note = "classified" if named else "classified_by_rules"
            category = named or category
        category = category or "support"
        found = find_documents(request, category, self.language)
        titles = ", ".join(self._say("title", **document) for document in found)
        update = _changed(
            state,
            self._say(note, category=self._say(category), count=len(found)),
            kategoriya=self._say(category),
            dokumenty=found if self.raw_documents else self._say("sentence", titles=titles),
        )
        # A second ticket on the same thread gets its own attempts.
        return {**update, "popytki": 0} if state.get("popytki") else update

    def drafter(self, state: Card) -> Update:
        number = state.get("popytki", 0) + 1
        # With or without a reducer, the checker's note is the last one.
        remark = state["zametki"][-1] if number > 1 else ""
        note = "drafted" if _documents(state) else "drafted_blind"
        draft = ""
        if self.model:
            earlier = {"chernovik": state["chernovik"], "zametki": [remark]} if remark else {}
            draft = _ask(self.model, self._say("draft_prompt"), _ticket(state, **earlier))
            note = note if draft else "drafted_by_rules"
        draft = draft or self._draft_by_rules(state, remark)
        note = self._say(note, number=number, ids=_ids(state))
        return _changed(state, note, chernovik=draft, popytki=number)

    def checker(self, state: Card) -> Update:
        fault = self._model_fault(self.model, state) if self.model else self._rule_fault(state)
        if not _documents(state):
            # Even a model's approval is worth nothing without facts to compare.
            fault = " ".join(filter(None, (fault, self._say("unverifiable"))))
        if not fault:
            return _changed(state, self._say("approved", ids=_ids(state)), verdict="ok")
        if state["popytki"] >= MAX_DRAFTS:
            fault += " " + self._say("gave_up", limit=MAX_DRAFTS)
        return _changed(state, fault, verdict="dorabotat")

    def _say(self, sentence: str, /, **values: object) -> str:
        return str(read_translated(_WORDING, self.language)[sentence]).format(**values)

    def _draft_by_rules(self, state: Card, remark: str) -> str:
        """Gives the answers, and promises a deadline only once the checker has asked for it."""
        parts = [self._say("greeting")]
        for document in _documents(state):
            parts.append(self._say("cited", **document))
            if document["deadline"] in remark:
                parts.append(self._say("deadline", **document))
        if not _documents(state):
            parts.append(self._say("vague", sentence=state["dokumenty"]))
        return " ".join(parts)

    def _rule_fault(self, state: Card) -> str:
        missing = [
            f"{document[field]} ({document['id']}, {field})"
            for document in _documents(state)
            for field in ("id", "deadline")
            if document[field] not in state["chernovik"]
        ]
        return self._say("missing", facts="; ".join(missing)) if missing else ""

    def _model_fault(self, model: BaseChatModel, state: Card) -> str:
        ticket = _ticket(state, chernovik=state["chernovik"])
        answer = _ask(model, self._say("check_prompt"), ticket)
        opens_with_ok = re.match(rf"\W*{_OK}[^\w\n]*(?:\n|$)", answer, re.IGNORECASE)
        if not opens_with_ok and re.search(_REDRAFT, answer, re.IGNORECASE):
            remark = re.sub(rf"^\W*(?:\w+:\W*)?{_REDRAFT}[\s*.,:—-]*", "", answer, flags=re.I)
            return self._say("rejected", remark=remark).strip()
        return "" if re.search(_OK, answer, re.IGNORECASE) else self._say("no_verdict")


def node_source(name: str) -> str:
    """A node's own code, and that of the function which makes its update."""
    parts = (getattr(Nodes, name), _changed)
    return "\n\n".join(textwrap.dedent(inspect.getsource(part)) for part in parts)


def _changed(state: Card, note: str, **fields: Any) -> Update:
    update = {name: value for name, value in fields.items() if state.get(name) != value}
    return {**update, "zametki": [note]}


def _documents(state: Card) -> list[Document]:
    """A finished sentence cannot be turned back into the documents that it was made from."""
    found = state["dokumenty"]
    return found if isinstance(found, list) else []


def _ids(state: Card) -> str:
    return ", ".join(document["id"] for document in _documents(state))


def _ticket(state: Card, **more: Any) -> str:
    fields = {name: state[name] for name in ("zayavka", "kategoriya", "dokumenty")}
    return json.dumps(fields | more, ensure_ascii=False)


def _ask(model: BaseChatModel, instruction: str, text: str) -> str:
    answer = model.invoke([SystemMessage(instruction), HumanMessage(text)])
    # Local reasoning models put their thoughts in the text.
    return text_of(answer.content).rpartition("</think>")[2].strip()


def _category_in(answer: str) -> str | None:
    named = [
        (match.start(), category)
        for category, pattern in _CATEGORY_NAMES.items()
        if (match := re.search(rf"(?<!\bnot )(?<!\bне )\b(?:{pattern})", answer, re.IGNORECASE))
    ]
    return min(named)[1] if named else None
