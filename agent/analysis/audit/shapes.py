"""What looks like a name, a number or an identifier."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from ...middleware.folding import fold
from ...middleware.values import Role
from ...models.offline.lexicon import FUNCTION_WORDS
from ..matching import root_of
from .evidence import IDLE_UNITS, LABELS, is_owned, sentence_of, states_number
from .words import WORDS, any_of

_NOT_NAMES = {root_of(word) for word in WORDS["not_names"]}
_NEVER_IN_NAMES = FUNCTION_WORDS.union(WORDS["titles"])
_MONTH = any_of("months")
NEAR = 80

_PHONE = r"\+\d[\d ()-]{6,18}\d|(?:\d )?\(\d{3}\) ?\d[\d -]{4,9}\d|\d{4}(?: \d{4}){2,3}"
_AMOUNT = r"\d{1,3}(?:[, \u00a0\u202f]\d{3}){1,6}(?:\.\d+)?|(?<!\d,)\d+,\d\d?(?![,\]]\d?\S)"
_JOINED = r"\w++(?:[-./:@+]\w++)*+"
TOKEN = re.compile(rf"(?=[\d+(])(?:{_PHONE}|{_AMOUNT})(?!\w)|{_JOINED}")
# Few words pass this, so that Python looks at few.
_CANDIDATE = re.compile(
    rf"(?<!\w)(?:(?P<url>https?://[^\s\"'<>]*[\w/])"
    rf"|(?P<number>(?=[\d+(])(?:{_PHONE}|{_AMOUNT})(?!\w))"
    rf"|(?P<code>(?=[\w.+/-]{{0,60}}?(?:[\d_@]|[a-z]{{2}}[A-Z][a-z]|\w\w\.[a-z]{{2}})|[A-Z]{{3,}}\b){_JOINED})"
    r"|(?P<name>[A-ZÀ-ÞА-ЯЁ][^\W\d_]+(?:[ -][A-ZÀ-ÞА-ЯЁ][^\W\d_]+\b(?![-.@]\w)){0,3}\b))"
)
_FEW_WORDS = r"[^\W\d_]{2,}+(?: [^\W\d_]++){0,2}"
_LABELLED = {
    "user": re.compile(
        rf"(?:(?P<quote>«)|\b{any_of('introductions')}[ :—]+)"
        rf"(?P<it>(?(quote){_FEW_WORDS}(?=»)|[^\W\d_]{{2,}}\b(?![-.@]\w)))",
        re.IGNORECASE,
    ),
    "tool": re.compile(rf"""name["']: ?["'](?P<it>{_FEW_WORDS})["']"""),
}
_LAST_GAP = re.compile(r"(\W*+)(\w*)")
"""In a reversed text."""
_DATE_BEFORE = re.compile(rf"\b{_MONTH} \Z", re.IGNORECASE)
_DATE_AFTER = re.compile(rf" (?:of )?{_MONTH}\b", re.IGNORECASE)
_LAST_WORD = re.compile(r"\b([^\W\d_][\w']*+)[:.]? \Z")
_LAST_KEY = re.compile(r"""([^\W\d_]+)["']: ?\Z""")
_IDIOM = re.compile(r"24/7|(\d+)/\1|\d(?:st|nd|rd|th)|\d+-[а-я]+|\d[xх]\d|\d+-to-\d+")
_SLIGHT = re.compile(r"\d\d?|10+")
_PLAIN_NUMBER = re.compile(
    rf"(?:{_AMOUNT}|\d+(?:\.\d+)?|\d\d?[:/-]\d\d?)(?:[a-zа-я]{{0,4}}|-[a-z]+)"
)
_PLAIN_WORD = re.compile(r"[^\W\d_]{1,8}|[^\W\d_]{1,3}\d[a-z]{0,2}|\d[A-Z]{1,2}|[A-Z][a-z]+-\d\d")
"""As "iPhone", "gr8", "3D" and "Catch-22", which only look like identifiers."""
_KEY_END = re.compile(r"""["']\s*:""")


class Span(NamedTuple):
    start: int
    end: int
    shape: Literal["name", "number", "date", "identifier"]


def neighbours(text: str, start: int, end: int) -> tuple[str, str]:
    return text[max(start - NEAR, 0) : start], text[end : end + NEAR]


def spans_in(text: str, role: Role) -> list[Span]:
    found = [span for match in _CANDIDATE.finditer(text) if (span := _shaped(match, role))]
    if labelled := _LABELLED.get(role):
        starts = {span.start for span in found}
        named = (match for match in labelled.finditer(text) if match.start("it") not in starts)
        found += [Span(*m.span("it"), "name") for m in named if _may_be_name(m["it"])]
    return found


def _shaped(match: re.Match[str], role: Role) -> Span | None:
    (start, end), word = match.span(), match[0]
    before, after = neighbours(match.string, start, end)
    if word.startswith("REDACTED_"):  # What `PIIMiddleware` leaves.
        return None
    # A key of JSON names a value, unless it is an id itself.
    if _KEY_END.match(after) and sum(map(str.isdigit, word)) < 2:
        return None
    if match["name"]:
        return _name(word, start, before, after)
    if word.isalpha() and word.isupper():
        sentence = fold(re.split(r"[.!?]\s", before)[-1]).split()
        is_code = role == "tool" or any(w.startswith(WORDS["codes"]) for w in sentence)
        return Span(start, end, "identifier") if is_code and _may_be_name(word) else None
    if re.fullmatch(r"\d\d?(?:st|nd|rd|th)?", word):
        if month := _DATE_BEFORE.search(before[-11:]):
            return Span(start - len(month[0]), end, "date")
        if month := _DATE_AFTER.match(after):
            return Span(start, end + month.end(), "date")
    is_slight = role != "user" and _SLIGHT.fullmatch(word)
    if _IDIOM.fullmatch(word) or (is_slight and not _is_labelled(word, before, after, role)):
        return None
    is_plain = _PLAIN_NUMBER.fullmatch(word) or _PLAIN_WORD.fullmatch(word)
    return Span(start, end, "number" if is_plain else "identifier")


def _is_labelled(digits: str, before: str, after: str, role: Role) -> bool:
    # An assistant's short numbers are mostly those of a list.
    if role == "assistant":
        return len(digits) > 2
    if role == "tool" and (key := _LAST_KEY.search(before[-20:])):
        return len(digits) > 2 or fold(key[1]) in LABELS
    around = sentence_of(before, after)
    label = _LAST_WORD.search(before[-20:]) if role == "tool" else None
    if label and fold(label[1]) not in FUNCTION_WORDS:
        return around.next_word not in IDLE_UNITS
    return states_number(digits, around, after)


def _name(run: str, start: int, before: str, after: str) -> Span | None:
    words = list(re.finditer(r"\S+", run))
    is_quoted = before.endswith(('"', "'"))
    if is_quoted and after.startswith(before[-1]):
        is_first_plain = re.search(r"(?:status|state|type|level)\W+\Z", before) is not None
    else:
        is_first_plain = (is_quoted or _starts_a_sentence(before)) and not is_owned(after)
    # Any word has a capital at the start of a sentence.
    words = [w for w in words[is_first_plain:] if fold(w[0]) not in _NEVER_IN_NAMES]
    names = [word for word in words if _may_be_name(word[0])]
    return Span(start + words[0].start(), start + names[-1].end(), "name") if names else None


def _starts_a_sentence(before: str) -> bool:
    gap, reversed_word = _LAST_GAP.findall(before[:-30:-1])[0]
    if "«" in gap or fold(reversed_word[::-1]) in WORDS["titles"]:
        return False
    return not reversed_word or any(sign in gap for sign in ".!?…\n")


@lru_cache(maxsize=5_000)
def _may_be_name(word: str) -> bool:
    folded = fold(word)
    if folded in FUNCTION_WORDS or {root_of(folded), folded.removesuffix("s")} & _NOT_NAMES:
        return False
    return not word.isupper() or (word.isascii() and len(word) > 2)
