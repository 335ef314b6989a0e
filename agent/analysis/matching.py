"""Whether a text holds a fact. The trace, the audit, Compare and the pages all ask here.

A text and a fact are both cut into tokens, and each token is spelt as a key. The text holds the
fact if it has the fact's keys in a row. So:

- Words match whole, in any letter case and any Russian case: «Анна» is in «с Анной».
  `names.py` has the rule for a name that looks like a common word.
- Numbers match whole, however they are written: 1500 is in "1,500.00", and 500 is not.
  In a JSON list the commas separate, so `[1,500]` holds 500.
- An identifier matches inside a longer one: 1042 is in "ORD-1042", and "a.py" in "src/a.py".
- Other punctuation and white space are ignored.
- "March 3" is also "3rd of March", «3 марта» and 2026-03-03. Two stated years must be equal.
- A phone number matches however its digits are grouped.

Use `mentions` and `spans` for one fact. For many, search each `IndexedText` with a `FactFinder`.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

from ..middleware.text import fold, is_russian, normalized, root_of, word_list
from ..problems import Problem
from .dates import Date, as_date, dates_in
from .names import NAMES, clue_of, forms_of, pattern_of

MAX_FACT_CHARS = 200

# Folding takes over ten times the memory of its text, so a long text is read in windows.
_WINDOW_CHARS = 20_000
# Windows overlap by enough to hold the longest fact, even as JSON escapes.
_OVERLAP_CHARS = 2_000
# Closer than this to a window's cut edge, a token may be a part of a longer one.
_EDGE_CHARS = 50
# A piece ends before white space or a backslash, so that no escape is cut in two.
_PIECE = re.compile(rf".{{1,{_WINDOW_CHARS}}}[^\s\\]{{0,200}}", re.DOTALL)
_MOST_SPANS = 2_000
# This is a character or its escape, with the accents that folding may join to it.
_CHARACTER = re.compile(
    r"(?:\\u[0-9a-fA-F]{4}|\\[nrt]|.)(?:[\u0300-\u036f]|\\u03[0-6][0-9a-fA-F])*", re.DOTALL
)
# No token goes over one of these, so a text that is cut there keeps its tokens.
_CLAUSE_BREAKS = (", ", ". ", "\n", '"')
_CLAUSE_END = re.compile("|".join(map(re.escape, _CLAUSE_BREAKS)) + r"|\Z")

PHONE = r"\+\d[\d ()-]{6,18}\d|(?:\d )?\(\d{3}\) ?\d[\d -]{4,9}\d|\d{4}(?: \d{4}){2,3}"
"""The pattern of a phone or card number that is written in groups."""

# In `[1,500]` and in CSV a comma separates numbers. In "[1,500 USD]" it does not.
_NOT_IN_A_LIST = r"(?:(?<![\[,])(?<![\[,]-)|(?=\d+,\d{3} ))"
AMOUNT = (
    rf"{_NOT_IN_A_LIST}\d{{1,3}}(?:,\d{{3}}){{1,6}}(?:\.\d+)?"
    # The 55 of "TK-55 500" starts no amount, and nor does the 916 of "916 123-45-67".
    r"|(?<![^\W\d][-_/])\d{1,3}(?:[ \u00a0\u202f]\d{3}){1,6}(?!-\d\d-\d)(?:\.\d+|,\d\d?)?"
    rf"|{_NOT_IN_A_LIST}\d+,\d\d?(?!,\d)"
)
"""The pattern of a number with separated thousands or a decimal comma."""

# These are the letters and digits of the scripts that put spaces between words.
_ALPHANUMERIC = "[0-9a-zà-öø-ɏͰ-ӿḀ-ỿ]"
_UNIT = "|".join(re.findall(r"\w+", " ".join(word_list("values", "measures", "spans"))))
_TOKEN = re.compile(
    # In "2026-03-14T10:00", the date and the "T" are tokens of their own.
    r"\d{4}-\d\d-\d\d(?=t\d)|(?<=\d-\d\d-\d\d)t(?=\d)"
    # A date, a time or a number is one token. A unit right after it is the next token.
    rf"|(?=\d)(?:\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}}|\d\d?:\d\d|{AMOUNT}|\d++(?:\.\d++)*+)"
    rf"(?!\.\d)(?=(?:[ap]m|{_UNIT})?(?!{_ALPHANUMERIC}))"
    # So are "c++", a word, and "v1.2".
    rf"|[a-z](?:\+\+|#)(?!{_ALPHANUMERIC})"
    rf"|{_ALPHANUMERIC}++(?:(?<=\d)\.\d{_ALPHANUMERIC}*+)*+"
    # So is a sign that joins the parts of an identifier.
    rf"|(?<={_ALPHANUMERIC})[-./:@+_](?={_ALPHANUMERIC})"
    # In any other script, each letter or vowel sign is a token.
    r"|[^\W_]|[\u0900-\u0eff]"
)
_NUMBER = re.compile(r"\d[\d.,\s]*")
_DECIMAL_COMMA = re.compile(r",(?=\d\d?$)")
_DIGIT = re.compile(r"\d")
_PHONE = re.compile(rf"(?=[\d+(])(?<![\w-])(?:{PHONE}|\d{{1,4}}(?:-\d{{2,4}}){{2,4}})(?!\w)")
# These are the ten digits after a country's code, which are often written without it.
_NATIONAL_PHONE = re.compile(r"(?<![\w.])\(?\d{3}\)?[ .-]\d{3}[ .-](?:\d{4}|\d\d[ -]\d\d)(?!\w)")
_PHONES = (_PHONE, _NATIONAL_PHONE)
_SHORTEST_PHONE = 7
_DECIMAL = re.compile(r"\d+\.\d+")
# A number such as 3.10 is as often a version, which is not 3.1.
_VERSION = re.compile(r"\d\.[1-3]0")
_EARLY_TIME = re.compile(r"0\d:\d\d")
# A root this short is often another word, as «вас» is for «Вася».
_SHORT_ROOT = 3
_INFLECTED = "~"

Spelling = tuple[tuple[str, ...], ...]
"""For each token of a fact, the keys that it accepts. The token's own key is the first."""


class Fact(NamedTuple):
    """A fact, ready to be searched for. `parse_fact` makes one."""

    text: str
    spellings: tuple[Spelling, ...]
    """A text must have one of these. A fact with no letter or digit has none."""
    name: str | None = None
    """The name from `names.py` that the fact is. A text must then also match its pattern."""
    date: Date | None = None

    @property
    def key(self) -> tuple[str, ...]:
        """Return what is equal for two ways to write one fact."""
        if not self.spellings:
            return (self.text,)
        return tuple(accepted[0] for accepted in self.spellings[0])


def check_fact(fact: str) -> str:
    """Return the fact without white space around it. Raise `Problem` if it is empty or long."""
    fact = fact.strip()
    if not 0 < len(fact) <= MAX_FACT_CHARS:
        raise Problem("A fact to look for needs 1 to {limit} characters.", limit=MAX_FACT_CHARS)
    return fact


def mentions(text: str, fact: str) -> bool:
    parsed, clue = _search_for(fact)
    for offset in range(0, len(text), _WINDOW_CHARS):
        if next(_spans_in_window(text, offset, parsed, clue), None):
            return True
    return False


def spans(text: str, fact: str) -> list[tuple[int, int]]:
    """Return the start and end of the first mentions, for highlighting."""
    parsed, clue = _search_for(fact)
    found: set[tuple[int, int]] = set()
    for offset in range(0, len(text), _WINDOW_CHARS):
        if in_window := list(_spans_in_window(text, offset, parsed, clue)):
            in_window = _as_written(in_window, _window(text, offset), _respelling(parsed))
            found.update((offset + start, offset + end) for start, end in in_window)
        if len(found) >= _MOST_SPANS:
            break
    return sorted(found)[:_MOST_SPANS]


def parse_fact(text: str) -> Fact:
    folded = fold(text).strip()
    names = {fold(name) for name in re.findall(r"[А-ЯЁ][а-яё]+", text)}
    tokens = _TOKEN.findall(folded)
    spelling = tuple(_accepted_keys(token, token in names) for token in tokens)
    if not spelling:
        return Fact(text, ())
    if len(tokens) == 1 and tokens[0] in names and (name := NAMES.get(tokens[0])):
        keys = tuple(dict.fromkeys(map(_key, forms_of(name))))
        return Fact(text, ((keys,),), name=name)
    if date := as_date(folded):
        return Fact(text, ((date.accepted_keys,),), date=date)
    is_phone = any(pattern.fullmatch(folded) for pattern in _PHONES)
    if is_phone or (folded.isdecimal() and len(folded) >= _SHORTEST_PHONE):
        keys = (_digits(folded), f"phone {_digits(folded)}")
        return Fact(text, ((keys,), spelling))
    return Fact(text, (spelling,))


class IndexedText:
    """A text that is cut into keys once, and can then be asked for any number of facts."""

    def __init__(self, text: str) -> None:
        self._text = text
        folded = "".join(fold(piece[0]) for piece in _PIECE.finditer(text))
        self._sequence = [key for key, _ in _tokens(folded, 0, len(folded))]
        self.keys = set(self._sequence)

    def holds(self, fact: Fact) -> bool:
        if not fact.spellings:
            return fold(fact.text).strip() in fold(self._text)
        if not any(map(self._has, fact.spellings)):
            return False
        return fact.name is None or mentions(self._text, fact.name.capitalize())

    def _has(self, spelling: Spelling) -> bool:
        if any(self.keys.isdisjoint(accepted) for accepted in spelling):
            return False
        if len(spelling) == 1:
            return True
        counts = [sum(len(self._places.get(key, ())) for key in keys) for keys in spelling]
        rarest = counts.index(min(counts))
        places = (at for key in spelling[rarest] for at in self._places.get(key, ()))
        return any(_is_at(self._sequence, at - rarest, spelling) for at in places)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, key in enumerate(self._sequence):
            places[key].append(at)
        return places


class FactFinder:
    """Tells which of many facts a text holds, without trying each of them.

    A fact is filed under its rarest key, and is tried only on a text that has that key.
    """

    def __init__(self, facts: Iterable[Fact]) -> None:
        facts = list(facts)
        uses = Counter(keys[0] for fact in facts for each in fact.spellings for keys in each)
        self._without_keys = [fact for fact in facts if not fact.spellings]
        self._by_key: dict[str, list[Fact]] = defaultdict(list)
        for fact in facts:
            for spelling in fact.spellings:
                for key in min(spelling, key=lambda keys: uses[keys[0]]):
                    self._by_key[key].append(fact)
        self._keys = set(self._by_key)

    def found_in(self, text: IndexedText) -> list[Fact]:
        candidates = [fact for key in self._keys & text.keys for fact in self._by_key[key]]
        return [fact for fact in candidates + self._without_keys if text.holds(fact)]


def _window(text: str, offset: int) -> str:
    return text[offset : offset + _WINDOW_CHARS + _OVERLAP_CHARS]


def _respelling(fact: Fact) -> Callable[[str], str]:
    """Return the function that prepares a text for the search. A name needs the capitals."""
    return normalized if fact.name else fold


def _spans_in_window(
    text: str, offset: int, fact: Fact, clue: re.Pattern[str]
) -> Iterator[tuple[int, int]]:
    """Yield each mention's start and end in the respelt window. One may come twice."""
    window = _window(text, offset)
    respelt = _respelling(fact)(window)
    first = _EDGE_CHARS if offset else 0
    last = len(respelt) if offset + len(window) == len(text) else len(respelt) - _EDGE_CHARS
    for start, end in _spans_in(respelt, fact, clue):
        if first <= start and end <= last:
            yield start, end


def _as_written(
    found: list[tuple[int, int]], window: str, respell: Callable[[str], str]
) -> list[tuple[int, int]]:
    """Return where spans of the respelt window lie in the window. An escape, for one, is longer."""
    length = len(respell(window))
    if length == len(window) and "\\" not in window:
        return found
    characters = _CHARACTER.findall(window)
    lengths = {character: len(respell(character)) for character in set(characters)}
    written = [0, *accumulate(map(len, characters))]
    respelt = [0, *accumulate(lengths[character] for character in characters)]
    if respelt[-1] != length:
        return []  # Some scripts, such as Korean, join more than accents.
    return [
        (written[bisect_right(respelt, start) - 1], written[bisect_left(respelt, end)])
        for start, end in found
    ]


def _spans_in(respelt: str, fact: Fact, clue: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    found = clue.search(respelt)
    if not found:
        return  # Most texts end here, and are never cut into tokens.
    if not fact.spellings:
        yield from (each.span() for each in clue.finditer(respelt))
        return
    if fact.name:
        names = pattern_of(fact.name).finditer(respelt)
        yield from (name.span(name.lastindex or 0) for name in names)
        return
    if fact.date:
        for date, where in dates_in(respelt, 0, len(respelt)):
            if not set(date.keys).isdisjoint(fact.date.accepted_keys):
                yield where.span()
        return
    # The first clue is usually a mention, so its clause is tried before the whole text.
    start = max(0, *(respelt.rfind(mark, 0, found.start()) for mark in _CLAUSE_BREAKS))
    end = next(_CLAUSE_END.finditer(respelt, found.end())).start()
    for part in dict.fromkeys([(start, end), (0, len(respelt))]):
        tokens = list(_tokens(respelt, *part))
        keys = [key for key, _ in tokens]
        for spelling in fact.spellings:
            for at, key in enumerate(keys):
                if key in spelling[0] and _is_at(keys, at, spelling):
                    yield tokens[at][1].start(), tokens[at + len(spelling) - 1][1].end()


def _is_at(keys: Sequence[str], start: int, spelling: Spelling) -> bool:
    if start < 0 or start + len(spelling) > len(keys):
        return False
    return all(keys[start + at] in accepted for at, accepted in enumerate(spelling))


@lru_cache(maxsize=1_000)
def _search_for(text: str) -> tuple[Fact, re.Pattern[str]]:
    fact = parse_fact(check_fact(text))
    return fact, re.compile(_clue(fact))


def _clue(fact: Fact) -> str:
    """Return a quick pattern that every respelt text with the fact matches, and few others."""
    folded = fold(fact.text)
    if not fact.spellings:
        return re.escape(folded)
    if fact.name:
        return clue_of(fact.name)
    if fact.date:
        return fact.date.clue
    key = max(fact.key, key=len)
    # A pattern is searched for much faster if it starts with a literal, and looks back after it.
    if _NUMBER.fullmatch(key):
        first, *others = _DIGIT.findall(key)
        end = r"0*+(?!\d)" if "." in key else r"(?!\d)"
        return rf"{first}(?<!\d\d)" + "".join(rf"\D*+{digit}" for digit in others) + end
    if is_russian(key):
        # A fleeting vowel may stand before the root's last letter.
        return re.escape(key.removesuffix(_INFLECTED)[:-1])
    if key.isascii() and key.isalpha():
        return f"{key}(?<![a-z]{key})(?![a-z])"
    return re.escape(key.removesuffix(_INFLECTED))


def _tokens(folded: str, start: int, end: int) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each token with its key, and then each date and phone number as a whole."""
    # This also makes equal keys one object, which keeps the index of a long text small.
    known: dict[str, str] = {}
    for found in _TOKEN.finditer(folded, start, end):
        token = found[0]
        if token not in known:
            known[token] = _key(token)
        yield known[token], found
    if _DIGIT.search(folded, start, end):
        for date, found in dates_in(folded, start, end):
            yield from ((key, found) for key in date.keys)
        for pattern in _PHONES:
            for found in pattern.finditer(folded, start, end):
                yield f"phone {_digits(found[0])}", found


def _key(token: str) -> str:
    if token.isalpha():
        root = root_of(token)
        return root + _INFLECTED if root != token and len(root) <= _SHORT_ROOT else root
    if _EARLY_TIME.fullmatch(token):
        return token.removeprefix("0")
    if token.isalnum() or not _NUMBER.fullmatch(token):
        return token
    number = re.sub(r"[,\s]", "", _DECIMAL_COMMA.sub(".", token))
    if _DECIMAL.fullmatch(number) and not _VERSION.fullmatch(token):
        return number.rstrip("0").removesuffix(".")
    return number


def _accepted_keys(token: str, is_name: bool) -> tuple[str, ...]:
    key = _key(token)
    if not token.isalpha() or not is_russian(token) or len(token) < _SHORT_ROOT:
        return (key,)
    root = key.removesuffix(_INFLECTED)
    keys = [key, root + _INFLECTED]
    if not is_name:
        # «заказов» is a form of «заказ», but «Иванов» is not Иван.
        keys += (f"{root}ов", f"{root}ев")
    return tuple(keys)


def _digits(text: str) -> str:
    return "".join(_DIGIT.findall(text))
