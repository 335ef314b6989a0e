"""TOML files of teaching texts, in which any value may be a table of its translations."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

Language = Literal["en", "ru"]


@cache
def read_translated(path: Path, language: Language) -> Any:
    return in_language(tomllib.loads(path.read_text(encoding="utf-8")), language)


def in_language(value: Any, language: Language) -> Any:
    if isinstance(value, list):
        return [in_language(item, language) for item in value]
    if not isinstance(value, dict):
        return value
    if value and value.keys() <= set(get_args(Language)):
        return in_language(value.get(language, next(iter(value.values()))), language)
    return {key: in_language(item, language) for key, item in value.items()}
