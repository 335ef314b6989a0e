"""What a text asks about, and whether it protests, corrects or asks to forget."""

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
    word_list,
    words_of,
)
from .statements import VAGUE_TERMS, Statement

_OPENERS = (QUESTION_WORDS | REQUEST_WORDS) - {"name"}
_OPENING_WORDS = 3
_FIRST_WORDS = AUXILIARIES | {"name", "confirm", "read"}
_REQUESTS = frozenset(word_list("values", "requests"))
_BACKWARD_WORDS = frozenset(word_list("values", "backward") + word_list("search", "own"))
_IDLE_TERMS = frozenset(terms_of(" ".join(_OPENERS | _REQUESTS)))
_WHO_AM_I = re.compile(r"\bwho (?:am i|i am)\b|\bкто я\b", re.IGNORECASE)
_CLAUSE_JOINT = re.compile(r"[,;:] | [—-] |\b(?:and|or|и|или)\b", re.IGNORECASE)
_PAST_IN_RUSSIAN = re.compile(r"\w+[аеиоыя]л[аио]?(?:с[ья])?")

_TOLD = r"(?:told|said|gave|given|provided|mentioned|sent|shared|typed|answered|wrote)"
_TOLD_IN_RUSSIAN = r"(?:говорил|сказал|(?:на)?писал|назы?вал|да(?:ва)?л|сообщ[аи]л|указ(?:ыв)?ал)"
_COMPLAINT = re.compile(
    rf"\b(?:(?:already|just|as i|like i) {_TOLD}|{_TOLD}(?: \w+){{0,4}} already"
    rf"|i(?:'ve| have)? (?:told|gave|given) (?:it to )?you|you(?:'ve| have)? forgot"
    rf"|(?:уже|же|ведь|только что)(?: \w+){{0,2}} {_TOLD_IN_RUSSIAN}|[тв]ы забыл)"
)
_CORRECTION = re.compile(
    r"\b(?:typo|correction|actually|i meant?\b|wrong|mistake|instead|changed|moved|now\b|new\b"
    r"|опечат|ошиб|перепута|поправ|точнее|вместо|теперь|сменил|поменя|переехал|нов(?:ый|ая|ое)\b)"
)
_FORGETTING = re.compile(
    r"(?<!n't )(?<!not )(?<!не )\b(?:forget|delete|erase|remove|забудь|удали|сотри|убери)(?:те)?\b"
)


class Question(NamedTuple):
    """One clause of a question or a request."""

    terms: frozenset[str]
    looks_back: bool
    """Whether its sentence is about the user's own affairs, or about the past."""

    def shared_with(self, statement: Statement, *, is_strict: bool) -> frozenset[str]:
        """Return the terms by which it asks for the value, or none if they may be chance.

        A strict match needs most of the clause, unless the sentence looks back.
        """
        shared = self.terms & statement.label
        telling = shared - VAGUE_TERMS
        if not telling:
            return frozenset()
        share = max(len(shared) / len(self.terms), len(telling) / len(self.terms - VAGUE_TERMS))
        if is_strict and not self.looks_back:
            is_enough = share > 1 / 2
        else:
            is_enough = share >= (1 / 5 if statement.noun in shared else 1 / 3)
        return telling if is_enough else frozenset()

    def may_ask_for(self, statement: Statement) -> bool:
        """Accept also a vague question, such as "What is your ID?"."""
        is_vague = self.terms <= VAGUE_TERMS and not self.terms.isdisjoint(statement.label)
        return is_vague or bool(self.shared_with(statement, is_strict=True))


def questions_in(text: str) -> list[Question]:
    questions = []
    if _WHO_AM_I.search(text):
        questions.append(Question(frozenset(terms_of("name имя")), looks_back=True))
    for sentence in sentences_of(text):
        words = [plain(word) for word in words_of(sentence)]
        if not words or not ("?" in sentence or _is_request(words)):
            continue
        looks_back = any(w in _BACKWARD_WORDS or _PAST_IN_RUSSIAN.fullmatch(w) for w in words)
        for clause in _CLAUSE_JOINT.split(sentence):
            if terms := frozenset(filter(str.isalpha, terms_of(clause))) - _IDLE_TERMS:
                questions.append(Question(terms, looks_back))
    return questions


def _is_request(words: list[str]) -> bool:
    if words[0] in _FIRST_WORDS or _OPENERS.intersection(words[:_OPENING_WORDS]):
        return True
    return not _REQUESTS.isdisjoint(words)


def is_complaint(text: str) -> bool:
    return _is_in(text, _COMPLAINT)


def is_correction(text: str) -> bool:
    return _is_in(text, _CORRECTION)


def asks_to_forget(text: str) -> bool:
    return _is_in(text, _FORGETTING)


def _is_in(text: str, pattern: re.Pattern[str]) -> bool:
    return pattern.search(fold(text).replace("’", "'")) is not None
