"""English and Russian text: one spelling, words, sentences, stems and search terms.

`recall`, `pin`, the matcher, the audit and the offline model all cut text with these functions.
The word lists are in `words.toml`.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal

import snowballstemmer

Table = Literal["grammar", "search", "values", "names"]

_TABLES = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))


def word_list(table: Table, *names: str) -> tuple[str, ...]:
    """Return the words of these lists in `words.toml`."""
    return tuple(word.replace("_", " ") for name in names for word in _TABLES[table][name].split())


def any_of(table: Table, *names: str) -> str:
    """Return a pattern that matches any word of these lists, as the list spells it."""
    return f"(?:{'|'.join(word_list(table, *names))})"


FIRST_PERSON = frozenset(word_list("grammar", "first_person"))
SECOND_PERSON = frozenset(word_list("grammar", "second_person"))
THIRD_PERSON = frozenset(word_list("grammar", "third_person"))
THE_USER = frozenset(word_list("grammar", "the_user"))
PERSONS = FIRST_PERSON | SECOND_PERSON | THIRD_PERSON | THE_USER
QUESTION_WORDS = frozenset(word_list("grammar", "asking"))
AUXILIARIES = frozenset(word_list("grammar", "auxiliary"))
REQUEST_WORDS = frozenset(word_list("grammar", "requests"))
PLACE_PREPOSITIONS = frozenset(word_list("grammar", "place_prepositions"))
PREPOSITIONS = PLACE_PREPOSITIONS.union(word_list("grammar", "other_prepositions"))
FUNCTION_WORDS = frozenset(word_list("grammar", "other_function_words")).union(
    PERSONS, QUESTION_WORDS, AUXILIARIES, PREPOSITIONS, REQUEST_WORDS - {"name"}
)
CLAUSE_SUBJECTS = PERSONS | {"у", "call", "зови"}
"""A clause about somebody starts with one of these, as «у меня» and "call me" do."""

LONGEST_WORD = 40
"""A longer run of letters is data, and is not worth stemming."""

# Spelling

_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_CONTRACTION = re.compile(r"'(?:s|m|re|ve|ll|d)$")
_CYRILLIC = re.compile("[а-яё]", re.IGNORECASE)


def fold(text: str) -> str:
    """Return the text in the spelling in which texts are compared: lower case, and е for ё."""
    return normalized(text).casefold().replace("ё", "е")


def normalized(text: str) -> str:
    """Return the text without JSON's escapes, and with each accent joined to its letter."""
    return unicodedata.normalize("NFC", unescaped(text))


def unescaped(text: str) -> str:
    """Undo JSON's escapes. Tools often return JSON in which everything but ASCII is escaped."""
    if "\\" not in text:
        return text
    return _JSON_ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)


def plain(word: str) -> str:
    """Return the word as the word lists spell it, so "what" for "What's"."""
    return _CONTRACTION.sub("", word.lower().replace("ё", "е").replace("’", "'"))


def is_russian(text: str) -> bool:
    return _CYRILLIC.search(text) is not None


# Words and sentences

_WORD = re.compile(r"\w+(?:['’@.:/-]\w+)*")
_POSSIBLE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])\s*|\n\s*")
_ABBREVIATION = re.compile(
    r"(?<![\w'’-])(?:[^\W\d_]|[^\W\d_aeiouyаеёиоуыэюя]{2,4}|(?<=\w )no"
    rf"|{any_of('grammar', 'abbreviations')})\.$",
    re.IGNORECASE,
)
_LONGEST_ABBREVIATION = 12
_SENTENCE_OPENERS = CLAUSE_SUBJECTS | QUESTION_WORDS | REQUEST_WORDS


def words_of(text: str) -> list[str]:
    """Return the words as they are written. "TK-55", "don't" and an email are one word each."""
    return _WORD.findall(text)


def sentences_of(text: str, *, east_asian: bool = True) -> list[str]:
    """Return the sentences, with their white space made even. A line break also ends one.

    With `east_asian=False`, the Chinese and Japanese full stops end no sentence.
    """
    sentences = []
    for line in text.splitlines():
        line = " ".join(line.split())
        start = 0
        for end, following in sentence_gaps(line):
            if east_asian or line[end - 1] not in "。！？":
                sentences.append(line[start:end])
                start = following
        if start < len(line):
            sentences.append(line[start:])
    return sentences


def sentence_gaps(text: str) -> Iterator[tuple[int, int]]:
    """Yield the position at which each sentence ends, and that at which the next one starts."""
    for gap in _POSSIBLE_END.finditer(text):
        end, start = gap.span()
        ending = text[max(end - _LONGEST_ABBREVIATION, 0) : end]
        is_abbreviation = "\n" not in gap[0] and _ABBREVIATION.search(ending)
        if not is_abbreviation or _opens_sentence(text[start : start + LONGEST_WORD]):
            yield end, start


def _opens_sentence(text: str) -> bool:
    """After "St.", "Where" opens a sentence. "Petersburg" and the initial "I." do not."""
    word = plain(text.partition(" ")[0].strip(",:!?"))
    return word in _SENTENCE_OPENERS or (text[:1].isupper() and word in FUNCTION_WORDS)


# Stems

_CASE_ENDING = re.compile(
    "(?<=...)(?:ами|ями|ого|его|ому|ему|ыми|ими|ой|ей|ою|ею|ом|ем|ам|ям|ах|ях|ый|ий|ая|яя|ое|ее"
    "|ые|ие|ую|юю|ым|им|ых|их|ью|а|я|у|ю|е|и|ы|о|ь|й)$|(?<=..)[аяуюеиы]$"
)
# The vowel that «Павел» has and «Павла» lacks.
_FLEETING_VOWEL = re.compile("(?<=..)[ео](?=[лкцн]$)")


def stem_of(word: str) -> str:
    """Return Snowball's stem of a lower-case word, which related words share."""
    # A stemmer holds the word that it works on, so threads cannot share one.
    stemmer = snowballstemmer.stemmer("russian" if is_russian(word) else "english")
    return str(stemmer.stemWord(word))


def root_of(word: str) -> str:
    """Return a folded Russian word without its case ending, and any other word as it is.

    This is for names. `stem_of` cuts «Иван» and «Ивану» differently, and «Анна» like «Аня».
    """
    if word.isascii() or len(word) > LONGEST_WORD:
        return word
    return _russian_root(word)


@lru_cache(maxsize=20_000)
def _russian_root(word: str) -> str:
    while ending := _CASE_ENDING.search(word):
        word = word[: ending.start()]
    return _FLEETING_VOWEL.sub("", word)


# Search terms

_IDLE_WORDS = frozenset(word_list("search", "idle"))
_BASE_FORMS = {
    form: group.split(">")[0] for group in word_list("search", "forms") for form in group.split(">")
}
# Scripts that put no spaces between words are searched by pairs of characters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD_PART = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
# "I'm Anna" answers "What is my name?".
_INTRODUCTION = re.compile(
    r"\b(?:[Ii]['’]m|[Ii] am|[Cc]all me|[Яя](?: [—-])?) (?=[A-ZА-ЯЁ][a-zа-яё])"
)
_ATTACHMENT = re.compile(r"\[(?:image|audio|video|file)]")
_VOWEL_IN_SUFFIX = re.compile("(?<=..)[ео](?=[кц]$)")
_RUSSIAN_TERM_LENGTH = 5


def terms_of(text: str) -> list[str]:
    """Return what the text is about: the stems of its telling words, and of their parts."""
    text = _INTRODUCTION.sub(lambda found: "name " if found[0].isascii() else "имя ", text)
    parts = (pair or word for pair, word in _WORD_PART.findall(_ATTACHMENT.sub(" ", fold(text))))
    return [_term(part[:LONGEST_WORD]) for part in parts if part not in _IDLE_WORDS]


@lru_cache(maxsize=50_000)
def _term(word: str) -> str:
    if not word.isalpha():
        return word
    word = _BASE_FORMS.get(word, word)
    stem = stem_of(word)
    if not is_russian(word):
        return stem.removesuffix("i") or stem  # Otherwise "allergy" would not find "allergic".
    if word.startswith("н", len(stem)):
        stem += "н"  # Snowball takes the end of «Иван» for that of a participle.
    # The cut lets «бабушкин» find «бабушка».
    return _VOWEL_IN_SUFFIX.sub("", stem)[:_RUSSIAN_TERM_LENGTH]
