"""The values that a text states: names, numbers, dates and identifiers.

A value is first found by its shape. In what a user or an assistant says, any value but an
identifier also needs evidence from its sentence, which `evidence.py` judges.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from ...middleware.text import (
    FUNCTION_WORDS,
    any_of,
    fold,
    root_of,
    sentences_of,
    unescaped,
    word_list,
)
from ...middleware.values import Role
from ..matching import AMOUNT, MAX_FACT_CHARS, PHONE
from .evidence import (
    IDLE_UNITS,
    LABELS,
    NEAR_CHARS,
    asks_for_a_fact,
    is_owned,
    sentence_around,
    states_date,
    states_name,
    states_number,
    surroundings_of,
)

_LONGEST_TEXT = 100_000
_LONGEST_ANSWER = 40

_TITLES = frozenset(word_list("values", "titles"))
_NEVER_IN_NAMES = FUNCTION_WORDS | _TITLES
_NOT_NAMES = frozenset(map(root_of, word_list("values", "not_names")))
_CODE_PREFIXES = word_list("values", "codes")

# Few words match this pattern, so Python has to look at few.
_CANDIDATE = re.compile(
    r"(?<!\w)(?:"
    r"https?://[^\s\"'<>]*[\w/]"
    rf"|(?=[\d+(])(?:{PHONE}|{AMOUNT})(?!\w)"
    # A code has a digit, _ or @, an inner capital or an extension, or is all capitals.
    r"|(?=[\w.+/-]{0,60}?(?:[\d_@]|[a-z]{2}[A-Z][a-z]|\w\w\.[a-z]{2})|[A-Z]{3,}\b)"
    r"\w++(?:[-./:@+]\w++)*+"
    r"|(?P<name>[A-ZÀ-ÞА-ЯЁ][^\W\d_]+(?:[ -][A-ZÀ-ÞА-ЯЁ][^\W\d_]+\b(?![-.@]\w)){0,3}\b))"
)
_FEW_WORDS = r"[^\W\d_]{2,}+(?: [^\W\d_]++){0,2}"
# In these places a name needs no capital: in «quotes», after "my name is", and under a JSON key.
_ANNOUNCED_NAME = {
    "user": re.compile(
        rf"(?:(?P<quote>«)|\b{any_of('values', 'introductions')}[ :—]+)"
        rf"(?P<name>(?(quote){_FEW_WORDS}(?=»)|[^\W\d_]{{2,}}\b(?![-.@]\w)))",
        re.IGNORECASE,
    ),
    "tool": re.compile(rf"""name["']: ?["'](?P<name>{_FEW_WORDS})["']"""),
}
_DAY = re.compile(r"\d\d?(?:st|nd|rd|th)?")
_MONTH_BEFORE = re.compile(rf"\b{any_of('grammar', 'months')} \Z", re.IGNORECASE)
_MONTH_AFTER = re.compile(rf" (?:of )?{any_of('grammar', 'months')}\b", re.IGNORECASE)
_LABEL_BEFORE = re.compile(r"\b([^\W\d_][\w']*+)[:.]? \Z")
_KEY_BEFORE = re.compile(r"""([^\W\d_]+)["']: ?\Z""")
_STATUS_KEY_BEFORE = re.compile(r"(?:status|state|type|level)\W+\Z")
_WORD_BEFORE = re.compile(r"\b(?P<word>\w++)(?P<gap>\W*+)\Z")
_LONGEST_LABEL = 20
_KEY_END = re.compile(r"""["']\s*:""")
_IDIOM = re.compile(r"24/7|(\d+)/\1|\d(?:st|nd|rd|th)|\d+-[а-я]+|\d[xх]\d|\d+-to-\d+")
_SLIGHT_NUMBER = re.compile(r"\d\d?|10+")
_PLAIN_NUMBER = re.compile(
    rf"(?:{AMOUNT}|\d+(?:\.\d+)?|\d\d?[:/-]\d\d?)(?:[a-zа-я]{{0,4}}|-[a-z]+)"
)
# "iPhone", "gr8", "3D" and "Catch-22" only look like identifiers.
_PLAIN_WORD = re.compile(r"[^\W\d_]{1,8}|[^\W\d_]{1,3}\d[a-z]{0,2}|\d[A-Z]{1,2}|[A-Z][a-z]+-\d\d")
_SHORT_GAP = re.compile(r"[^.!?\n]{1,40}")


class Value(NamedTuple):
    text: str
    is_name: bool
    before: str
    after: str
    """The rest of the value's sentence, which says what the value is."""


class _Span(NamedTuple):
    start: int
    end: int
    shape: Literal["name", "number", "date", "identifier"]


def values_in(text: str, role: Role) -> list[Value]:
    """Return the values that a message of that role states."""
    text = unescaped(text[:_LONGEST_TEXT])
    spans = _spans_in(text, role)
    # Only people and their assistants make small talk.
    if role in ("user", "assistant"):
        spans = _stated(text, spans)
    return _values(text, spans)


def answers_in(text: str, reply: str) -> list[Value]:
    """Return the values of a user's short answer to the last question in the assistant's reply."""
    if len(text) > _LONGEST_ANSWER:
        return []
    questions = [sentence for sentence in sentences_of(reply[-2 * NEAR_CHARS :]) if "?" in sentence]
    if not questions or not asks_for_a_fact(questions[-1]):
        return []
    # The two are read as one sentence, so that a capital on the answer's first word counts too.
    lead = f"{questions[-1].rpartition('?')[0]}, "
    text = lead + text
    return _values(text, [span for span in _spans_in(text, "user") if span.start >= len(lead)])


def _values(text: str, spans: list[_Span]) -> list[Value]:
    return [
        Value(text[start:end], shape == "name", *sentence_around(text, start, end))
        for start, end, shape in spans
        if end - start <= MAX_FACT_CHARS
    ]


def _stated(text: str, spans: list[_Span]) -> list[_Span]:
    """Return the spans for which there is evidence, and the names that stand close to those."""
    judges = {"name": states_name, "number": states_number, "date": states_date}
    stated = {s for s in spans if s.shape == "identifier" or judges[s.shape](text, s.start, s.end)}
    # Facts come together, and only one of them may have a label: "62 Larkspur Lane, Dunmore".
    rightwards = [
        (left, right)
        for left, right in pairwise(sorted(spans))
        if _SHORT_GAP.fullmatch(text, left.end, right.start)
    ]
    leftwards = [(right, left) for left, right in reversed(rightwards)]
    for neighbour, span in rightwards + leftwards:
        is_beside = neighbour in stated and span not in stated and span.shape == "name"
        if is_beside and not surroundings_of(text, span.start, span.end).is_figurative:
            stated.add(span)
    return [span for span in spans if span in stated]


def _spans_in(text: str, role: Role) -> list[_Span]:
    """Return everything in the text that has the shape of a value."""
    spans = [span for found in _CANDIDATE.finditer(text) if (span := _span_of(found, role))]
    if role in _ANNOUNCED_NAME:
        starts = {span.start for span in spans}
        for found in _ANNOUNCED_NAME[role].finditer(text):
            if found.start("name") not in starts and _may_be_name(found["name"]):
                spans.append(_Span(*found.span("name"), "name"))
    return spans


def _span_of(found: re.Match[str], role: Role) -> _Span | None:
    """Return the value that a candidate is, or `None` if it only looks like one."""
    text, word = found.string, found[0]
    start, end = found.span()
    if word.startswith("REDACTED_"):  # `PIIMiddleware` leaves this.
        return None
    # A JSON key only names a value, unless the key is an id itself.
    if _KEY_END.match(text, end) and sum(map(str.isdigit, word)) < 2:
        return None
    if found["name"]:
        return _name_span(text, start, end)
    if word.isalpha() and word.isupper():
        is_code = role == "tool" or _follows_a_code_word(text, start, end)
        return _Span(start, end, "identifier") if is_code and _may_be_name(word) else None
    if _DAY.fullmatch(word):
        if month := _MONTH_BEFORE.search(text, max(start - _LONGEST_LABEL, 0), start):
            return _Span(month.start(), end, "date")
        if month := _MONTH_AFTER.match(text, end):
            return _Span(start, month.end(), "date")
    if _IDIOM.fullmatch(word):
        return None
    is_slight = role != "user" and _SLIGHT_NUMBER.fullmatch(word)
    if is_slight and not _is_labelled(text, start, end, role):
        return None
    is_plain = _PLAIN_NUMBER.fullmatch(word) or _PLAIN_WORD.fullmatch(word)
    return _Span(start, end, "number" if is_plain else "identifier")


def _follows_a_code_word(text: str, start: int, end: int) -> bool:
    """Tell "the voucher says THAWOUT" from shouting."""
    head, _ = sentence_around(text, start, end)
    return any(word.startswith(_CODE_PREFIXES) for word in fold(head).split())


def _is_labelled(text: str, start: int, end: int, role: Role) -> bool:
    """Return whether a short or round number that no user wrote is the value of something."""
    is_long = end - start > 2
    if role == "assistant":
        return is_long  # An assistant's short numbers are mostly those of a list.
    before = text[max(start - _LONGEST_LABEL, 0) : start]
    if role == "tool" and (key := _KEY_BEFORE.search(before)):
        return is_long or fold(key[1]) in LABELS
    label = _LABEL_BEFORE.search(before)
    if role == "tool" and label and fold(label[1]) not in FUNCTION_WORDS:
        return surroundings_of(text, start, end).next_word not in IDLE_UNITS
    return states_number(text, start, end)


def _name_span(text: str, start: int, end: int) -> _Span | None:
    """Return the name in a run of capitalized words, if there is one."""
    words = list(re.finditer(r"\S+", text[start:end]))
    if _starts_with_an_ordinary_word(text, start, end):
        words = words[1:]
    words = [word for word in words if fold(word[0]) not in _NEVER_IN_NAMES]
    names = [word for word in words if _may_be_name(word[0])]
    return _Span(start + words[0].start(), start + names[-1].end(), "name") if names else None


def _starts_with_an_ordinary_word(text: str, start: int, end: int) -> bool:
    """Return whether the first capital is one that any word would have in that place."""
    before, after = text[max(start - NEAR_CHARS, 0) : start], text[end : end + NEAR_CHARS]
    is_quoted = before.endswith(('"', "'"))
    if is_quoted and after.startswith(before[-1]):  # The run is a whole JSON string.
        return _STATUS_KEY_BEFORE.search(before) is not None
    return (is_quoted or _starts_a_sentence(before)) and not is_owned(after)


def _starts_a_sentence(before: str) -> bool:
    """Doubt a capital after any full stop, even an abbreviation's, unless it ends a title."""
    found = _WORD_BEFORE.search(before)
    if not found:
        return "«" not in before
    if "«" in found["gap"] or fold(found["word"]) in _TITLES:
        return False
    return any(mark in found["gap"] for mark in ".!?…\n")


@lru_cache(maxsize=5_000)
def _may_be_name(word: str) -> bool:
    folded = fold(word)
    if folded in FUNCTION_WORDS or {root_of(folded), folded.removesuffix("s")} & _NOT_NAMES:
        return False
    # A word in capitals may be a code such as "JFK", but "OK" and Russian capitals are not.
    return not word.isupper() or (word.isascii() and len(word) > 2)
