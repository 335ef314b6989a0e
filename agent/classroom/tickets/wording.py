"""The ticket's names and texts in each language, and the templates that they are put into."""

from pathlib import Path
from string import Template
from typing import Any

from ..translated import Language, read_translated

_HERE = Path(__file__).parent

# These are keys of `wording.toml`, and also the names that the English page uses.
FIELDS = ("request", "category", "documents", "draft", "attempts", "verdict", "notes")
NODES = ("classifier", "drafter", "checker")


def wording(language: Language) -> dict[str, str]:
    texts: dict[str, str] = read_translated(_HERE / "wording.toml", language)
    return texts


def templates() -> dict[str, Any]:
    parts: dict[str, Any] = read_translated(_HERE / "script.toml", "en")
    return parts


def fill(template: str, language: Language, **blanks: object) -> str:
    return Template(template).substitute(wording(language), **blanks)
