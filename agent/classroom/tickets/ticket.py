"""The card that the ticket graph's nodes share, and what a visitor has chosen on the State page.

The card's fields have transliterated Russian names. In order, they mean the request, its category,
the documents found, the draft, the attempts so far, the verdict and the notes.

The workspace stores a `Ticket` as JSON, so the names of these models' fields cannot change.
"""

import json
import keyword
import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ... import settings
from ...problems import Problem
from ...sandbox.faults import CodeProblem, at_line
from ...sandbox.source import prepare
from ...sandbox.workers import call_function, function_name
from ...workspace.turns.workspace import Workspace

FIELDS = ("zayavka", "kategoriya", "dokumenty", "chernovik", "popytki", "verdict", "zametki")
NODES = ("classifier", "drafter", "checker")

Document = dict[str, str]
"""An article of the knowledge base: its `id`, `title`, `answer` and `deadline`."""

MAX_NAME_CHARS = 24
MAX_UPDATE_CHARS = 10_000

# The card's other fields steer the loop, or have a shape that the built-in nodes rely on.
_WRITABLE_FIELDS = {"kategoriya": str, "chernovik": str, "zametki": list[str]}
# Our reader of checkpoints gives `messages` a meaning, and LangGraph reserves the other names.
_RESERVED = ("messages", "configurable", "checkpoint_id", "checkpoint_map", "checkpoint_ns")
_STARTER = """\
def measure(state):
    words = state["chernovik"].split()
    print("popytki:", state["popytki"])
    return {{"{field}": [len(words)]}}
"""
_SOURCE = """\
{imports}

from langgraph.graph import MessagesState


class Card(TypedDict):
    zayavka: str
    kategoriya: str
    dokumenty: {documents}
    chernovik: str
    popytki: int
    verdict: str
    zametki: {notes}{own}


class ChatCard(MessagesState):
    kategoriya: str
"""


def starter_code(field: str) -> str:
    return _STARTER.format(field=field)


class OwnNode(BaseModel):
    """A student's field on the card, and the code of the node that fills it."""

    model_config = ConfigDict(frozen=True)

    field: str = "dlina"
    reducer: bool = False
    code: str = starter_code(field)

    @property
    def field_source(self) -> str:
        annotation = "Annotated[list, operator.add]" if self.reducer else "list"
        return f"{self.field}: {annotation}"

    @property
    def name(self) -> str:
        """The name of the code's last function. Raise `CodeProblem` if it cannot name a node."""
        prepare(self.code).check_annotations(known=["Card"])
        name = function_name(self.code)
        if name in NODES or name in _RESERVED or name.startswith("__"):
            raise self._at_definition(_name_is_taken(name))
        return name

    def renamed(self, field: str) -> "OwnNode":
        """Return a copy with another field name. Unedited starter code follows the new name."""
        is_name = field.isidentifier() and not keyword.iskeyword(field)
        if not is_name or field.startswith("_") or len(field) > MAX_NAME_CHARS:
            raise Problem(
                "A field's name starts with a letter, has up to {limit} letters, digits and"
                " underscores, and is not a Python keyword.",
                limit=MAX_NAME_CHARS,
            )
        if field in FIELDS or field in _RESERVED:
            raise _name_is_taken(field)
        code = starter_code(field) if self.code == starter_code(self.field) else self.code
        return OwnNode(field=field, reducer=self.reducer, code=code)

    def function(self, on_print: Callable[[str], object]) -> Callable[[Any], Any]:
        """Return a graph node that runs the code in the sandbox and checks its update.

        `on_print` is called once for each call of the node, even if the code printed nothing.
        """

        def node(state: Any) -> Any:
            try:
                called = call_function(self.code, state)
            except CodeProblem as problem:
                on_print(problem.printed)
                raise
            on_print(called.printed)
            try:
                self._check_update(called.value)
            except Problem as problem:
                raise self._at_definition(problem) from None
            return called.value

        return node

    def _at_definition(self, cause: Problem) -> CodeProblem:
        """Return the problem, placed at the line that defines the node's function."""
        line = prepare(self.code).functions[function_name(self.code)]
        return at_line(line, cause)

    def _check_update(self, update: object) -> None:
        if update is None:
            return
        if not isinstance(update, dict):
            raise Problem(
                "A node returns a dict of the fields that it changed, or None. This one returned"
                " {kind}.",
                kind=type(update).__name__,
            )
        if len(json.dumps(update, ensure_ascii=False)) > MAX_UPDATE_CHARS:
            raise Problem("The update is over {limit} characters.", limit=MAX_UPDATE_CHARS)
        types: dict[str, Any] = {self.field: list if self.reducer else Any, **_WRITABLE_FIELDS}
        for name, value in update.items():
            if name not in types:
                raise Problem(
                    "The node returned “{name}”. Here it can write only: {fields}.",
                    name=name[:MAX_NAME_CHARS],
                    fields=", ".join(types),
                )
            expected = types[name]
            try:
                TypeAdapter(expected).validate_python(value, strict=True)
            except ValidationError:
                raise Problem(
                    "The field {name} takes {kind}, and the node returned {value}.",
                    name=name,
                    kind=expected.__name__ if isinstance(expected, type) else str(expected),
                    value=repr(value)[:60],
                ) from None


def _name_is_taken(name: str) -> Problem:
    return Problem("The name {name} is taken. Choose another.", name=name)


def card_schema(reducer: bool, raw_documents: bool, own: OwnNode | None = None) -> Any:
    """Return the card's `TypedDict` for these positions of the page's switches."""
    fields = {
        "zayavka": str,
        "kategoriya": str,
        "dokumenty": list[Document] if raw_documents else str,
        "chernovik": str,
        "popytki": int,
        "verdict": str,
        "zametki": Annotated[list[str], operator.add] if reducer else list[str],
    }
    if own:
        fields[own.field] = Annotated[list, operator.add] if own.reducer else list
    return TypedDict("Card", fields)  # type: ignore[operator]


def card_source(reducer: bool, raw_documents: bool, own: OwnNode | None = None) -> str:
    """Return the same schema as runnable Python, with an example of `MessagesState` after it."""
    imports = "from typing import TypedDict"
    if reducer or (own and own.reducer):
        imports = "import operator\nfrom typing import Annotated, TypedDict"
    return _SOURCE.format(
        imports=imports,
        documents="list[dict[str, str]]" if raw_documents else "str",
        notes="Annotated[list[str], operator.add]" if reducer else "list[str]",
        own=f"\n    {own.field_source}" if own else "",
    )


class Ticket(BaseModel):
    """The request, the switches and the student's node, which all outlive a reload."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    request: str = ""
    """An empty request stands for the page's example."""
    reducer: bool = True
    raw_documents: bool = True
    step: int = 0
    """The index of the step that the page shows."""
    own: OwnNode = OwnNode()
    """The student's node, with the code that is in the editor."""
    own_code_run: str | None = None
    """The node's code when Run was last pressed. `None` keeps the node out of the graph."""

    @property
    def own_in_graph(self) -> OwnNode | None:
        if self.own_code_run is None or not settings.may_run_code():
            return None
        return self.own.model_copy(update={"code": self.own_code_run})


def load_ticket(workspace: Workspace) -> Ticket:
    return workspace.memory().ledger.parsed("ticket", Ticket.model_validate_json) or Ticket()


def change_ticket(workspace: Workspace, new_fields: Callable[[Ticket], dict[str, Any]]) -> None:
    """Store the fields that `new_fields` returns. It is given the ticket as stored now, under the
    workspace's lock, so that two tabs cannot undo each other's changes."""
    with workspace.editing:
        ticket = load_ticket(workspace)
        ticket = ticket.model_copy(update=new_fields(ticket))
        workspace.memory().ledger.save_document("ticket", ticket.model_dump_json())
