"""The ways in which people introduce themselves."""

import re

from .lexicon import BEINGS, FUNCTION_WORDS, KIND_OF, TIME, plain, term_of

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
_PATTERNS = [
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


def find_name(clause: str, *, greeted: bool = False) -> re.Match[str] | None:
    """Where the user's name is given. "I'm x" needs a capital, or a greeting before it."""
    for pattern, group in _PATTERNS:
        if (group is _AFTER_GREETING and not greeted) or not (match := pattern.search(clause)):
            continue
        name = match["name"]
        word = plain(name.split()[0])
        if name[0].islower() and (word in FUNCTION_WORDS or TIME.fullmatch(word)):
            continue
        if group is _CERTAIN:
            if name[0].isupper() or not re.match(r" (?:to|of|in|on)\b", clause[match.end() :]):
                return match
        elif not (_NOT_A_NAME.fullmatch(word) or term_of(word) in BEINGS | KIND_OF.keys()):
            ends_there = match.end() == len(clause) and (greeted or group is _LIKELY)
            if (name[0].isupper() and not name.isupper()) or (name.islower() and ends_there):
                return match
    return None
