"""What one clause is about, and whom.

The concepts that the model knows are in `lexicon.toml`. Any other word is compared by its stem.
"""

import re
import threading
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from cachetools import LRUCache, cached

from ...middleware.text import (
    AUXILIARIES,
    FIRST_PERSON,
    FUNCTION_WORDS,
    LONGEST_WORD,
    REQUEST_WORDS,
    SECOND_PERSON,
    THE_USER,
    plain,
    stem_of,
    words_of,
)

Speaker = Literal["user", "assistant", "system", "tool"]
_Parser = TypeVar("_Parser", bound=Callable[..., "tuple[Clause, ...]"])

_ASSISTANT = "the assistant"
# An empty set takes 216 bytes and most clauses have two, so they share this one.
_NONE: frozenset[str] = frozenset()
_CACHE_BYTES = 20_000_000

_LEXICON = tomllib.loads(Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8"))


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

# These turns of phrase name a concept in none of their words.
_IDIOMS = {
    concept: re.compile(pattern, re.IGNORECASE)
    for concept, pattern in {
        "name": r"^who am i$|who i am|\bcall (?:me|him|her|it|them)\b|^кто я(?: так\w+)?$"
        r"|ко мне обращаться|(?:first|full) name",
        "home": r"(?:\bam|['’]m|\bim|\bis|\bare|\bcomes?)(?: \w+)? from\b|\bwhere\b.{,99} from$"
        r"|\b(?:я|вы|она?|родом) из\b|\bоткуда\b|^из какого|\b(?:my|your|мой|ваш) (?:city|город)",
        "age": r"(?:\bam|['’]m|\bim|\bis|\bare|['’]s) \d{1,3}$|turn(?:ed|s) \d"
        r"|\b(?:мне|вам|ему|ей) \d+$"
        r"|(?<!через )\b\w+[еуй] (?:уже |исполнилось )?\d+ (?:лет|года?)$|сколько.{,99} лет"
        r"|^мне (?:\w+дцать|\w+десят|сорок)(?: \w+)? (?:лет|года?)$",
        "job": r"for a living|^what do i do$",
        "surname": r"\b(?:last|family) name",
    }.items()
}
# These words of an idiom would give wrong terms by themselves.
_IDIOM_WORDS = re.compile(
    r"for a living|(?:last|family|first|full) name|\bcall\b|обращаться|\bлет\b|\bродом\b|\bcomes?\b"
    r"|день(?= рождения)|дата(?= рождения)|date(?= of birth)|(?<=would )like|(?<='d )like",
    re.IGNORECASE,
)
_BEFORE_NAME = re.compile(r"\b(\w+)(?:,| is| [—–-])? (?=[A-ZА-ЯЁ][a-zа-яё])")
_BESIDE = frozenset({"with", "to", "for", "about", "с", "со", "для", "про", "к"})


@dataclass(frozen=True, slots=True)
class Clause:
    """One statement or question."""

    text: str
    speaker: Speaker
    terms: frozenset[str]
    """The clause's concepts and stems, and the kinds that they are instances of."""
    words: tuple[str, ...] = ()
    owners: frozenset[str] = frozenset()
    """Whom or what the clause is about, if not the user."""
    names: frozenset[str] = frozenset()
    """The terms that are capitalized."""
    personal: bool = False
    """Whether the clause mentions the user."""
    asks: bool = False
    corrects: bool = False
    user_name: str | None = None
    antecedent: "Clause | None" = None
    """The statement that the clause's "she" or "it" points to."""


def cached_clauses(parse: _Parser) -> _Parser:
    """Cache a parser's results, because every turn reads the whole history again."""
    cache: LRUCache[Any, tuple[Clause, ...]] = LRUCache(_CACHE_BYTES, _estimated_bytes)
    return cast(_Parser, cached(cache, lock=threading.Lock())(parse))


def _estimated_bytes(clauses: tuple[Clause, ...]) -> int:
    return 5_000 + sum(600 + 25 * len(clause.text) for clause in clauses)


def analyse(
    text: str,
    speaker: Speaker,
    *,
    asks: bool = False,
    corrects: bool = False,
    name: str | None = None,
) -> Clause:
    """Work out what the text is about. `name` is the name that the text introduces, if any."""
    written = words_of(text)
    words = tuple(map(plain, written))
    personal = _mentions_the_user(text, words, speaker)
    about_assistant = not personal and _mentions_the_assistant(words, speaker, asks=asks)
    if name and not about_assistant:
        name = name[0].upper() + name[1:]
        return Clause(text, speaker, frozenset({"name"}), words, personal=True, user_name=name)
    owners = _owners(written, words, personal=personal, asks=asks)
    if about_assistant:
        owners.add(_ASSISTANT)
    return Clause(
        text,
        speaker,
        terms=_terms(text, asks=asks),
        words=words,
        owners=frozenset(owners) or _NONE,
        names=_names(written, words) or _NONE,
        personal=personal,
        asks=asks,
        corrects=corrects,
    )


def _mentions_the_user(text: str, words: tuple[str, ...], speaker: Speaker) -> bool:
    pronouns = SECOND_PERSON if speaker == "assistant" else FIRST_PERSON
    if not pronouns.isdisjoint(words) or not THE_USER.isdisjoint(words):
        return True
    return speaker == "user" and IMPLIED_I.match(text) is not None


def _mentions_the_assistant(words: tuple[str, ...], speaker: Speaker, *, asks: bool) -> bool:
    pronouns = FIRST_PERSON if speaker == "assistant" else SECOND_PERSON
    if pronouns.isdisjoint(words):
        return False
    # The "you" of "Do you know…" does not make the question one about the assistant.
    is_request = asks and (words[0] in AUXILIARIES or words[0] in REQUEST_WORDS)
    return not (is_request and words.count("you") == 1)


def _terms(text: str, *, asks: bool) -> frozenset[str]:
    terms = set(content_terms(map(plain, words_of(_IDIOM_WORDS.sub(" ", text)))))
    terms |= {concept for concept, idiom in _IDIOMS.items() if idiom.search(text)}
    if not asks:
        terms |= {KIND_OF[term] for term in terms if term in KIND_OF}
        # "My dog Rex" and "my brother is Max" give a name.
        if any(term_of(plain(word)) in BEINGS for word in _BEFORE_NAME.findall(text)):
            terms.add("name")
    return frozenset(terms)


def _names(written: list[str], words: tuple[str, ...]) -> frozenset[str]:
    """Return the terms of the capitalized words, except a concept that starts the clause."""
    names = set()
    for at, word in enumerate(words):
        is_capitalized = written[at][0].isupper() and word not in FUNCTION_WORDS
        if is_capitalized and (at > 0 or term_of(word) not in CONCEPTS):
            names.add(term_of(word))
    return frozenset(names)


def _owners(written: list[str], words: tuple[str, ...], *, personal: bool, asks: bool) -> set[str]:
    """Return the beings and the possessors that the clause is about."""
    if personal and "favourite" in map(term_of, words[:2]):
        return set()  # "I love cats" is about the user.
    owners = set()
    for at, word in enumerate(words):
        if word in _BESIDE and at > 1 and not asks:
            break  # So is "I live with my sister".
        if word in FUNCTION_WORDS:
            continue
        if term_of(word) in BEINGS or written[at].endswith(("'s", "’s")):
            owners.add(term_of(word))
    return owners
