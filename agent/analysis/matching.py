"""Finding a fact in text: whole words, any letter case, any Russian inflection."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from ..middleware.folding import fold
from ..problems import Problem

MAX_FACT_CHARS = 200
_WINDOW = 100_000
_MARGIN = 2_000
_MOST_SPANS = 2_000

# A stemmer will not do: Snowball cuts «Иван» and «Ивану» differently, and «Анна» like «Аня».
_ENDINGS = (
    "ами|ями|ого|его|ому|ему|ыми|ими|ой|ей|ою|ею|ом|ем|ам|ям|ах|ях|ый|ий|ая|яя|ое|ее"
    "|ые|ие|ую|юю|ым|им|ых|их|ью|а|я|у|ю|е|и|ы|о|ь|й"
)
# «заказов» is a form of «заказ», but «Иванов» is not Иван.
_PLURAL_OR_SURNAME = "ов|ев"
_CASE_ENDING = re.compile(f"(?<=...)(?:{_ENDINGS})$|(?<=..)[аяуюеиы]$")
_FLEETING_VOWEL = re.compile(r"(?<=..)[ео](?=[лкцн]$)")
# Letters and digits of scripts that put spaces between words.
_WORD_CHAR = r"[0-9a-zÀ-ÖØ-öø-ɏͰ-ӿ]"
_SEPARATOR = r"[, \u00a0\u202f]"
_IN_A_LIST = r"(?=[\d,]{0,200}\])"


def mentions(text: str, fact: str) -> bool:
    if len(text) <= _WINDOW:
        return _pattern(fact).search(fold(text)) is not None
    return next(_matches(text, fact), None) is not None


def spans(text: str, fact: str) -> list[tuple[int, int]]:
    """The first places where it is mentioned, unless folding has moved the text's characters."""
    found = islice(_matches(text, fact), _MOST_SPANS)
    return [(start, end) for start, end, is_exact in found if is_exact]


def _matches(text: str, fact: str) -> Iterator[tuple[int, int, bool]]:
    """A window at a time, since folding takes over ten times the memory of its text."""
    for at in range(0, len(text), _WINDOW):
        # The margins give a match its whole length, and the characters on both sides of it.
        before, rest = text[max(at - _MARGIN, 0) : at], text[at : at + _WINDOW + _MARGIN]
        folded, start = fold(before + rest), len(fold(before))
        end = len(fold(before + rest[:_WINDOW])) if len(rest) > _WINDOW else len(folded)
        is_exact = len(folded) == len(before) + len(rest)
        shift = at - len(before)
        # A cut through an escape makes its two halves longer than the whole.
        for found in _pattern(fact).finditer(folded, start if is_exact else max(start - 6, 0)):
            if found.start() < end:
                yield found.start() + shift, found.end() + shift, is_exact


def check_fact(fact: str) -> str:
    fact = fact.strip()
    if not 0 < len(fact) <= MAX_FACT_CHARS:
        raise Problem("A fact to look for needs 1 to {limit} characters.", limit=MAX_FACT_CHARS)
    return fact


def root_of(word: str) -> str:
    """What the forms of a folded Russian word share. It is coarser than `mentions`."""
    if word.isascii() or len(word) > 40:
        return word
    while (shorter := _CASE_ENDING.sub("", word)) != word:
        word = shorter
    return _FLEETING_VOWEL.sub("", word)


@lru_cache(maxsize=256)
def _pattern(fact: str) -> re.Pattern[str]:
    names = set(map(fold, re.findall(r"[А-ЯЁ][а-яё]+", fact)))
    fact = re.sub(r"^[#№]\s*(?=\d)", "", fold(check_fact(fact)))
    parts = re.findall(r"[а-я]+|\s+|.", fact)
    body = "".join(_part_pattern(part, is_name=part in names) for part in parts)
    # 1042 is not in 10425, nor in 1042.5.
    left = f"(?<!{_WORD_CHAR})" * bool(re.match(_WORD_CHAR, fact[0]))
    right = f"(?!{_WORD_CHAR})" * bool(re.match(_WORD_CHAR, fact[-1]))
    left += r"(?<!\d\.)" * fact[0].isdigit()
    right += r"(?!\.\d*[1-9])" * fact[-1].isdigit()
    # Nor is 500 in 1,500 or in 500 000.
    if re.match(r"\d{3}(?!\d)", fact):
        after_a_group = (rf"(?<!(?<!\d)\d{{{size}}}{_SEPARATOR})" for size in (1, 2, 3))
        left += rf"(?:{''.join(after_a_group)}|{_IN_A_LIST})"
    if re.search(r"(?<!\d)\d{1,3}$", fact):
        right += rf"(?:(?!{_SEPARATOR}\d{{3}}(?!\d))|{_IN_A_LIST})"
    return re.compile(left + body + right)


def _part_pattern(part: str, *, is_name: bool) -> str:
    if part.isspace():
        return r"\s+"
    if len(part) < 3:
        return re.escape(part)
    endings = _ENDINGS if is_name else f"{_ENDINGS}|{_PLURAL_OR_SURNAME}"
    stem = _CASE_ENDING.sub("", part)
    if stem == part:
        # Павел and Павла, щенок and щенка.
        return f"(?:{part}|(?:{part}|{_FLEETING_VOWEL.sub('ь?', part)})(?:{endings}))"
    # «Артем» may be a whole word, and «Сергея» a form of «Сергей».
    ending = f"[иеь]?(?:{endings})" if part[len(stem)] in "иеь" else f"(?:{endings})"
    with_vowel = f"|{stem[:-1]}[ео]{stem[-1]}" if stem[-1] in "лкцн" and len(stem) > 3 else ""
    bare = f"|{stem}" if len(stem) > 3 else ""
    return f"(?:{stem}{ending}|{part}(?:{endings}){bare}{with_vowel})"
