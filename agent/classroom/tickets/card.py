"""The card, which is the state that the graph's nodes share: its schema, and its source to show.

The fields have transliterated Russian names. In order, they mean the request, its category, the
documents found, the draft, the attempts so far, the verdict and the notes.
"""

import operator
from typing import Annotated, Any, NamedTuple, TypedDict

FIELDS = ("zayavka", "kategoriya", "dokumenty", "chernovik", "popytki", "verdict", "zametki")
NODES = ("classifier", "drafter", "checker")

Document = dict[str, str]
"""An article of the knowledge base: its `id`, `title`, `answer` and `deadline`."""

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


class OwnField(NamedTuple):
    """The field that a student adds to the card."""

    name: str
    has_reducer: bool

    @property
    def source(self) -> str:
        annotation = "Annotated[list, operator.add]" if self.has_reducer else "list"
        return f"{self.name}: {annotation}"


def card_schema(reducer: bool, raw_documents: bool, own: OwnField | None = None) -> Any:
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
        fields[own.name] = Annotated[list, operator.add] if own.has_reducer else list
    return TypedDict("Card", fields)  # type: ignore[operator]


def card_source(reducer: bool, raw_documents: bool, own: OwnField | None = None) -> str:
    """Return the same schema as runnable Python, with an example of `MessagesState` after it."""
    imports = "from typing import TypedDict"
    if reducer or (own and own.has_reducer):
        imports = "import operator\nfrom typing import Annotated, TypedDict"
    return _SOURCE.format(
        imports=imports,
        documents="list[dict[str, str]]" if raw_documents else "str",
        notes="Annotated[list[str], operator.add]" if reducer else "list[str]",
        own=f"\n    {own.source}" if own else "",
    )
