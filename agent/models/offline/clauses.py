"""Cutting a text into statements and questions, and finding where users give their names."""

import re
from collections.abc import Iterator

from ...middleware.text import (
    AUXILIARIES,
    CLAUSE_SUBJECTS,
    FUNCTION_WORDS,
    PREPOSITIONS,
    QUESTION_WORDS,
    REQUEST_WORDS,
    plain,
    sentences_of,
    words_of,
)
from .meaning import (
    BEINGS,
    CONCEPTS,
    IMPLIED_I,
    KIND_OF,
    TIME,
    Clause,
    Speaker,
    analyse,
    cached_clauses,
    term_of,
)

_BOLD = re.compile(r"(?<![\w*])\*\*([^*]+)\*\*")
_JOINT = re.compile(r"([,;:]? (?:and|but|so|because|и|а|но) |[,;:] )", re.IGNORECASE)
_GREETING = r"hi|hello|hey|good (?:morning|afternoon|evening)|привет|здравствуй(?:те)?|добрый \w+"
_CORRECTION = r"no|actually|sorry|oops|wait|correction|i mean[t]?|нет|ой|точнее|вернее|то есть"
# A lead-in is the words before a clause's content, such as "Hi, by the way".
_LEAD_IN = re.compile(
    rf"^(?:(?:(?P<greeting>(?:{_GREETING})(?: there)?)|(?P<correction>{_CORRECTION})|ok(?:ay)?|well"
    r"|so|and|but|also|oh|yes|thanks|please|by the way|btw|fyi|just so you know|for the record"
    r"|(?:remember|note|keep in mind|don't forget)(?! (?:wh|how|my \w+\W*$))(?: that)?"
    r"|(?:запомни|учти)(?:те)?(?:,? что)?|а|и|но|ну|да|кстати|пожалуйста|спасибо|слушай|вообще-то"
    r"|на самом деле|извини(?:те)?)(?:[ ,:!—–]+|$))+",
    re.IGNORECASE,
)
# This is the wrong half of "not Anna, but Maria".
_RETRACTED = re.compile(
    r"\b(?:not|не) [\w-]+,? (?:but|it['’]s|it is|а) |(?<=is)n['’]t [\w-]+, (?:it['’]s|it is)"
    r"|, (?:not|а не) [\w-]+"
)
_FORGOTTEN = re.compile(r"i forg[eo]t|i (?:don't|can't) remember|(?:я )?(?:забыла?|не помню)", re.I)
_QUESTION_OPENERS = QUESTION_WORDS | REQUEST_WORDS
_STATEMENT_OPENERS = CLAUSE_SUBJECTS | AUXILIARIES | {"now", "then", "теперь", "сейчас"}
_HAS_OWN_CONTENT = re.compile(r"\d|(?<= )[A-ZА-Я]\w| is ")
# Reading more of a clause than this would take quadratic time on a long list.
_LONGEST_CONTEXT = 300

# These are the ways to give one's name, from the surest to the least sure.
_NAME = (  # A full stop that is still inside a clause ends a title or an initial.
    r"(?P<name>(?:[^\W\d_]{1,4}\. ?){0,3}[^\W\d_]+(?:[-'’][^\W\d_]+)*"
    r"(?-i:(?:(?: |\. ?)[A-ZА-ЯЁ](?:[^\W\d_]+(?:-\w+)?|(?=\.|$))){0,3}))"
)
_LINK = r"(?:\s+is|['’]s|\s*[:=—–-])?\s+(?:(?:now|actually|теперь|на самом деле)\s+)?"
_CERTAIN = (
    r"(?:(?:my|your|(?:the )?user(?:['’]s)?) (?:first |full |real |new )?name|changed my name to"
    r"|^(?:the )?name(?=:|['’]s| is)|(?:i am|i['’]?m|user(?: is)?) (?:called|named)"
    r"|introduced \w+self as|(?:мо[её]|ваше) имя|имя пользователя|^имя(?=:)|зовут меня|^зовут"
    rf"|(?:меня|вас|пользователя) (?:теперь |на самом деле )?(?:зовут|звать)){_LINK}{_NAME}",
    rf"^меня {_NAME} зовут",
    rf"^{_NAME} (?:is my name|меня зовут)$",
)
_LIKELY = (
    rf"(?:call me|i go by|(?:зови(?:те)?|называй(?:те)?|звать|называть) меня)(?: просто)? {_NAME}",
)
_POSSIBLE = (
    rf"^(?:i am|i['’]?m|(?:the )?user(?: is|:)|я|пользователь)(?: [—–-])? {_NAME}"
    r"(?=$|,| from | here| из | and | и )",
    rf"^(?:the user|пользователь),? \(?{_NAME}",
    rf"^{_NAME} here$",
)
_AFTER_GREETING = (rf"^(?:this is|it['’]s|это) {_NAME}",)
_INTRODUCTIONS = [
    (re.compile(pattern, re.IGNORECASE), group)
    for group in (_CERTAIN, _LIKELY, _POSSIBLE, _AFTER_GREETING)
    for pattern in group
]
_NOT_A_NAME = re.compile(
    r"back|later|soon|maybe|fine|good|great|sorry|sure|ready|done|new|home|busy|happy|hungry|tired"
    r"|american|russian|english|british|german|french|italian|spanish|canadian|indian|\w+ese"
    r"|\w{3,}ing|дома|готова?|рада?|устала?|здесь|согласе?на?|unknown",
    re.IGNORECASE,
)


@cached_clauses
def clauses_of(text: str, speaker: Speaker = "user") -> tuple[Clause, ...]:
    """Return the text's statements and questions, without their lead-ins."""
    clauses: list[Clause] = []
    greeting, corrects = "", False
    for sentence in _sentences(text):
        for piece, asks in _pieces(sentence):
            if lead := _LEAD_IN.match(piece):
                greeting = lead["greeting"] or greeting
                corrects = corrects or bool(lead["correction"])
                piece = piece[lead.end() :]
            piece = piece.strip(" ,;:.!?…")
            if not piece:
                continue
            if not asks and (name := _find_name(piece, greeted=bool(greeting))):
                # What reads as a name only after a greeting keeps it, for a quote or a summary.
                naming = name[0] if _find_name(piece) else f"{greeting}, {name[0]}"
                clauses.append(analyse(naming, speaker, name=name["name"]))
                rest = piece[name.end() :].lstrip(" ,)")
                if len(words_of(rest)) < 2:
                    continue
                piece = _with_subject(rest, name[0])
            clauses.append(analyse(piece, speaker, asks=asks, corrects=corrects))
            corrects = False
    return tuple(clauses)


def _sentences(text: str) -> Iterator[str]:
    """Yield the sentences without Markdown's marks, and without what the speaker takes back."""
    for line in text.splitlines():
        line = " ".join(_BOLD.sub(r"\1", line).split()).lstrip("-*•# ")
        for sentence in sentences_of(line, east_asian=False):
            yield _RETRACTED.sub("", sentence)


def _pieces(sentence: str) -> Iterator[tuple[str, bool]]:
    """Yield the text of each clause of a sentence, and whether the clause asks for something."""
    is_closed = sentence.endswith((".", "!"))
    pieces = _split_at_joints(sentence, is_closed=is_closed)
    may_be_subordinate = is_closed and len(pieces) > 1
    asking = [_asks(without_lead_in(piece), may_be_subordinate) for piece in pieces]
    if "?" in sentence[-3:] and not any(asking):
        asking[-1] = True
    for at, piece in enumerate(pieces):
        if at > 0 and asking[at - 1] and not _HAS_OWN_CONTENT.search(piece):
            asking[at] = True  # "What is my name and my age?" goes on asking.
        yield piece, asking[at]


def _split_at_joints(sentence: str, *, is_closed: bool) -> list[str]:
    """Split at each comma or conjunction after which a new clause starts."""
    first, *rest = _JOINT.split(sentence)
    pieces = [first]
    for joint, piece in zip(rest[::2], rest[1::2], strict=True):
        before = without_lead_in(pieces[-1][:_LONGEST_CONTEXT])
        if before and _starts_clause(piece, before, may_ask=not is_closed or _asks(before)):
            pieces.append(_with_subject(piece, before))
        else:
            pieces[-1] += joint + piece
    return pieces


def without_lead_in(piece: str) -> str:
    return _LEAD_IN.sub("", piece)


def _starts_clause(piece: str, before: str, *, may_ask: bool) -> bool:
    """Return whether the piece is a clause of its own, and not the rest of the one before it."""
    words = [plain(word) for word in words_of(without_lead_in(piece))[:6]]
    if len(words) < 2:
        return False
    first, second = words[:2]
    if first in _QUESTION_OPENERS or (first in PREPOSITIONS and second in QUESTION_WORDS):
        return first in REQUEST_WORDS or (may_ask and first != "who") or _asks(before)
    if first in _STATEMENT_OPENERS or IMPLIED_I.match(piece) or _find_name(before):
        return True
    term = term_of(first)
    if term in BEINGS and "зовут" in before and not _asks(before):
        return True
    if term in CONCEPTS:
        return not _asks(before) and (term not in KIND_OF or len(words) > 2)
    return not {"is", "are", "зовут"}.isdisjoint(words[1:4]) or term_of(second) == "home"


def _with_subject(piece: str, before: str) -> str:
    """Give "live in Rome" the subject of the clause before it."""
    first = piece.partition(" ")[0]
    if "зовут" in before and (pet := re.fullmatch(r"(.*\w+[аую]) ([А-ЯЁ]\w+\W*)", piece)):
        # «Кота зовут Том, а собаку Рекс» leaves out the second verb.
        if "зовут" in piece or len(pet[1].split()) > 1:
            return piece
        return f"{pet[1]} зовут {pet[2]}"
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


def _asks(piece: str, may_be_subordinate: bool = False) -> bool:
    """Return whether the first words are those of a question or a request."""
    words = [plain(word) for word in words_of(piece)[:2]]
    first, second = [*words, "", ""][:2]
    if first in REQUEST_WORDS:
        return first != "name" or second in ("my", "the")
    if first in AUXILIARIES:
        return second in CLAUSE_SUBJECTS or second in ("the", "there", "order")
    if first in QUESTION_WORDS:
        is_subordinate = may_be_subordinate and first in ("when", "когда", "как")
        return not is_subordinate and second not in ("a", "i")
    if first in PREPOSITIONS and second in QUESTION_WORDS:
        return True
    return bool(_FORGOTTEN.match(piece)) or (first == "remember" and len(words) > 1)


def sureness_of(naming: Clause) -> int:
    """Rank a name: 2 if it is stated, 1 if guessed from "I'm Anna", and 0 from "hi, i'm anna"."""
    if any(re.search(pattern, naming.text, re.IGNORECASE) for pattern in _CERTAIN + _LIKELY):
        return 2
    return 1 if naming.user_name and naming.user_name in naming.text[1:] else 0


def is_guess(clause: Clause) -> bool:
    """Return whether the clause may give a name, but not even a capital letter says so."""
    return bool(clause.user_name) and sureness_of(clause) == 0


def _find_name(clause: str, *, greeted: bool = False) -> re.Match[str] | None:
    """Return the part of the clause in which the user's name is given."""
    for pattern, group in _INTRODUCTIONS:
        if group is _AFTER_GREETING and not greeted:
            continue
        match = pattern.search(clause)
        if match and _is_a_name(match, group, greeted=greeted):
            return match
    return None


def _is_a_name(match: re.Match[str], group: tuple[str, ...], *, greeted: bool) -> bool:
    """Ask more of a less sure introduction: "I'm x" needs a capital, or a greeting before it."""
    name, rest = match["name"], match.string[match.end() :]
    word = plain(name.split()[0])
    if name[0].islower() and (word in FUNCTION_WORDS or TIME.fullmatch(word)):
        return False
    if group is _CERTAIN:
        return name[0].isupper() or not re.match(r" (?:to|of|in|on)\b", rest)
    if _NOT_A_NAME.fullmatch(word) or term_of(word) in BEINGS or term_of(word) in KIND_OF:
        return False
    if name.islower():
        return not rest and (greeted or group is _LIKELY)
    return name[0].isupper() and not name.isupper()
