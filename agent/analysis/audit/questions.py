"""What a text asks about, and whether it protests at being asked again."""

import re
from typing import NamedTuple

from ...middleware.text import (
    AUXILIARIES,
    QUESTION_WORDS,
    REQUEST_WORDS,
    fold,
    plain,
    sentences_of,
    terms_of,
    words_of,
)
from .statements import VAGUE_TERMS

_OPENERS = (QUESTION_WORDS | REQUEST_WORDS) - {"name"}
_OPENING_WORDS = 3
_FIRST_WORDS = AUXILIARIES | {"name", "confirm", "read"}
# One of these makes a request wherever it stands in a sentence.
_REQUESTS = frozenset(
    [
        "remind",
        "remember",
        "again",
        "forgot",
        "provide",
        "need",
        "напомни",
        "напомните",
        "забыл",
        "забыла",
        "укажите",
    ]
)
_IDLE_TERMS = frozenset(terms_of(" ".join(_OPENERS | _REQUESTS)))
_WHO_AM_I = re.compile(r"\bwho (?:am i|i am)\b|\bкто я\b", re.IGNORECASE)
_CLAUSE_JOINT = re.compile(r"[,;:] | [—-] |\b(?:and|or|и|или)\b", re.IGNORECASE)

_TOLD = r"(?:told|said|gave|given|provided|mentioned|sent|shared|typed|answered|wrote)"
_TOLD_IN_RUSSIAN = r"(?:говорил|сказал|(?:на)?писал|назы?вал|да(?:ва)?л|сообщ[аи]л|указ(?:ыв)?ал)"
_COMPLAINT = re.compile(
    rf"\b(?:(?:already|just|as i|like i) {_TOLD}|{_TOLD}(?: \w+){{0,4}} already"
    rf"|i(?:'ve| have)? (?:told|gave|given) (?:it to )?you|you(?:'ve| have)? forgot"
    rf"|(?:уже|же|ведь|только что)(?: \w+){{0,2}} {_TOLD_IN_RUSSIAN}|[тв]ы забыл)"
)


class Question(NamedTuple):
    """One clause of a question or a request."""

    terms: frozenset[str]

    def is_about(self, label: frozenset[str], noun: str | None) -> bool:
        """Judge by the terms that it shares with a value. One word of a long clause is chance."""
        shared = label & self.terms
        least_share = 1 / 5 if noun in shared else 1 / 3
        return bool(shared) and len(shared) >= least_share * len(self.terms - VAGUE_TERMS)


def questions_in(text: str) -> list[Question]:
    clauses = ["name имя"] if _WHO_AM_I.search(text) else []
    for sentence in sentences_of(text):
        words = [plain(word) for word in words_of(sentence)]
        opens_as_one = _OPENERS.intersection(words[:_OPENING_WORDS]) or _FIRST_WORDS & {*words[:1]}
        if "?" in sentence or opens_as_one or not _REQUESTS.isdisjoint(words):
            clauses += _CLAUSE_JOINT.split(sentence)
    found = (frozenset(filter(str.isalpha, terms_of(clause))) - _IDLE_TERMS for clause in clauses)
    return [Question(terms) for terms in found if terms]


def is_complaint(text: str) -> bool:
    return _COMPLAINT.search(fold(text).replace("’", "'")) is not None
