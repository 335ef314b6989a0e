"""How a prompt is read for an answer. The summarizer reads it without these allowances."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...middleware.messages import ROLES
from ...middleware.values import Message
from . import dialogue, smalltalk, wording
from .clauses import clauses_of
from .facts import clauses_in
from .meaning import Clause, analyse

_INSTRUCTION = re.compile(
    r"(?:always|never|only|do|don['’]t|be|keep|answer|reply|respond|use|write|speak|talk|help|ask"
    r"|avoid|give|make|greet|address|treat|follow|match|stay|act|if|всегда|никогда|если"
    r"|(?:не )?(?:\w+[аяу]й|будь|говори|пиши)(?:те|ся|тесь)?(?! (?:\S+ )?(?:[—–-]|это) ))\b"
    r"(?! (?:is|are)\b)|(?:you|ты|вы) (?:should|must|долж\w+)\b",
    re.IGNORECASE,
)
# People leave out the question mark, and Russian may put the question word anywhere.
_UNMARKED_QUESTION = re.compile(
    r"(?:ты|вы) (?:\w+ )?(?:помни|знае)(?:шь|те)\b(?!,? (?:я|у|мне|меня зовут) )|you remember\b"
    r"|(?:\w+ ){1,2}(?:как зовут|сколько лет|как(?:ой|ая|ое|ие)|где|кто)$",
    re.IGNORECASE,
)
_WRITE_OUT = re.compile(r"(?:write|напиши(?:те)?),? (?=my |what |мо[йяеёию] |как |где )", re.I)
_RECALLED = re.compile(r"^> (User|Assistant|Tool)\b.*?: (.*)", re.MULTILINE)
_BARE_NUMBER = re.compile(r"(?:it['’]?s|it is|это|номер)? ?[#№]?(\d{1,20})[.!]?", re.IGNORECASE)


def spelled_out(prompt: Sequence[Message]) -> list[Message]:
    """Take a number after "I don't know your order number" as that, and as asking again."""
    messages = list(prompt)
    for at, message in enumerate(prompt[2:], 2):
        lacked = prompt[at - 1].text
        if message.role != "user" or lacked not in wording.UNKNOWN_ORDER:
            continue
        if number := _BARE_NUMBER.fullmatch(message.text.strip()):
            order = "My order is" if lacked.isascii() else "Мой заказ"
            again = "" if prompt[at - 2].summary else prompt[at - 2].text
            messages[at] = replace(message, text=f"{order} {number[1]}. {again}")
    return messages


def read_message(message: Message) -> list[Clause]:
    # A summary may have replaced the question itself.
    return [] if message.summary else [_understood(clause) for clause in clauses_of(message.text)]


def read_prompt(prompt: Sequence[Message]) -> list[Clause]:
    """Everything stated or asked, oldest first. An instruction is neither."""
    quotes, messages = [], []
    for message in prompt:
        if message.summary == "recall":
            lines = _RECALLED.findall(message.text)
            quotes += [Message("", ROLES[role.lower()], text) for role, text in lines]
            continue
        if message.role == "assistant":
            own, quoted = wording.split_quotes(message.text)
            quotes += [Message("", "user", text) for text in quoted]
            message = message if own == message.text else replace(message, text=own)
        messages.append(message)
    # Quotes go first, so that quoting an old statement does not undo its correction.
    return [
        _understood(clause)
        for clause in clauses_in([*quotes, *messages])
        if clause.speaker != "system" or not _INSTRUCTION.match(clause.text)
    ]


def _understood(clause: Clause) -> Clause:
    if clause.speaker != "user" or clause.asks:
        return clause
    if lead := _WRITE_OUT.match(clause.text):
        return analyse(clause.text[lead.end() :], "user", asks=True)
    if _UNMARKED_QUESTION.match(clause.text) or smalltalk.phrase_for(clause):
        return analyse(clause.text, "user", asks=True)
    return replace(clause, asks=True) if dialogue.is_about_dialogue(clause) else clause
