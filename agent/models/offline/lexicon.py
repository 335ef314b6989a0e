"""Words as `lexicon.toml` knows them. All others are compared by their stems."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import snowballstemmer

_LEXICON = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_WORD = re.compile(r"\w+(?:['’@.:/-]\w+)*")
_CONTRACTION = re.compile(r"'(?:s|m|re|ve|ll|d)$")
_CYRILLIC = re.compile("[а-яё]", re.IGNORECASE)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LISTS = {name: word_set(words) for name, words in _LEXICON["words"].items()}
FIRST_PERSON = _LISTS["first_person"]
SECOND_PERSON = _LISTS["second_person"]
THIRD_PERSON = _LISTS["third_person"]
THE_USER = _LISTS["the_user"]
PERSONS = FIRST_PERSON | SECOND_PERSON | THIRD_PERSON | THE_USER
ASKING = _LISTS["asking"]
AUXILIARY = _LISTS["auxiliary"]
REQUESTS = _LISTS["requests"]
NUMERALS = _LISTS["numerals"]
PLACE_PREPOSITIONS = _LISTS["place_prepositions"]
PREPOSITIONS = PLACE_PREPOSITIONS | _LISTS["other_prepositions"]
FUNCTION_WORDS = _LISTS["other_function_words"].union(
    PERSONS, ASKING, AUXILIARY, PREPOSITIONS, REQUESTS - {"name"}
)
SWAPS = dict(pair.replace("_", " ").split(">") for pair in _LISTS["swaps"])
_IRREGULAR = dict(pair.split(">") for pair in _LISTS["irregular"])
BEINGS, TOPICS = frozenset(_LEXICON["beings"]), frozenset(_LEXICON["topics"])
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


def is_russian(text: str) -> bool:
    return _CYRILLIC.search(text) is not None


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def plain(word: str) -> str:
    """The word as the lexicon spells it."""
    return _CONTRACTION.sub("", word.lower().replace("ё", "е").replace("’", "'"))


def _stem(word: str) -> str:
    # A stemmer holds the word it works on, so threads cannot share one.
    return str(snowballstemmer.stemmer("russian" if is_russian(word) else "english").stemWord(word))


_CONCEPT_OF: Mapping[str, str] = {
    _stem(word): concept
    for concept, words in (_LEXICON["beings"] | _LEXICON["topics"]).items()
    for word in (concept, *words.split())
}


@lru_cache(maxsize=20_000)
def term_of(word: str) -> str:
    """The concept that a plain word names, or else its stem."""
    if word in _LISTS["false_friends"] or len(word) > 40 or not word[0].isalpha():
        return word
    stem = _stem(_IRREGULAR.get(word, word))
    return _CONCEPT_OF.get(stem, stem)


def content_terms(words: Iterable[str]) -> frozenset[str]:
    """Of plain words."""
    return frozenset(term_of(word) for word in words if word not in FUNCTION_WORDS)


KIND_OF = {term_of(w): kind for kind, words in _LEXICON["instances"].items() for w in words.split()}
