"""Questions that several statements answer together."""

import re
from collections.abc import Sequence

from . import lexicon
from .lexicon import word_set
from .meaning import Clause
from .recall import NEGATIONS, find_answer, slot_of
from .summary import worth

_MOST_FACTS = 8
_ABOUT_ME = re.compile(
    r"(?:about|remember|know|forg[eo]t) (?:me|myself)\b|(?:помни|знае|забыл)\w* меня"
    r"|меня (?:\w+ )?(?:помни|знае|забыл)|обо мне|про меня|о себе"
    r"|what (?:did|have) i (?:tell|told) you$|(?:what|everything).{,99} you (?:know|remember)"
    r"|remember anything|что(?: (?!я )\w+){0,2} (?:помни|запомни|знае)",
    re.IGNORECASE,
)
_VAGUE = lexicon.content_terms(word_set("facts information info факты информация рассказывал"))
_PLURAL = re.compile(
    r"what (?:do i (?:like|love)|(?:pets|animals) do i have|are my pets)"
    r"|что (?:я люблю|мне нравится)|какие (?:у меня (?:есть )?)?(?:животные|питомцы)(?: у меня)?",
    re.IGNORECASE,
)
_INSTEAD = word_set("now instead теперь сейчас")


def asks_for_profile(question: Clause) -> bool:
    return question.terms <= _VAGUE and _ABOUT_ME.search(question.text) is not None


def about_user(facts: Sequence[Clause]) -> list[Clause]:
    # A system prompt mentions the user in passing, so there the user must be the subject.
    own = (f for f in facts if f.speaker != "system" or lexicon.THE_USER.intersection(f.words[:2]))
    return main_facts([fact for fact in own if fact.personal or fact.antecedent])


def main_facts(facts: Sequence[Clause]) -> list[Clause]:
    """The few that matter most, without those that were replaced."""
    latest = {slot_of(fact): fact for fact in facts}.values()
    best = set(sorted(latest, key=worth, reverse=True)[:_MOST_FACTS])
    return [fact for fact in latest if fact in best]


def all_answers(question: Clause, facts: Sequence[Clause]) -> list[Clause]:
    """Pets and likes add up, unlike a name or a home. Empty for any other question."""
    found: list[Clause] = []
    if _PLURAL.fullmatch(question.text):
        for fact in facts:
            if fact.speaker != "user" or not find_answer(question, [fact]):
                continue
            if not NEGATIONS.isdisjoint(fact.words):
                denied = fact.terms - question.terms - set(lexicon.KIND_OF.values())
                found = [other for other in found if not denied & other.terms]
            elif fact.corrects or not _INSTEAD.isdisjoint(fact.words):
                found = [fact]
            else:
                found.append(fact)
    return main_facts(found)
