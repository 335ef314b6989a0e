"""The words that a text is searched by: English and Russian stems, and any other word as it is."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Literal

import snowballstemmer

from ..folding import fold

_LISTS = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))
_IDLE = frozenset(_LISTS["idle"].split())
_FORMS = {
    form: group.split(">")[0] for group in _LISTS["forms"].split() for form in group.split(">")
}
_MARKS = {
    name: re.compile(rf"{extra}\b(?:{'|'.join(_LISTS[name].split()).replace('_', ' ')})\b")
    for name, extra in {
        "asking": "[?？]|(?:^|[.!,] )",
        "corrections": "^(?:no|нет|sorry|oops|ой)\\b|",
        "own": "",
        "speaker": "(?<!how do )(?<!can )(?<!should )(?<!shall )(?<!could )",
    }.items()
}
# Scripts that put no spaces between words are searched by pairs of characters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
# "I'm Anna" answers "What is my name?".
_INTRODUCTION = re.compile(
    r"\b(?:[Ii]['’]m|[Ii] am|[Cc]all me|[Яя](?: [—-])?) (?=[A-ZА-ЯЁ][a-zа-яё])"
)
_ATTACHMENT = re.compile(r"\[(?:image|audio|video|file)]")
_CYRILLIC = re.compile("[а-я]")
_FLEETING_VOWEL = re.compile("(?<=..)[ео](?=[кц]$)")
_RUSSIAN_ROOT = 5
_LONGEST_WORD = 40


def terms_of(text: str) -> list[str]:
    text = _INTRODUCTION.sub(lambda found: f"{'name' if found[0].isascii() else 'имя'} ", text)
    words = (pair or word for pair, word in _WORD.findall(_ATTACHMENT.sub(" ", fold(text))))
    return [_stem(word[:_LONGEST_WORD]) for word in words if word not in _IDLE]


def has_mark(text: str, name: Literal["asking", "corrections", "own", "speaker"]) -> bool:
    """Whether it has a word of that list in `words.toml`."""
    return _MARKS[name].search(fold(text)) is not None


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    if not word.isalpha():
        return word
    word, is_russian = _FORMS.get(word, word), _CYRILLIC.match(word)
    # A stemmer holds the word that it works on, so threads cannot share one.
    stem = str(snowballstemmer.stemmer("russian" if is_russian else "english").stemWord(word))
    if not is_russian:
        return stem.removesuffix("i") or stem  # Or "allergy" would not be "allergic".
    # Snowball takes the end of «Иван» for a participle's, and keeps «бабушкин» from «бабушка».
    stem += "н" * word.startswith("н", len(stem))
    return _FLEETING_VOWEL.sub("", stem)[:_RUSSIAN_ROOT]
