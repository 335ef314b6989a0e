"""Choosing among statements: which one answers a question, and which ones matter most."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from ...middleware.text import (
    FUNCTION_WORDS,
    PLACE_PREPOSITIONS,
    PREPOSITIONS,
    QUESTION_WORDS,
    THE_USER,
)
from .facts import fields_of
from .meaning import (
    BEINGS,
    CONCEPTS,
    KIND_OF,
    NEGATIONS,
    NUMERALS,
    ONE_VALUE,
    TIME,
    TOPICS,
    Clause,
    content_terms,
    term_of,
    word_set,
)
from .shop import order_numbers

# A question may use these without the answer repeating them.
_GENERAL_NOUNS = word_set(
    "number city country time day date year month place company thing current new время день "
    "число год месяц дата компания"
)
_OPTIONAL = frozenset(map(term_of, _GENERAL_NOUNS))
# If nothing is known of one of these terms, the other term will do.
_NEXT_BEST = {"city": "home", "country": "home", "hobby": "favourite"} | {
    # The tools name their fields in English.
    term_of(word): term_of(field)
    for field, words in {"price": "cost стоит цена", "carrier": "courier перевозчик курьер"}.items()
    for word in words.split()
}
_WHICH = frozenset({"what", "which"}) | {word for word in QUESTION_WORDS if word.startswith("како")}
_RUSSIAN_VERB = re.compile(r"\w{2,}(?:[еи]т|[ауюя]т|[аяи]л[аи]?|[ая]ю|ть)(?:ся|сь)?")
_NUMBER = re.compile(r"\d|дцать$|десят$")
_VERBS = frozenset({"is", "are", "was", "были", "это"})

_MOST_FACTS = 8
_ABOUT_ME = re.compile(
    r"(?:about|remember|know|forg[eo]t) (?:me|myself)\b|(?:помни|знае|забыл)\w* меня"
    r"|меня (?:\w+ )?(?:помни|знае|забыл)|обо мне|про меня|о себе"
    r"|what (?:did|have) i (?:tell|told) you$|(?:what|everything).{,99} you (?:know|remember)"
    r"|remember anything|что(?: (?!я )\w+){0,2} (?:помни|запомни|знае)",
    re.IGNORECASE,
)
_VAGUE = content_terms(word_set("facts information info факты информация рассказывал"))
_PLURAL = re.compile(
    r"what (?:do i (?:like|love)|(?:pets|animals) do i have|are my pets)"
    r"|что (?:я люблю|мне нравится)|какие (?:у меня (?:есть )?)?(?:животные|питомцы)(?: у меня)?",
    re.IGNORECASE,
)
_INSTEAD = word_set("now instead теперь сейчас")


class Worth(IntEnum):
    """How much a statement deserves a place in a summary or a profile."""

    NOTHING = 0
    FILLER = 1
    SOME_VALUE = 2
    RECORD_OR_POSSESSION = 3
    KNOWN_TOPIC = 4
    KEY_FACT = 5
    USER_NAME = 6


def find_answer(question: Clause, facts: Sequence[Clause]) -> Clause | None:
    """Return the latest statement that has what the question asks, about the same person."""
    optional = _OPTIONAL
    if _is_yes_or_no(question):
        optional |= question.names  # "Do I live in Rome?" is answered by any home.
    needed = question.terms - optional or question.terms
    if not needed:
        return None
    for terms in dict.fromkeys((needed, _without_wording(question, needed), related(needed))):
        found = [fact for fact in facts if terms <= fact.terms and _fits(question, fact)]
        if found:
            # `max` takes the first of equals, and so the latest.
            return max(reversed(found), key=lambda fact: _closeness(question, fact))
    return None


def related(terms: frozenset[str]) -> frozenset[str]:
    """Return the terms with each one replaced by the next best, if it has one."""
    return frozenset(_NEXT_BEST.get(term, term) for term in terms)


def slot_of(fact: Clause) -> tuple[frozenset[str], frozenset[str]]:
    """Return what a statement gives the value of. A later one with that slot replaces it."""
    if fact.speaker == "tool":
        return frozenset({"tool"}), frozenset(fact.text.split()[:1])
    topics = fact.terms & ONE_VALUE
    subject = (subject_of(fact) - _OPTIONAL).difference(KIND_OF)
    if len(topics) == 1 and subject <= topics | fact.owners:
        return fact.owners, topics
    if subject and _VERBS.intersection(fact.words):
        return fact.owners, subject
    return fact.owners, fact.terms


def subject_of(fact: Clause) -> frozenset[str]:
    """Return the terms before the verb: "favourite colour" in "My favourite colour is blue"."""
    terms: set[str] = set()
    for at, word in enumerate(fact.words):
        term = term_of(word)
        if word in _VERBS or (at > 0 and word in PREPOSITIONS):
            break
        if word.isdecimal() and not terms:
            continue
        if word not in FUNCTION_WORDS:
            terms.add(term)
        if term in ONE_VALUE:
            break
    return frozenset(terms) & fact.terms


def _is_yes_or_no(question: Clause) -> bool:
    return QUESTION_WORDS.isdisjoint(question.words) and question.personal


def _without_wording(question: Clause, needed: frozenset[str]) -> frozenset[str]:
    """Leave out "book" in "Which book am I reading?" and "leave" in "When does my train leave?"."""
    words = question.words
    loose = {term_of(noun) for word, noun in pairwise(words) if word in _WHICH}
    if not {"when", "where", "time", "когда", "где", "сколько"}.isdisjoint(words):
        loose = {term_of(word) for word in words if _RUSSIAN_VERB.fullmatch(word)}
        if not {"do", "does", "did", "will"}.isdisjoint(words):
            loose.add(term_of(words[-1]))
        loose -= TOPICS.union(_NEXT_BEST)
    rest = needed - (loose - BEINGS)
    has_a_topic = rest - {"favourite"} - BEINGS
    return rest if has_a_topic else needed


def _fits(question: Clause, fact: Clause) -> bool:
    """Return whether the statement is of the kind asked for, such as a time for "when"."""
    asked = set(question.words)
    adds_nothing = fact.terms <= question.terms and not fact.user_name
    if (adds_nothing and not _is_yes_or_no(question)) or not _same_owner(question, fact):
        return False
    if question.terms == {"name"} and not question.owners:
        return bool(fact.user_name or (fact.speaker == "tool" and "user" in fact.words))
    if asked & {"when", "когда"} or {"what", "time"} <= asked or {"во", "сколько"} <= asked:
        return bool(TIME.search(fact.text))
    if asked & {"where", "где", "куда"} and fact.speaker != "tool":
        return not PLACE_PREPOSITIONS.isdisjoint(fact.words) or "home" in fact.terms
    if asked & {"many", "much", "сколько"} or question.terms & {"number", "phone", "age"}:
        return any(word in NUMERALS or _NUMBER.search(word) for word in fact.words)
    return True


def _same_owner(question: Clause, fact: Clause) -> bool:
    """Return whether the question and the statement are about the same person or pet."""
    if not question.owners <= fact.owners | fact.terms:
        return False
    if question.names & fact.terms and not question.personal:
        return True
    strangers = {
        owner
        for owner in fact.owners - question.terms - question.owners
        if KIND_OF.get(owner) not in question.terms
    }
    if strangers and (question.terms & TOPICS):
        # "My cat and dog are 3" answers for either; "my sister's cat" does not for mine.
        return bool(question.owners & fact.owners and {"and", "и"} & set(fact.words))
    if question.personal and not question.owners and not fact.personal and fact.speaker != "tool":
        # "Bob lives in Rome" says nothing of the user.
        others = subject_of(fact) - question.terms - _OPTIONAL - TOPICS
        if any(term.isalpha() for term in others) and question.terms & TOPICS:
            return fact.antecedent is not None
    return True


def _closeness(question: Clause, fact: Clause) -> tuple[bool, ...]:
    """Return a key that is greater for the better of two answers."""
    topics = question.terms & ONE_VALUE
    is_from_a_person = fact.speaker != "tool" or not question.personal
    # "My work laptop is slow" does not replace "I work at Acme".
    is_on_topic = (
        not topics
        or subject_of(fact) <= question.terms | fact.owners | _OPTIONAL
        or _VERBS.isdisjoint(fact.words)
    )
    # A denial replaces a home or a job, but "I don't like onions" leaves other likes alone.
    has_fitting_sign = (
        bool(topics)
        or _is_yes_or_no(question)
        or NEGATIONS.isdisjoint(fact.words) == NEGATIONS.isdisjoint(question.words)
    )
    is_own_order = "order" not in topics or fact.personal or fact.speaker == "user"
    return is_from_a_person, is_on_topic, has_fitting_sign, is_own_order


def asks_for_profile(question: Clause) -> bool:
    """Return whether this is a question such as "What do you know about me?"."""
    return question.terms <= _VAGUE and _ABOUT_ME.search(question.text) is not None


def about_user(facts: Sequence[Clause]) -> list[Clause]:
    """Return the main statements about the user."""
    own = [fact for fact in facts if fact.personal or fact.antecedent]
    # A system prompt mentions "the user" in passing, so there those words must be the subject.
    return main_facts([f for f in own if f.speaker != "system" or THE_USER.isdisjoint(f.words[2:])])


def main_facts(facts: Sequence[Clause]) -> list[Clause]:
    """Return the few statements that matter most, without those that were replaced."""
    latest = {slot_of(fact): fact for fact in facts}.values()
    best = set(sorted(latest, key=worth, reverse=True)[:_MOST_FACTS])
    return [fact for fact in latest if fact in best]


def all_answers(question: Clause, facts: Sequence[Clause]) -> list[Clause]:
    """Return every answer to a question about pets or likes, which add up. Others get none."""
    if not _PLURAL.fullmatch(question.text):
        return []
    found: list[Clause] = []
    for fact in facts:
        if fact.speaker != "user" or not find_answer(question, [fact]):
            continue
        if not NEGATIONS.isdisjoint(fact.words):
            denied = fact.terms - question.terms - set(KIND_OF.values())
            found = [other for other in found if not denied & other.terms]
        elif fact.corrects or not _INSTEAD.isdisjoint(fact.words):
            found = [fact]
        else:
            found.append(fact)
    return main_facts(found)


def worth(fact: Clause) -> Worth:
    if fact.user_name:
        return Worth.USER_NAME
    has_value = bool(fact.names - subject_of(fact)) or bool(re.search(r"\d", fact.text))
    if fact.speaker == "tool":
        if fields_of(fact):
            return Worth.RECORD_OR_POSSESSION
        return Worth.FILLER if has_value else Worth.NOTHING
    if "order" in fact.terms and order_numbers(fact.text):
        return Worth.KEY_FACT
    if fact.personal or fact.owners:
        if fact.terms & (ONE_VALUE - {"order"}) and has_value:
            return Worth.KEY_FACT
        if fact.terms & (CONCEPTS - {"number"}):
            return Worth.KNOWN_TOPIC
        if fact.words[0].startswith(("my", "мо", "у")):
            return Worth.RECORD_OR_POSSESSION
    if has_value:
        return Worth.SOME_VALUE
    return Worth.FILLER if fact.personal else Worth.NOTHING
