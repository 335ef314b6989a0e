"""The concepts that the offline model knows. Any other word is compared by its stem."""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ...middleware.text import (
    FUNCTION_WORDS,
    LONGEST_WORD,
    stem_of,
)

_LEXICON = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LISTS = {name: word_set(words) for name, words in _LEXICON["words"].items()}
_PRESENT_TENSE = dict(pair.split(">") for pair in _LISTS["irregular"])
SWAPS = dict(pair.replace("_", " ").split(">") for pair in _LISTS["swaps"])
NUMERALS = _LISTS["numerals"]
NEGATIONS = word_set("not don't dont doesn't never не")
BEINGS = frozenset(_LEXICON["beings"])
TOPICS = frozenset(_LEXICON["topics"])
CONCEPTS = BEINGS | TOPICS
ONE_VALUE = word_set("name surname home age job birthday order phone email")
"""The topics in which a later statement replaces an earlier one."""

# Russian drops "я" before a verb whose ending says as much.
IMPLIED_I = re.compile(
    r"(?:теперь |сейчас |недавно )?"
    r"(?=(?:\w{2,}(?:[ая]ю|[ую]сь|ился|илась|[ае]хала?)|живу|люблю)\b)",
    re.IGNORECASE,
)
TIME = re.compile(
    r"\d|\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|tonight|noon|morning"
    r"|evening|week|month|year|january|february|march|april|may|june|july|august|september"
    r"|october|november|december|spring|summer|autumn|winter|понедельник|вторник|сред[ау]|четверг"
    r"|пятниц|суббот|воскресень|завтра|послезавтра|сегодня|вчера|утр|вечер|недел|месяц|январ|феврал"
    r"|март|апрел|ма[йяе]\b|июн|июл|август|сентябр|октябр|ноябр|декабр|весн|летом|осен|зим)",
    re.IGNORECASE,
)

_CONCEPT_BY_STEM: dict[str, str] = {
    stem_of(word): concept
    for concept, words in (_LEXICON["beings"] | _LEXICON["topics"]).items()
    for word in (concept, *words.split())
}


@lru_cache(maxsize=20_000)
def term_of(word: str) -> str:
    """Return the concept that a plain word names, or else the word's stem."""
    if word in _LISTS["false_friends"] or len(word) > LONGEST_WORD or not word[0].isalpha():
        return word
    stem = stem_of(_PRESENT_TENSE.get(word, word))
    return _CONCEPT_BY_STEM.get(stem, stem)


def content_terms(words: Iterable[str]) -> frozenset[str]:
    """Return the terms of those plain words that are not function words."""
    return frozenset(term_of(word) for word in words if word not in FUNCTION_WORDS)


KIND_OF = {
    term_of(word): kind for kind, words in _LEXICON["instances"].items() for word in words.split()
}
"""The concept of which a term is an instance, such as "pet" for "cat"."""
