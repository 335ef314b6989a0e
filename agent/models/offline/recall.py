"""Finding the statement that answers a question."""

import re
from collections.abc import Sequence
from itertools import pairwise

from . import lexicon
from .lexicon import term_of
from .meaning import Clause

# A question may use these without the answer repeating them.
_GENERAL_NOUNS = lexicon.word_set(
    "number city country time day date year month place company thing current new время день "
    "число год месяц дата компания"
)
_OPTIONAL = frozenset(map(term_of, _GENERAL_NOUNS))
_NEXT_BEST = {"city": "home", "country": "home", "hobby": "favourite"} | {
    # The tools name their fields in English.
    term_of(word): term_of(field)
    for field, words in {"price": "cost стоит цена", "carrier": "courier перевозчик курьер"}.items()
    for word in words.split()
}
NEGATIONS = lexicon.word_set("not don't dont doesn't never не")
_WHICH = frozenset({"what", "which"}) | {word for word in lexicon.ASKING if word.startswith("како")}
_RUSSIAN_VERB = re.compile(r"\w{2,}(?:[еи]т|[ауюя]т|[аяи]л[аи]?|[ая]ю|ть)(?:ся|сь)?")
_NUMBER = re.compile(r"\d|дцать$|десят$")
_VERBS = frozenset({"is", "are", "was", "были", "это"})


def find_answer(question: Clause, facts: Sequence[Clause]) -> Clause | None:
    """The latest statement that has what the question asks about, and about the same person."""
    optional = _OPTIONAL | (question.names if _is_yes_or_no(question) else frozenset())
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
    return frozenset(_NEXT_BEST.get(term, term) for term in terms)


def slot_of(fact: Clause) -> tuple[frozenset[str], frozenset[str]]:
    """What a statement gives the value of. A later one with the same slot replaces it."""
    if fact.speaker == "tool":
        return frozenset({"tool"}), frozenset(fact.text.split()[:1])
    topics = fact.terms & lexicon.ONE_VALUE
    subject = (subject_of(fact) - _OPTIONAL).difference(lexicon.KIND_OF)
    if len(topics) == 1 and subject <= topics | fact.owners:
        return fact.owners, topics
    return fact.owners, subject if subject and _VERBS.intersection(fact.words) else fact.terms


def subject_of(fact: Clause) -> frozenset[str]:
    """The terms before the verb: "favourite colour" in "My favourite colour is blue"."""
    terms: set[str] = set()
    for at, word in enumerate(fact.words):
        term = term_of(word)
        if word in _VERBS or (at and word in lexicon.PREPOSITIONS):
            break
        if word.isdecimal() and not terms:
            continue
        if word not in lexicon.FUNCTION_WORDS:
            terms.add(term)
        if term in lexicon.ONE_VALUE:
            break
    return frozenset(terms) & fact.terms


def _is_yes_or_no(question: Clause) -> bool:
    return lexicon.ASKING.isdisjoint(question.words) and question.personal


def _without_wording(question: Clause, needed: frozenset[str]) -> frozenset[str]:
    """Leave out "book" in "Which book am I reading?" and "leave" in "When does my train leave?"."""
    words = question.words
    loose = {term_of(b) for a, b in pairwise(words) if a in _WHICH}
    if not {"when", "where", "time", "когда", "где", "сколько"}.isdisjoint(words):
        loose = {term_of(word) for word in words if _RUSSIAN_VERB.fullmatch(word)}
        if not {"do", "does", "did", "will"}.isdisjoint(words):
            loose.add(term_of(words[-1]))
        loose -= lexicon.TOPICS.union(_NEXT_BEST)
    rest = needed - (loose - lexicon.BEINGS)
    return rest if rest - {"favourite"} - lexicon.BEINGS else needed


def _fits(question: Clause, fact: Clause) -> bool:
    asked = set(question.words)
    adds_nothing = fact.terms <= question.terms and not fact.user_name
    if (adds_nothing and not _is_yes_or_no(question)) or not _same_owner(question, fact):
        return False
    if question.terms == {"name"} and not question.owners:
        return bool(fact.user_name or (fact.speaker == "tool" and "user" in fact.words))
    if asked & {"when", "когда"} or {"what", "time"} <= asked or {"во", "сколько"} <= asked:
        return bool(lexicon.TIME.search(fact.text))
    if asked & {"where", "где", "куда"} and fact.speaker != "tool":
        return not lexicon.PLACE_PREPOSITIONS.isdisjoint(fact.words) or "home" in fact.terms
    if asked & {"many", "much", "сколько"} or question.terms & {"number", "phone", "age"}:
        return any(word in lexicon.NUMERALS or _NUMBER.search(word) for word in fact.words)
    return True


def _same_owner(question: Clause, fact: Clause) -> bool:
    if not question.owners <= fact.owners | fact.terms:
        return False
    if question.names & fact.terms and not question.personal:
        return True
    strangers = {
        owner
        for owner in fact.owners - question.terms - question.owners
        if lexicon.KIND_OF.get(owner) not in question.terms
    }
    if strangers and (question.terms & lexicon.TOPICS):
        # "My cat and dog are 3" answers for either; "my sister's cat" does not for mine.
        return bool(question.owners & fact.owners and {"and", "и"} & set(fact.words))
    if question.personal and not question.owners and not fact.personal and fact.speaker != "tool":
        # "Bob lives in Rome" says nothing of the user.
        others = subject_of(fact) - question.terms - _OPTIONAL - lexicon.TOPICS
        someone = any(term.isalpha() for term in others)
        return not (someone and question.terms & lexicon.TOPICS) or bool(fact.antecedent)
    return True


def _closeness(question: Clause, fact: Clause) -> tuple[bool, ...]:
    topics = question.terms & lexicon.ONE_VALUE
    return (
        fact.speaker != "tool" or not question.personal,
        # "My work laptop is slow" does not replace "I work at Acme".
        not topics
        or subject_of(fact) <= question.terms | fact.owners | _OPTIONAL
        or _VERBS.isdisjoint(fact.words),
        # A denial replaces a home or a job, but "I don't like onions" leaves other likes alone.
        bool(topics)
        or _is_yes_or_no(question)
        or NEGATIONS.isdisjoint(fact.words) == NEGATIONS.isdisjoint(question.words),
        "order" not in topics or fact.personal or fact.speaker == "user",
    )
