"""Whether a user's message asks for a value again. It is a guess, from their shared words."""

import re

from ...models.offline.lexicon import ASKING, REQUESTS, content_terms, plain, words_of
from .spotting import Value

_SENTENCE_END = re.compile(r"(?<!\b[DM]r)[.!?;](?:\s|$)|\n|[\"'], ")
_WHO_AM_I = re.compile(r"\bwho (?:am i|i am)\b|\bкто я\b", re.IGNORECASE)
_I_AM = re.compile(r"\b(?:i am|i['’]?m|this is|я|это)[ —-]+\Z", re.IGNORECASE)
_RECALLING = ASKING | (REQUESTS - {"name"}) | {"remember", "again", "forgot", "забыл", "забыла"}
_NEAR_WORDS = 6
_VAGUE = {"number"}
_KINDS = (
    (re.compile(r"https?:"), "link url ссылка"),
    (re.compile(r"\S+@"), "email"),
    (re.compile(r"\+\d|.?.?\(\d"), "phone"),
)


def asked_terms(text: str) -> set[str]:
    """What its questions and requests are about."""
    terms = {"name"} if _WHO_AM_I.search(text) else set()
    for sentence in _SENTENCE_END.split(text):
        words = _plain_words(sentence)
        if not _RECALLING.isdisjoint(words):
            terms |= content_terms(words)
    return terms - _VAGUE


def label_terms(value: Value) -> frozenset[str]:
    """What the sentence that stated it was about."""
    before, after = _SENTENCE_END.split(value.before)[-1], _SENTENCE_END.split(value.after)[0]
    before, after = (" ".join(before.split()[-_NEAR_WORDS:]), " ".join(after.split()[:_NEAR_WORDS]))
    kinds = [words for shape, words in _KINDS if shape.match(value.text)]
    kinds += ["name"] * bool(value.is_name and _I_AM.search(before))
    return content_terms(_plain_words(" ".join((before, after, *kinds))))


def _plain_words(text: str) -> list[str]:
    return list(map(plain, words_of(text.replace("_", " "))))
