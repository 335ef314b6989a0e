"""Cutting a text into statements and questions."""

import re
from collections.abc import Iterator
from itertools import pairwise

from . import lexicon
from .lexicon import plain, term_of, words_of
from .meaning import Clause, Speaker, analyse, remembered
from .names import find_name

_BOLD = re.compile(r"(?<![\w*])\*\*([^*]+)\*\*")
_SENTENCE_END = re.compile(r"(?<=[.!?…]) ")
# An initial, a short word with no vowel ("St.", "кв."), or a usual abbreviation.
_ABBREVIATED = re.compile(
    r"(?<![\w'’-])(?:[^\W\d_]|[^\W\d_aeiouyаеёиоуыэюя]{2,4}|(?<=\w )no|ave|apt|inc|corp|co|prof"
    r"|dept|univ|etc|approx|ext|gen|rev|capt|jan|feb|apr|aug|sept?|oct|nov|dec|ул|пер|просп|наб"
    r"|обл|гор|пос|дер|им|корп|оф|эт|каб|тел|доб|руб|коп|тыс|проф|доц|акад|напр|ок)\.$",
    re.IGNORECASE,
)
_JOINT = re.compile(r"([,;:]? (?:and|but|so|because|и|а|но) |[,;:] )", re.IGNORECASE)
_GREETING = r"hi|hello|hey|good (?:morning|afternoon|evening)|привет|здравствуй(?:те)?|добрый \w+"
_CORRECTION = r"no|actually|sorry|oops|wait|correction|i mean[t]?|нет|ой|точнее|вернее|то есть"
_LEAD_IN = re.compile(
    rf"(?:(?:(?P<greeting>(?:{_GREETING})(?: there)?)|(?P<correction>{_CORRECTION})|ok(?:ay)?|well"
    r"|so|and|but|also|oh|yes|thanks|please|by the way|btw|fyi|just so you know|for the record"
    r"|(?:remember|note|keep in mind|don't forget)(?! (?:wh|how|my \w+\W*$))(?: that)?"
    r"|(?:запомни|учти)(?:те)?(?:,? что)?|а|и|но|ну|да|кстати|пожалуйста|спасибо|слушай|вообще-то"
    r"|на самом деле|извини(?:те)?)(?:[ ,:!—–]+|$))+",
    re.IGNORECASE,
)
_RETRACTED = re.compile(
    r"\b(?:not|не) [\w-]+,? (?:but|it['’]s|it is|а) |(?<=is)n['’]t [\w-]+, (?:it['’]s|it is)"
    r"|, (?:not|а не) [\w-]+"
)
_FORGOTTEN = re.compile(r"i forg[eo]t|i (?:don't|can't) remember|(?:я )?(?:забыла?|не помню)", re.I)
_SUBJECTS = lexicon.PERSONS | {"у", "call", "зови"}
_OPENERS = lexicon.ASKING | lexicon.REQUESTS
_STARTERS = _SUBJECTS | lexicon.AUXILIARY | {"now", "then", "теперь", "сейчас"}


@remembered
def clauses_of(text: str, speaker: Speaker = "user") -> tuple[Clause, ...]:
    clauses: list[Clause] = []
    greeted = corrects = False
    for sentence in _sentences(text):
        for piece, asks in _pieces(sentence):
            if lead := _LEAD_IN.match(piece):
                greeted |= bool(lead["greeting"])
                corrects |= bool(lead["correction"])
                piece = piece[lead.end() :]
            piece = piece.strip(" ,;:.!?…")
            if not piece:
                continue
            if not asks and (name := find_name(piece, greeted=greeted)):
                said, piece = piece[name.start() : name.end()], piece[name.end() :].lstrip(" ,)")
                clauses.append(analyse(said, speaker, name=name["name"]))
                if len(words_of(piece)) < 2:
                    continue
                piece = _with_subject(piece, said)
            clauses.append(analyse(piece, speaker, asks=asks, corrects=corrects))
            corrects = False
    return tuple(clauses)


def _sentences(text: str) -> Iterator[str]:
    for line in text.splitlines():
        line = " ".join(_BOLD.sub(r"\1", line).split()).lstrip("-*•# ")
        parts: list[str] = []
        for part, following in pairwise([*_SENTENCE_END.split(line), ""]):
            parts.append(part)
            if not _ABBREVIATED.search(part[-12:]) or _opens_sentence(following):
                yield _RETRACTED.sub("", " ".join(parts))
                parts.clear()


def _opens_sentence(text: str) -> bool:
    """After "St.", "Where" does, and neither "Petersburg" nor the initial "I." does."""
    word = plain(text.partition(" ")[0].strip(",:!?"))
    capital = text[:1].isupper() and word in lexicon.FUNCTION_WORDS
    return not text or capital or word in _SUBJECTS or word in _OPENERS


def _pieces(sentence: str) -> Iterator[tuple[str, bool]]:
    """Each clause of a sentence, and whether it asks for something."""
    first, *rest = _JOINT.split(sentence)
    pieces = [first]
    closed = sentence.endswith((".", "!"))
    for joint, piece in zip(rest[::2], rest[1::2], strict=True):
        before = _without_lead_in(pieces[-1][:300])  # Or a long list would take quadratic time.
        if before and _starts_clause(piece, before, may_ask=not closed or _asks(before)):
            pieces.append(_with_subject(piece, before))
        else:
            pieces[-1] += joint + piece
    marked = "?" in sentence[-3:]
    asking = [_asks(_without_lead_in(piece), closed and len(pieces) > 1) for piece in pieces]
    if marked and not any(asking):
        asking[-1] = True
    for at, piece in enumerate(pieces):
        # "What is my name and my age?" goes on asking.
        goes_on = at > 0 and asking[at - 1] and not re.search(r"\d|(?<= )[A-ZА-Я]\w| is ", piece)
        asking[at] |= goes_on
        yield piece, asking[at]


def _without_lead_in(piece: str) -> str:
    lead = _LEAD_IN.match(piece)
    return piece[lead.end() :] if lead else piece


def _starts_clause(piece: str, before: str, *, may_ask: bool) -> bool:
    words = [plain(word) for word in words_of(_without_lead_in(piece))[:6]]
    if len(words) < 2:
        return False
    if words[0] in _OPENERS or (words[0] in lexicon.PREPOSITIONS and words[1] in lexicon.ASKING):
        return words[0] in lexicon.REQUESTS or (may_ask and words[0] != "who") or _asks(before)
    if words[0] in _STARTERS or lexicon.IMPLIED_I.match(piece) or find_name(before):
        return True
    if term_of(words[0]) in lexicon.BEINGS and "зовут" in before and not _asks(before):
        return True
    if term_of(words[0]) in lexicon.CONCEPTS:
        return not _asks(before) and (term_of(words[0]) not in lexicon.KIND_OF or len(words) > 2)
    return not {"is", "are", "зовут"}.isdisjoint(words[1:4]) or term_of(words[1]) == "home"


def _with_subject(piece: str, before: str) -> str:
    """Give "live in Rome" the subject of the clause before it."""
    first = piece.partition(" ")[0]
    if "зовут" in before and (pet := re.fullmatch(r"(.*\w+[аую]) ([А-ЯЁ]\w+\W*)", piece)):
        return piece if "зовут" in piece or len(pet[1].split()) > 1 else f"{pet[1]} зовут {pet[2]}"
    if re.match(r"(?:I|My name|Call me)\b", before, re.IGNORECASE):
        if first in ("live", "work", "like", "love", "have", "am", "drive", "study", "speak"):
            return f"I {piece}"
        if first in ("from", "a", "an") or re.match(r"\d+(?: years old|\W*$)", piece):
            return f"I am {piece}"
    elif first == "из":
        return f"я {piece}"
    elif re.fullmatch(r"lives|works|likes|loves|жив[её]т|работает|любит", first):
        return f"{'he' if first.isascii() else 'он'} {piece}"
    return piece


def _asks(piece: str, subordinate: bool = False) -> bool:
    words = [plain(word) for word in words_of(piece)[:3]]
    if not words:
        return False
    first, second = words[0], words[1] if len(words) > 1 else ""
    if first in lexicon.REQUESTS:
        return first != "name" or second in ("my", "the")
    if first in lexicon.AUXILIARY:
        return second in _SUBJECTS or second in ("the", "there", "order")
    if first in lexicon.ASKING:
        return not (subordinate and first in ("when", "когда", "как")) and second not in ("a", "i")
    if first in lexicon.PREPOSITIONS and second in lexicon.ASKING:
        return True
    return bool(_FORGOTTEN.match(piece)) or (first == "remember" and len(words) > 1)
