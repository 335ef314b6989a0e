"""Whether a sentence states a name or a number as a fact. Small talk has plenty of both.

The lists that give evidence are the `values` table of `agent/middleware/words.toml`.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from ...middleware.text import (
    FUNCTION_WORDS,
    LONGEST_WORD,
    PREPOSITIONS,
    any_of,
    fold,
    is_russian,
    plain,
    root_of,
    sentence_gaps,
    stem_of,
    word_list,
    words_of,
)

NEAR_CHARS = 80
"""Evidence is looked for within this many characters on each side of a value."""


class Vocabulary:
    """Some of the word lists. A folded word is in them in any of its forms."""

    def __init__(self, *names: str) -> None:
        words = word_list("values", *names)
        self._base_forms = {_base_form(word) for word in words}
        self._prefixes = tuple(word.removesuffix("*") for word in words if word.endswith("*"))

    def __contains__(self, word: str) -> bool:
        return word.startswith(self._prefixes) or _base_form(word) in self._base_forms


@lru_cache(maxsize=5_000)
def _base_form(word: str) -> str:
    if is_russian(word):
        return root_of(word.removesuffix("ов"))
    return stem_of(word[:LONGEST_WORD])


LABELS = Vocabulary("labels", "records")
IDLE_UNITS = Vocabulary("idle_units")
_NAME_BEARERS = Vocabulary("people", "pets", "places", "things")
_PEOPLE = Vocabulary("people")
_PLACES = Vocabulary("places")
_RECORDS = Vocabulary("records")
_AFFAIRS = Vocabulary("records", "places", "things", "affairs")
_ASKED_FOR = Vocabulary("labels", "records", "places", "things", "affairs", "introductions")
_MEASURES = Vocabulary("measures")
_TIME_SPANS = Vocabulary("spans")
_OPEN_QUESTION_WORDS = frozenset(word_list("values", "questions"))
# These words tie a name to the rest of its sentence.
_TIES = PREPOSITIONS.union(("is", "via", "into", "через")) - {"of", "about", "о", "об", "про"}

# A pattern that ends in \Z is searched for in the text before a value.
_LINK = r"(?:is|are|was|'s|will be|это|будет|у меня|у нас)"
_LAST_WORD = re.compile(rf"\b([^\W\d_]++)(?: ?{_LINK}| no)?[\s,.:—«\"#№-]*\Z")
_ARTICLE = re.compile(r"\b(?:the|about|around|около|примерно) \Z")
_NEXT_WORD = re.compile(r" ?([%₽€$]|[^\W\d_]+)")
_NEXT_CLAUSE = re.compile(r", (?:and|but|so|а|но) | (?:and|but) ")
_CLAUSE_ENDS = re.compile(
    r"\s*(?:$|[,)—-]|(?:and|but|from|here|now|next|this|in|soon|и|а|но|из)\b)"
)
_FINAL_MARKS = re.compile(r"(?<![.!?…])[.!?…]+\Z")

_WOULD_LIKE = re.compile(r"(?:'d| would) like\b")
_FIGURE_OF_SPEECH = re.compile(rf"\b{any_of('values', 'figures')}(?: [^\s,:—]+){{0,6}} \W?\Z")
_JEST = re.compile(rf"\b{any_of('values', 'jests')}")
_DENIED = re.compile(r"(?:\b(?:no|not|не)|n't) (?:\w+ )?\Z")
_ABOUT_YOU = re.compile(r"\b(?:(?:do|did|have|are|were) you|you're|you are|ты)\b")
_ABOUT_ME = re.compile(r"\b(?:i|im|my|we|our|я|мы|у меня|у нас|мо[йяеию]|наш\w*)\b")
_ADDRESSED = re.compile(
    rf"^\W*{any_of('values', 'interjections')},? "
    rf"(?:{any_of('values', 'titles')}\.? |doctor |доктор )?\Z"
)

_MY = r"(?:my|our|мо(?:[йяеию]|ей|его|ему|им)|наш\w{0,3})"
_NAMED = re.compile(rf"\b{any_of('values', 'introductions', 'namings', 'titles')}[ .,:—«\"-]+\Z")
_I_AM = re.compile(
    r"(?:^|[,:] |\b(?:hi|hello|hey|and|а) )(?:i am|i'?m|я|(?P<this>this is|это))[ —-]+\Z"
)
_POSSESSED = re.compile(rf"\b{_MY} (?!{any_of('values', 'poses')})(\w+) \Z")
_IS_MY = re.compile(rf"(?: is| was|,|(?: [—-])?(?: это)?(?! my| our)) {_MY} ((?:[\w']+ ?){{1,3}})")
_PATRONYMIC = re.compile(r" \w+(?:[ое]вич|[ое]вн|ичн)\w{0,2}$")

_SUFFIX = re.compile(r"(?<=\d)\D+$")
_THOUSANDS_SEPARATOR = re.compile(r"[, \u00a0\u202f](?=\d{3})")
# Nobody exaggerates to three figures. A year, 9999 and «100500» only seem to have them.
_EXACT = re.compile(
    r"(?!(?:19|20)\d\d$|(\d)\1+$|100500$|1001$)(?=\d{4})\d\d+[1-9]0*|\d{2,}[.,]\d\d"
)
_ROUND = re.compile(r"\d(?:00+|0*(?:[, ]000)+)|100500")
_MY_SOMETHING_IS = re.compile(rf"\b(?:{_MY}|your|ваш\w?) (?:\w+ ){{1,2}}(?:is |was |[—-] )?\Z")
_AGED = re.compile(rf"\b{any_of('values', 'links')} \Z")
_ODD_TIME = re.compile(r"\d\d?:\d\d(?<!:00)")
_AT = re.compile(r"\b(?:at|to|by|в|на|к) \Z")
_STREET = re.compile(r" [A-Z][a-z]+ [A-Z]")


class Surroundings(NamedTuple):
    """The rest of the sentence in which a value stands, folded."""

    head: str
    tail: str
    is_calm: bool
    """Whether the sentence is neither a question nor an exclamation."""

    @property
    def text(self) -> str:
        return f"{self.head} {self.tail}"

    @property
    def is_figurative(self) -> bool:
        """Whether this is a likeness, a wish, a denial, a joke, or a remark about the listener."""
        return bool(
            _FIGURE_OF_SPEECH.search(_WOULD_LIKE.sub("", self.head))
            or _DENIED.search(self.head)
            or _JEST.search(self.text)
            or (_ABOUT_YOU.search(self.head) and not _ABOUT_ME.search(self.text))
        )

    @property
    def is_my_statement(self) -> bool:
        return self.is_calm and _ABOUT_ME.search(self.head) is not None

    @property
    def last_word(self) -> str:
        """The word before the value, past a link and an article: "hotel" in "our hotel is the"."""
        found = _LAST_WORD.search(_ARTICLE.sub("", self.head[-LONGEST_WORD:]))
        return found[1] if found else ""

    @property
    def next_word(self) -> str:
        found = _NEXT_WORD.match(self.tail)
        return found[1] if found else ""

    @property
    def ends_clause(self) -> bool:
        return _CLAUSE_ENDS.match(self.tail) is not None

    def has(self, vocabulary: Vocabulary) -> bool:
        """Look up to the end of the value's clause, since later words seldom govern the value."""
        clause = f"{self.head} {_NEXT_CLAUSE.split(self.tail)[0]}"
        return any(word in vocabulary for word in words_of(clause))


def sentence_around(text: str, start: int, end: int) -> tuple[str, str]:
    """Return the value's sentence before `start` and after `end`. A semicolon also ends one."""
    offset = max(start - NEAR_CHARS, 0)
    first, last = offset, end + NEAR_CHARS
    for gap_start, gap_end in sentence_gaps(text[first:last]):
        if offset + gap_end <= start:
            first = offset + gap_end
        elif offset + gap_start >= end:
            last = offset + gap_start
            break
    return text[first:start].rpartition("; ")[2], text[end:last].partition("; ")[0]


def surroundings_of(text: str, start: int, end: int) -> Surroundings:
    head, tail = (fold(part).replace("’", "'") for part in sentence_around(text, start, end))
    marks = _FINAL_MARKS.search(tail)
    if not marks:
        return Surroundings(head, tail, is_calm=True)
    return Surroundings(head, tail[: marks.start()], is_calm={"?", "!"}.isdisjoint(marks[0]))


def states_name(text: str, start: int, end: int) -> bool:
    around = surroundings_of(text, start, end)
    if _ADDRESSED.search(around.head):  # "Thanks, Dr. Watson"
        return False
    if _NAMED.search(around.head):  # "my name is Anna"
        return True
    if around.is_figurative:
        return False
    name, last = fold(text[start:end]), around.last_word
    return (
        _is_an_introduction(around)
        or last in _NAME_BEARERS  # "our landlord, Gerald"
        or (last in _AFFAIRS and not around.head.endswith(", "))  # "email Priya"
        or (last in _TIES and _is_tied(name, around))
        or _is_possessed(around)
        or is_owned(around.tail)
        or (around.is_my_statement and around.next_word in _PLACES)  # "I run the Leith branch"
        or (" " in name and _is_a_full_name(name, around))
    )


def _is_an_introduction(around: Surroundings) -> bool:
    """Accept "I'm Tom" and "Hi, this is Tom", but not "This is Sparta!"."""
    found = _I_AM.search(around.head)
    if not found or not around.ends_clause:
        return False
    stands_alone = found.start() == 0 and not around.tail.strip()
    return not (found["this"] and stands_alone)


def _is_tied(name: str, around: Surroundings) -> bool:
    """Accept "on Harcourt Road", "send it to Maria" and "my son is at Yale"."""
    is_place = any(word in _PLACES for word in name.split()[1:])
    return is_place or around.has(_AFFAIRS) or (around.is_calm and around.has(_PEOPLE))


def _is_possessed(around: Surroundings) -> bool:
    """Accept "my pug Waffles"."""
    found = _POSSESSED.search(around.head)
    return found is not None and found[1] not in FUNCTION_WORDS and around.is_calm


def is_owned(after: str) -> bool:
    """Judge by the text after a name: accept "Rex is my dog", but not "Coffee is my life"."""
    found = _IS_MY.match(after)
    return found is not None and any(word in _NAME_BEARERS for word in fold(found[1]).split())


def _is_a_full_name(name: str, around: Surroundings) -> bool:
    """Accept a looser tie, because two capitalized words are less often there by chance."""
    is_mine = _MY_SOMETHING_IS.search(around.head) and around.head.endswith(" is ")
    is_on_record = around.is_my_statement and around.has(_RECORDS)
    return bool(is_mine or is_on_record or _PATRONYMIC.search(name))


def states_number(text: str, start: int, end: int) -> bool:
    """Judge the number at that place, with any suffix such as "mg"."""
    number, around = text[start:end], surroundings_of(text, start, end)
    digits = _SUFFIX.sub("", number)
    unit = number.removeprefix(digits).lstrip("-") or around.next_word
    is_labelled = around.last_word in LABELS or around.head.rstrip().endswith(("#", "№"))
    if unit in IDLE_UNITS:  # "in 10 minutes", but also "order 1042 thanks"
        return is_labelled and len(digits) > 3
    if is_labelled:  # "seat 14", but also "number 1 fan"
        return number != "1" or around.ends_clause
    if unit != "%" and _EXACT.fullmatch(_THOUSANDS_SEPARATOR.sub("", digits)):
        return True
    if around.is_figurative:
        return False
    is_round = _ROUND.fullmatch(digits) is not None
    if unit in _MEASURES or around.head.endswith(("$", "€", "£")):
        return around.has(_AFFAIRS) or (around.is_calm and not is_round)
    if len(number) < 3:
        # These are "a lease for 2 years" and "a discount of 15%".
        is_a_condition = (unit in _TIME_SPANS or unit == "%") and around.has(_AFFAIRS)
        return is_a_condition or _is_an_age(around) or bool(_STREET.match(text, end))
    if is_round and unit and unit not in FUNCTION_WORDS and unit not in ("k", "к"):
        return False  # "500 emails" is a way to say many.
    if _ODD_TIME.fullmatch(digits) and _AT.search(around.head) and around.is_calm:
        return True
    is_given = _MY_SOMETHING_IS.search(around.head) is not None or around.has(LABELS)
    return (is_given and around.ends_clause) or around.has(_AFFAIRS)


def _is_an_age(around: Surroundings) -> bool:
    is_someones = _AGED.search(around.head) is not None or around.last_word in _NAME_BEARERS
    has_no_other_unit = around.ends_clause or around.next_word in _TIME_SPANS
    return (is_someones and has_no_other_unit) or around.tail.startswith(" years old")


def states_date(text: str, start: int, end: int) -> bool:
    around = surroundings_of(text, start, end)
    # An exclaimed date is mostly a holiday.
    return around.has(_AFFAIRS) or (around.is_calm and not around.is_figurative)


def asks_for_a_fact(question: str) -> bool:
    """Accept "Which city?", but not "How was work?" or "Shall I book it?"."""
    words = [plain(word) for word in words_of(question)]
    is_open = not _OPEN_QUESTION_WORDS.isdisjoint(words)
    return is_open and any(word in _ASKED_FOR for word in words)
