"""The values that a text states, and the keys by which another text keeps them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ...middleware.folding import fold, unescaped
from ...middleware.values import Role
from ..matching import MAX_FACT_CHARS, root_of
from .evidence import asks_for_a_fact, sentence_of, states_date, states_name, states_number
from .shapes import NEAR, TOKEN, Span, neighbours, spans_in
from .words import WORDS

_LONGEST_TEXT = 100_000
_LONGEST_ANSWER = 40
_SHORT_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in WORDS["months"])
_DATE = re.compile(
    rf"\b(?=(?P<month>{_SHORT_MONTH})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?\b"
    rf"|(?P<first>\d\d?)(?:st|nd|rd|th|-?го)? (?:of )?(?P<second>{_SHORT_MONTH})\b)"
)
_DIGIT = re.compile(r"\d")
_UNITS = "|".join(re.findall(r"\w+", " ".join(WORDS["measures"] + WORDS["spans"])))
_MEASURED = re.compile(rf"(?<=\d)(?:[ap]m|{_UNITS})$")
_GAP = re.compile(r"[^.!?\n]{1,40}")
_QUESTION = re.compile(r"[^.!?\n]*\?(?=[^?]*\Z)")
_NUMBER_SIGNS = str.maketrans("", "", "+()-, \u00a0\u202f")


class Value(NamedTuple):
    text: str
    keys: frozenset[str]
    """It is kept as long as all these are among a text's `keys_of`."""
    is_name: bool
    before: str
    after: str
    """The text around it, which says what it is."""


def values_in(text: str, role: Role) -> Iterator[Value]:
    text = unescaped(text[:_LONGEST_TEXT])
    spans = spans_in(text, role)
    # Only people and their assistants make small talk.
    return _values(text, _stated(text, spans) if role in ("user", "assistant") else spans)


def answers_in(text: str, question: str) -> Iterator[Value]:
    """The values of a short reply, for which the question is the evidence."""
    asked = _QUESTION.search(question[-2 * NEAR :]) if len(text) <= _LONGEST_ANSWER else None
    if not asked or not asks_for_a_fact(asked[0]):
        return iter(())
    # As one sentence, so that a capital on the reply's first word counts too.
    lead = f"{asked[0].removesuffix('?')}, "
    text = lead + text
    return _values(text, [span for span in spans_in(text, "user") if span.start >= len(lead)])


def _values(text: str, spans: list[Span]) -> Iterator[Value]:
    for start, end, shape in spans:
        if end - start <= MAX_FACT_CHARS:
            word = text[start:end]
            yield Value(word, _own_keys(word), shape == "name", *neighbours(text, start, end))


def _stated(text: str, spans: list[Span]) -> list[Span]:
    stated = {span for span in spans if _is_stated(text, span)}
    # Facts come together, and only one may have a label: "62 Larkspur Lane, Dunmore".
    pairs = [(a, b) for a, b in pairwise(sorted(spans)) if _GAP.fullmatch(text, a.end, b.start)]
    for known, span in (*pairs, *(pair[::-1] for pair in reversed(pairs))):
        is_beside = known in stated and span not in stated and span.shape == "name"
        if is_beside and not sentence_of(*neighbours(text, span.start, span.end)).is_figurative:
            stated.add(span)
    return [span for span in spans if span in stated]


def _is_stated(text: str, span: Span) -> bool:
    if span.shape == "identifier":
        return True
    word, (before, after) = text[span.start : span.end], neighbours(text, span.start, span.end)
    around = sentence_of(before, after)
    if span.shape == "number":
        return states_number(word, around, after)
    return states_name(word, around) if span.shape == "name" else states_date(around)


def keys_of(text: str) -> set[str]:
    """Its words and numbers, spelt so that «Анне» is «Анна» and 1,500.00 is 1500."""
    text = fold(text)
    keys = set(_date_keys(text))
    for token in set(TOKEN.findall(text)):
        keys.add(_key(token))
        if not token.isalnum() and any(map(str.isalpha, token)):
            # A value may stand in a path, in another identifier, or between Markdown's marks.
            parts = {*re.findall(r"[^\W_]+", token), *re.split("[/:]", token), token.strip("_")}
            keys.update(map(_key, filter(None, parts)))
    return keys


@lru_cache(maxsize=5_000)
def _own_keys(value: str) -> frozenset[str]:
    folded = fold(value)
    return frozenset(_date_keys(folded)) or frozenset(map(_key, TOKEN.findall(folded)))


def _date_keys(text: str) -> Iterator[str]:
    for found in _DATE.finditer(text) if _DIGIT.search(text) else ():
        yield f"{int(found['day'] or found['first'])} {(found['month'] or found['second'])[:3]}"


@lru_cache(maxsize=20_000)
def _key(token: str) -> str:
    if token.isalpha():
        return root_of(token)
    token = _MEASURED.sub("", token)
    number = re.sub(r"\.0+$", "", re.sub(r",(?=\d\d?$)", ".", token)).translate(_NUMBER_SIGNS)
    return number if number.replace(".", "").isdigit() else token
