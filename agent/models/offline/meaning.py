"""What one clause is about, and whom."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from cachetools import LRUCache, cached

from . import lexicon
from .lexicon import plain, term_of, words_of

Speaker = Literal["user", "assistant", "system", "tool"]
Reader = TypeVar("Reader", bound=Callable[..., "tuple[Clause, ...]"])
ASSISTANT = "the assistant"
_NONE: frozenset[str] = frozenset()
"""Shared, since an empty set takes 216 bytes and most clauses have two."""

# Turns of phrase that name a concept in none of their words.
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
_IDIOM_WORDS = re.compile(
    r"for a living|(?:last|family|first|full) name|\bcall\b|обращаться|\bлет\b|\bродом\b|\bcomes?\b"
    r"|день(?= рождения)|дата(?= рождения)|date(?= of birth)|(?<=would )like|(?<='d )like",
    re.IGNORECASE,
)
_BEFORE_NAME = re.compile(r"\b(\w+)(?:,| is| [—–-])? (?=[A-ZА-ЯЁ][a-zа-яё])")
_BESIDE = frozenset({"with", "to", "for", "about", "с", "со", "для", "про", "к"})


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    speaker: Speaker
    terms: frozenset[str]
    """Its concepts and stems, and the kinds that they are instances of."""
    words: tuple[str, ...] = ()
    owners: frozenset[str] = frozenset()
    """Whom or what it is about, if not the user."""
    names: frozenset[str] = frozenset()
    """The terms that are capitalized."""
    personal: bool = False
    """Whether it mentions the user."""
    asks: bool = False
    corrects: bool = False
    user_name: str | None = None
    antecedent: "Clause | None" = None
    """The statement that its "she" or "it" points to."""


def remembered(read: Reader) -> Reader:
    """Every turn reads the whole history again. The cache is bounded in bytes, roughly."""
    cache: LRUCache[Any, tuple[Clause, ...]] = LRUCache(
        20_000_000, lambda clauses: 5_000 + sum(600 + 25 * len(c.text) for c in clauses)
    )
    return cast(Reader, cached(cache, lock=threading.Lock())(read))


def analyse(
    text: str,
    speaker: Speaker,
    *,
    asks: bool = False,
    corrects: bool = False,
    name: str | None = None,
) -> Clause:
    written = words_of(text)
    words = tuple(map(plain, written))
    user, assistant = lexicon.FIRST_PERSON, lexicon.SECOND_PERSON
    if speaker == "assistant":
        user, assistant = assistant, user
    personal = not (user.isdisjoint(words) and lexicon.THE_USER.isdisjoint(words))
    personal |= speaker == "user" and bool(lexicon.IMPLIED_I.match(text))
    about_assistant = not personal and not assistant.isdisjoint(words)
    if asks and words and words[0] in lexicon.AUXILIARY | lexicon.REQUESTS:
        about_assistant &= words.count("you") != 1  # "Do you know…" is not about the assistant.
    owners = {ASSISTANT} if about_assistant else set()
    if name and not owners:
        name = name[0].upper() + name[1:]
        return Clause(text, speaker, frozenset({"name"}), words, personal=True, user_name=name)

    terms = set(lexicon.content_terms(map(plain, words_of(_IDIOM_WORDS.sub(" ", text)))))
    terms |= {concept for concept, idiom in _IDIOMS.items() if idiom.search(text)}
    if not asks:
        terms |= {lexicon.KIND_OF[term] for term in terms if term in lexicon.KIND_OF}
    names = {
        term_of(word)
        for at, (word, original) in enumerate(zip(words, written, strict=True))
        if original[0].isupper()
        and word not in lexicon.FUNCTION_WORDS
        and (at > 0 or term_of(word) not in lexicon.CONCEPTS)
    }
    # As in "my dog Rex" and "my brother is Max".
    if not asks and any(term_of(plain(w)) in lexicon.BEINGS for w in _BEFORE_NAME.findall(text)):
        terms.add("name")
    owners |= _owners(written, words, personal=personal, asks=asks)
    about, named = frozenset(owners) or _NONE, frozenset(names) or _NONE
    return Clause(text, speaker, frozenset(terms), words, about, named, personal, asks, corrects)


def _owners(written: list[str], words: tuple[str, ...], *, personal: bool, asks: bool) -> set[str]:
    owners = set()
    for at, word in enumerate(words):
        if word in _BESIDE and at > 1 and not asks:
            break  # "I live with my sister" is about the user.
        if word in lexicon.FUNCTION_WORDS:
            continue
        term = term_of(word)
        if term in lexicon.BEINGS or written[at].endswith(("'s", "’s")):
            owners.add(term)
    if "favourite" in map(term_of, words[:2]) and personal:
        return set()  # So is "I love cats".
    return owners
