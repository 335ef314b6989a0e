"""Whether a sentence states a name or a number as a fact. Small talk has plenty of both."""

import re
from typing import NamedTuple

from ...middleware.folding import fold
from ...models.offline.lexicon import FUNCTION_WORDS, PREPOSITIONS
from .words import WORDS, Words, any_of

LABELS = Words("labels", "records")
_BEARERS = Words("people", "pets", "places", "things")
_PEOPLE, _PLACES, _RECORDS = Words("people"), Words("places"), Words("records")
_AFFAIRS = Words("records", "places", "things", "affairs")
_ASKED_FOR = Words("labels", "records", "places", "things", "affairs", "introductions")
_MEASURES, _SPANS, IDLE_UNITS = Words("measures"), Words("spans"), Words("idle_units")
_TIES = PREPOSITIONS.union(("is", "via", "into", "через")) - {"of", "about", "о", "об", "про"}

_NO_ABBREVIATION = "".join(rf"(?<!\b{word}\.)" for word in WORDS["abbreviations"])
_SENTENCE_END = re.compile(rf"[.!?…;]{_NO_ABBREVIATION}[!?]?(?:\s|$)|\n")
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
_LINK = r"(?:is|are|was|'s|will be|это|будет|у меня|у нас)"
_LAST_WORD = re.compile(rf"\b([^\W\d_]++)(?: ?{_LINK}| no)?[\s,.:—«\"#№-]*\Z")
_ARTICLE = re.compile(r"\b(?:the|about|around|около|примерно) \Z")
_NEXT_CLAUSE = re.compile(r", (?:and|but|so|а|но) | (?:and|but) ")
_CLAUSE_ENDS = re.compile(
    r"\s*(?:$|[,)—-]|(?:and|but|from|here|now|next|this|in|soon|и|а|но|из)\b)"
)

_WANTING = re.compile(r"(?:'d| would) like\b")
_FIGURE = re.compile(rf"\b{any_of('figures')}(?: [^\s,:—]+){{0,6}} \W?\Z")
_JEST = re.compile(rf"\b{any_of('jests')}")
_DENIED = re.compile(r"(?:\b(?:no|not|не)|n't) (?:\w+ )?\Z")
_OF_YOU = re.compile(r"\b(?:(?:do|did|have|are|were) you|you're|you are|ты)\b")
_OF_ME = re.compile(r"\b(?:i|im|my|we|our|я|мы|у меня|у нас|мо[йяеию]|наш\w*)\b")
_ADDRESSED = re.compile(
    rf"^\W*{any_of('interjections')},? (?:{any_of('titles')}\.? |doctor |доктор )?\Z"
)

_MINE = r"(?:my|our|мо(?:[йяеию]|ей|его|ему|им)|наш\w{0,3})"
_NAMED = re.compile(rf"\b{any_of('introductions', 'namings', 'titles')}[ .,:—«\"-]+\Z")
_I_AM = re.compile(
    r"(?:^|[,:] |\b(?:hi|hello|hey|and|а) )(?:i am|i'?m|я|(?P<this>this is|это))[ —-]+\Z"
)
_POSSESSED = re.compile(rf"\b{_MINE} (?!{any_of('poses')})(\w+) \Z")
_OWNED = re.compile(
    rf"(?: is| was|,|(?: [—-])?(?: это)?(?! my| our)) {_MINE} ((?:[\w']+ ?){{1,3}})"
)
_PATRONYMIC = re.compile(r" \w+(?:[ое]вич|[ое]вн|ичн)\w{0,2}$")

_UNIT = re.compile(r" ?([%₽€$]|[^\W\d_]+)")
_SUFFIX = re.compile(r"(?<=\d)\D+$")
_THOUSANDS = re.compile(r"[, \u00a0\u202f](?=\d{3})")
# Nobody exaggerates to three figures. A year, 9999 and «100500» only seem to have them.
_EXACT = re.compile(
    r"(?!(?:19|20)\d\d$|(\d)\1+$|100500$|1001$)(?=\d{4})\d\d+[1-9]0*|\d{2,}[.,]\d\d"
)
_ROUND = re.compile(r"\d(?:00+|0*(?:[, ]000)+)|100500")
_VALUED = re.compile(rf"\b(?:{_MINE}|your|ваш\w?) (?:\w+ ){{1,2}}(?:is |was |[—-] )?\Z")
_AGED = re.compile(rf"\b{any_of('links')} \Z")
_CLOCK = re.compile(r"\d\d?:\d\d(?<!:00)")
_AT = re.compile(r"\b(?:at|to|by|в|на|к) \Z")
_STREET = re.compile(r" [A-Z][a-z]+ [A-Z]")


class Surroundings(NamedTuple):
    """What stands on each side of a name or a number, folded."""

    head: str
    tail: str
    is_calm: bool
    """Neither a question nor an exclamation."""

    @property
    def text(self) -> str:
        return f"{self.head} {self.tail}"

    @property
    def is_figurative(self) -> bool:
        """A likeness, a wish, a denial, a joke, or a remark about the listener."""
        return bool(
            _FIGURE.search(_WANTING.sub("", self.head))
            or _DENIED.search(self.head)
            or _JEST.search(self.text)
            or (_OF_YOU.search(self.head) and not _OF_ME.search(self.text))
        )

    @property
    def is_my_statement(self) -> bool:
        return self.is_calm and _OF_ME.search(self.head) is not None

    @property
    def last_word(self) -> str:
        """Past an article and a link, so "hotel" in "our hotel is the"."""
        found = _LAST_WORD.search(_ARTICLE.sub("", self.head[-40:]))
        return found[1] if found else ""

    @property
    def next_word(self) -> str:
        return found[1] if (found := _UNIT.match(self.tail)) else ""

    def has(self, words: Words) -> bool:
        """Up to the end of the clause, since what follows seldom governs it."""
        near = f"{self.head} {_NEXT_CLAUSE.split(self.tail)[0]}"
        return any(word in words for word in _WORD.findall(near))


def sentence_of(before: str, after: str) -> Surroundings:
    before, after = (fold(text).replace("’", "'") for text in (before, after))
    stop = _SENTENCE_END.search(after)
    head, tail = _SENTENCE_END.split(before)[-1], after[: stop.start() if stop else None]
    return Surroundings(head, tail, not stop or not {"?", "!"}.intersection(stop[0]))


def states_name(name: str, around: Surroundings) -> bool:
    if _ADDRESSED.search(around.head):
        return False
    if _NAMED.search(around.head):
        return True
    if around.is_figurative:
        return False
    name, last = fold(name), around.last_word
    possessed = _POSSESSED.search(around.head)
    return bool(
        _is_an_introduction(around)
        or last in _BEARERS  # "our landlord, Gerald"
        or (last in _AFFAIRS and not around.head.endswith(", "))  # "email Priya"
        or (last in _TIES and _is_tied(name, around))
        or (possessed and possessed[1] not in FUNCTION_WORDS and around.is_calm)  # "my pug Waffles"
        or is_owned(around.tail)
        or (around.is_my_statement and around.next_word in _PLACES)  # "I run the Leith branch"
        or (" " in name and _is_a_full_name(name, around))
    )


def _is_a_full_name(name: str, around: Surroundings) -> bool:
    """Two capitals are less often chance, so a looser tie will do."""
    is_mine = _VALUED.search(around.head) and around.head.endswith(" is ")
    is_on_record = around.is_my_statement and around.has(_RECORDS)
    return bool(is_mine or is_on_record or _PATRONYMIC.search(name))


def _is_an_introduction(around: Surroundings) -> bool:
    """Such as "Hi, this is Tom", and not "This is Sparta!"."""
    found = _I_AM.search(around.head)
    if not found or not _CLAUSE_ENDS.match(around.tail):
        return False
    return not found["this"] or bool(found.start() or around.tail.strip())


def _is_tied(name: str, around: Surroundings) -> bool:
    """After a preposition: "on Harcourt Road", "send it to Maria", "my son is at Yale"."""
    is_place = any(word in _PLACES for word in name.split()[1:])
    return is_place or around.has(_AFFAIRS) or (around.is_calm and around.has(_PEOPLE))


def is_owned(after: str) -> bool:
    """As in "Rex is my dog", and not in "Coffee is my life"."""
    found = _OWNED.match(after)
    return found is not None and any(word in _BEARERS for word in fold(found[1]).split())


def states_number(number: str, around: Surroundings, after: str) -> bool:
    digits = _SUFFIX.sub("", number)
    unit = number.removeprefix(digits).lstrip("-") or around.next_word
    is_labelled = around.last_word in LABELS or around.head.rstrip().endswith(("#", "№"))
    if unit in IDLE_UNITS:
        # "order 1042 thanks"
        return is_labelled and len(digits) > 3
    if is_labelled:
        # "number 1 fan"
        return number != "1" or bool(_CLAUSE_ENDS.match(around.tail))
    if unit != "%" and _EXACT.fullmatch(_THOUSANDS.sub("", digits)):
        return True
    if around.is_figurative:
        return False
    is_round = _ROUND.fullmatch(digits) is not None
    if unit in _MEASURES or around.head.endswith(tuple("$€£")):
        return around.has(_AFFAIRS) or (around.is_calm and not is_round)
    if len(number) < 3:
        return _is_an_age(around) or bool(_STREET.match(after)) or _is_a_term(unit, around)
    # "500 emails" is a way to say many.
    if is_round and unit and unit not in FUNCTION_WORDS and unit not in ("k", "к"):
        return False
    if _CLOCK.fullmatch(digits) and _AT.search(around.head) and around.is_calm:
        return True
    is_given = _VALUED.search(around.head) or around.has(LABELS)
    return bool(is_given and _CLAUSE_ENDS.match(around.tail)) or around.has(_AFFAIRS)


def _is_an_age(around: Surroundings) -> bool:
    is_someones = _AGED.search(around.head) or around.last_word in _BEARERS
    has_no_other_unit = _CLAUSE_ENDS.match(around.tail) or around.next_word in _SPANS
    return bool(is_someones and has_no_other_unit) or around.tail.startswith(" years old")


def _is_a_term(unit: str, around: Surroundings) -> bool:
    return (unit in _SPANS or unit == "%") and around.has(_AFFAIRS)


def states_date(around: Surroundings) -> bool:
    """An exclaimed one is mostly a holiday."""
    return around.has(_AFFAIRS) or (around.is_calm and not around.is_figurative)


def asks_for_a_fact(question: str) -> bool:
    """As "Which city?" does, and not "How was work?" or "Shall I book it?"."""
    words = _WORD.findall(fold(question).replace("’", "'"))
    is_open = not set(words).isdisjoint(WORDS["questions"])
    return is_open and any(word in _ASKED_FOR for word in words)
