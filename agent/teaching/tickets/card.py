"""The state that the nodes share, as a schema and as source to show."""

import operator
from typing import Annotated, Any, TypedDict

Document = dict[str, str]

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
    zametki: {notes}


class ChatCard(MessagesState):
    kategoriya: str
"""


def card_schema(reducer: bool, raw_documents: bool) -> Any:
    fields = {
        "zayavka": str,
        "kategoriya": str,
        "dokumenty": list[Document] if raw_documents else str,
        "chernovik": str,
        "popytki": int,
        "verdict": str,
        "zametki": Annotated[list[str], operator.add] if reducer else list[str],
    }
    return TypedDict("Card", fields)  # type: ignore[operator]


def state_source(reducer: bool, raw_documents: bool) -> str:
    """The card as runnable Python, then `MessagesState`, whose `messages` come with a reducer."""
    return _SOURCE.format(
        imports="import operator\nfrom typing import Annotated, TypedDict"
        if reducer
        else "from typing import TypedDict",
        documents="list[dict[str, str]]" if raw_documents else "str",
        notes="Annotated[list[str], operator.add]" if reducer else "list[str]",
    )
