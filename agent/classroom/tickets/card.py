"""The state that the nodes share, as a schema and as source to show."""

import operator
from typing import Annotated, Any, TypedDict

Document = dict[str, str]
OwnField = tuple[str, bool]
"""A student's field: its name, and whether it has a reducer."""

FIELDS = ("zayavka", "kategoriya", "dokumenty", "chernovik", "popytki", "verdict", "zametki")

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


def card_schema(reducer: bool, raw_documents: bool, own: OwnField | None = None) -> Any:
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
        fields[own[0]] = Annotated[list, operator.add] if own[1] else list
    return TypedDict("Card", fields)  # type: ignore[operator]


def state_source(reducer: bool, raw_documents: bool, own: OwnField | None = None) -> str:
    """The card as runnable Python, then `MessagesState`, whose `messages` come with a reducer."""
    return _SOURCE.format(
        imports="import operator\nfrom typing import Annotated, TypedDict"
        if reducer or (own and own[1])
        else "from typing import TypedDict",
        documents="list[dict[str, str]]" if raw_documents else "str",
        notes="Annotated[list[str], operator.add]" if reducer else "list[str]",
        own=f"\n    {field_source(own)}" if own else "",
    )


def field_source(own: OwnField) -> str:
    name, has_reducer = own
    return f"{name}: {'Annotated[list, operator.add]' if has_reducer else 'list'}"
