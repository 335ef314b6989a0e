"""TOML files of teaching texts, in which any value may be a table of its translations.

For example, `title = { en = "Trimming", ru = "Обрезка" }` is read as one of the two strings.
"""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

Language = Literal["en", "ru"]


@cache
def read_translated(path: Path, language: Language) -> Any:
    """Return the file's tables in one language. Callers share the result and must not change it."""
    return in_language(tomllib.loads(path.read_text(encoding="utf-8")), language)


def in_language(value: Any, language: Language) -> Any:
    """Replace each table of translations with the one in `language`, or else with its first."""
    if isinstance(value, list):
        return [in_language(item, language) for item in value]
    if not isinstance(value, dict):
        return value
    if value and all(key in get_args(Language) for key in value):
        first = next(iter(value.values()))
        return in_language(value.get(language, first), language)
    return {key: in_language(item, language) for key, item in value.items()}
