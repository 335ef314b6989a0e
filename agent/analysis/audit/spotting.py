"""The names, numbers and identifiers in a text, found by their shape and their neighbours."""

import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...models.offline.lexicon import FUNCTION_WORDS
from ...values import Role
from ..matching import MAX_FACT_CHARS, fold, root_of, unescaped

_WORDS = {
    name: tuple(word.replace("_", " ") for word in words.split())
    for name, words in tomllib.loads(
        Path(__file__).with_name("words.toml").read_text("utf-8")
    ).items()
}
_NOT_NAMES = {root_of(word) for word in _WORDS["not_names"]}
_LABELS = {root_of(word) for word in _WORDS["labels"]}
_NEVER_IN_NAMES = FUNCTION_WORDS.union(_WORDS["titles"])
_MONTH = "|".join(_WORDS["months"])
_AGES = ("years", "лет")
_NEAR = 80
_LONGEST_TEXT = 100_000

_PHONE = r"\+\d[\d ()-]{6,18}\d|(?:\d )?\(\d{3}\) ?\d[\d -]{4,9}\d|\d{4}(?: \d{4}){2,3}"
_AMOUNT = r"\d{1,3}(?:[, \u00a0\u202f]\d{3}){1,6}(?:\.\d+)?|(?<!\d,)\d+,\d\d?(?![,\]]\d?\S)"
_JOINED = r"\w++(?:[-./:@+]\w++)*+"
_TOKEN = re.compile(rf"(?=[\d+(])(?:{_PHONE}|{_AMOUNT})(?!\w)|{_JOINED}")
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
        rf"(?:(?P<quote>«)|\b(?:{'|'.join(_WORDS['introductions'])})[ :—]+)"
        rf"(?P<it>(?(quote){_FEW_WORDS}(?=»)|[^\W\d_]{{2,}}\b(?![-.@]\w)))",
        re.IGNORECASE,
    ),
    "tool": re.compile(rf"""name["']: ?["'](?P<it>{_FEW_WORDS})["']"""),
}
_LAST_GAP = re.compile(r"(\W*+)(\w*)")
"""In a reversed text."""
_OWNED = re.compile(r"(?: is| was| [—-]| [—-]? ?это) (?:my|our|мо[йя]|наша?) ")
_DATE_BEFORE = re.compile(rf"\b(?:{_MONTH}) \Z", re.IGNORECASE)
_DATE_AFTER = re.compile(rf" (?:of )?(?:{_MONTH})\b", re.IGNORECASE)
_SHORT_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _WORDS["months"])
_DATE = re.compile(
    rf"\b(?=(?P<month>{_SHORT_MONTH})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?\b"
    rf"|(?P<first>\d\d?)(?:st|nd|rd|th|-?го)? (?:of )?(?P<second>{_SHORT_MONTH})\b)"
)
_DIGIT = re.compile(r"\d")
_MEASURED = re.compile(rf"(?<=\d)(?:am|{'|'.join(_WORDS['measures'])})$")
_LAST_WORD = re.compile(r"\b([^\W\d_][\w']*+)[:.]? \Z")
_LAST_KEY = re.compile(r"""([^\W\d_]+)["']: ?\Z""")
_LIKENED = re.compile(
    r"\b(?:you(?:['’]re| are)? an?(?: \w+)?|ты (?:прям|прямо|просто|как)) \Z", re.I
)
_STREET = re.compile(r" [A-Z][a-z]+ [A-Z]")
_NEXT_WORD = re.compile(r" ?(%|[^\W\d_]+)")
_IDIOM = re.compile(r"24/7|(\d+)/\1|\d(?:st|nd|rd|th)|\d+-[а-я]+|\d[xх]\d")
_KEY_END = re.compile(r"""["']\s*:""")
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
    found = [span for match in _CANDIDATE.finditer(text) if (span := _judged(match, role))]
    if labelled := _LABELLED.get(role):
        starts = {start for start, _, _ in found}
        named = (match for match in labelled.finditer(text) if match.start("it") not in starts)
        found += [(*m.span("it"), True) for m in named if _may_be_name(m["it"])]
    for start, end, is_name in found:
        if end - start <= MAX_FACT_CHARS:
            before, after = text[max(start - _NEAR, 0) : start], text[end : end + _NEAR]
            yield Value(text[start:end], _own_keys(text[start:end]), is_name, before, after)


def keys_of(text: str) -> set[str]:
    """Its words and numbers, spelt so that «Анне» is «Анна» and 1,500.00 is 1500."""
    text = fold(text)
    keys = set(_date_keys(text))
    for token in set(_TOKEN.findall(text)):
        keys.add(_key(token))
        if not token.isalnum() and any(map(str.isalpha, token)):
            # A value may stand in a path, in another identifier, or between Markdown's marks.
            parts = {*re.findall(r"[^\W_]+", token), *re.split("[/:]", token), token.strip("_")}
            keys.update(map(_key, filter(None, parts)))
    return keys


@lru_cache(maxsize=5_000)
def _own_keys(value: str) -> frozenset[str]:
    folded = fold(value)
    return frozenset(_date_keys(folded)) or frozenset(map(_key, _TOKEN.findall(folded)))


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


def _judged(match: re.Match[str], role: Role) -> tuple[int, int, bool] | None:
    """Where the value starts and ends, and whether it is a name."""
    (start, end), word, text = match.span(), match[0], match.string
    before, after = text[max(start - _NEAR, 0) : start], text[end : end + _NEAR]
    # A key of JSON names a value, unless it is an id itself.
    if _KEY_END.match(after) and sum(map(str.isdigit, word)) < 2:
        return None
    if match["name"]:
        return _name(word, start, before, after)
    if word.isalpha() and word.isupper():
        sentence = fold(re.split(r"[.!?]\s", before)[-1]).split()
        is_code = role == "tool" or any(w.startswith(_WORDS["codes"]) for w in sentence)
        return (start, end, False) if is_code and _may_be_name(word) else None
    if re.fullmatch(r"\d\d?(?:st|nd|rd|th)?", word):
        if month := _DATE_BEFORE.search(before[-11:]):
            return start - len(month[0]), end, False
        if month := _DATE_AFTER.match(after):
            return start, end + month.end(), False
    if _IDIOM.fullmatch(word) or (word.isdigit() and not _counts(word, before, after, role)):
        return None
    return start, end, False


def _counts(digits: str, before: str, after: str, role: Role) -> bool:
    unit = fold(found[1]) if (found := _NEXT_WORD.match(after)) else ""
    if unit.startswith(_WORDS["idle_units"]) and (len(digits) < 3 or not digits.strip("10")):
        return False
    # "110% right", "for 100 years", «на все 100»
    is_round = re.fullmatch("10+", digits) is not None
    if len(digits) > 2 and ((unit == "%" and digits[-1] == "0") or (is_round and unit in _AGES)):
        return False
    if len(digits) > 2 and (unit or not is_round):
        return True
    if role == "assistant":
        return False
    if before.rstrip().endswith(tuple("#№$€£")) or unit.startswith(_WORDS["measures"]):
        return True
    label = fold(found[1]) if (found := _LAST_WORD.search(before[-20:])) else ""
    if role == "tool" and (key := _LAST_KEY.search(before[-20:])):
        return len(digits) > 2 or root_of(fold(key[1])) in _LABELS
    if role == "tool":
        return bool(label) and label not in FUNCTION_WORDS
    return label in _WORDS["links"] or root_of(label) in _LABELS or bool(_STREET.match(after))


def _name(run: str, start: int, before: str, after: str) -> tuple[int, int, bool] | None:
    words = list(re.finditer(r"\S+", run))
    if _LIKENED.search(before[-30:]):
        return None
    is_quoted = before.endswith(('"', "'"))
    if is_quoted and after.startswith(before[-1]):
        is_first_plain = re.search(r"(?:status|state|type|level)\W+\Z", before) is not None
    else:
        is_first_plain = (is_quoted or _starts_a_sentence(before)) and not _OWNED.match(after)
    # Any word has a capital at the start of a sentence.
    words = [w for w in words[is_first_plain:] if fold(w[0]) not in _NEVER_IN_NAMES]
    names = [word for word in words if _may_be_name(word[0])]
    return (start + words[0].start(), start + names[-1].end(), True) if names else None


def _starts_a_sentence(before: str) -> bool:
    gap, reversed_word = _LAST_GAP.findall(before[:-30:-1])[0]
    if "«" in gap or fold(reversed_word[::-1]) in _WORDS["titles"]:
        return False
    return not reversed_word or any(sign in gap for sign in ".!?…\n")


@lru_cache(maxsize=5_000)
def _may_be_name(word: str) -> bool:
    folded = fold(word)
    if folded in FUNCTION_WORDS or {root_of(folded), folded.removesuffix("s")} & _NOT_NAMES:
        return False
    return not word.isupper() or (word.isascii() and len(word) > 2)
