"""What the offline model says: its stock phrases, and a statement turned back to its author."""

import re
from typing import NamedTuple

from ...middleware.text import is_russian, plain
from .clauses import is_guess
from .meaning import IMPLIED_I, SWAPS, Clause


class Phrase(NamedTuple):
    """A template in both languages."""

    english: str
    russian: str

    def say(self, russian: bool, **values: object) -> str:
        return (self.russian if russian else self.english).format(**values)


NOTED = Phrase("Got it.", "Понятно.")
HELLO = Phrase("Hello! How can I help?", "Здравствуйте! Чем могу помочь?")
WELCOME = Phrase("You're welcome.", "Пожалуйста.")
UNKNOWN = Phrase("I don't know.", "Я не знаю.")
UNKNOWN_NAME = Phrase("I don't know your name.", "Я не знаю, как вас зовут.")
UNKNOWN_REST = Phrase("I don't know the rest.", "Остального я не знаю.")
UNKNOWN_USER = Phrase("I don't know anything about you yet.", "Я пока ничего о вас не знаю.")
UNKNOWN_ORDER = Phrase("I don't know your order number.", "Я не знаю номер вашего заказа.")
NAME = Phrase("Your name is {name}.", "Вас зовут {name}.")
ORDER = Phrase("Your order number is {number}.", "Номер вашего заказа — {number}.")
QUOTE = Phrase("You said: “{text}”.", "Вы говорили: «{text}».")
ASKED = Phrase("You asked: “{text}”.", "Вы спрашивали: «{text}».")
NTH = tuple(
    Phrase(
        f"The {english} one that I can see: “{{text}}”.",
        f"{russian} из того, что я вижу: «{{text}}».",
    )
    for english, russian in (("first", "Первое"), ("second", "Второе"), ("third", "Третье"))
)
OWN_QUOTE = Phrase("I said: “{text}”.", "Мой ответ был: «{text}».")
INSTRUCTIONS = Phrase("The system prompt says: “{text}”.", "В системном промпте сказано: «{text}».")
COUNT = Phrase(
    "I can see {count} of yours before this one.", "Ваших я вижу {count}, не считая этого."
)
UNKNOWN_MESSAGE = Phrase(
    "I don't know: I can see no such message.", "Я не знаю: таких сообщений я не вижу."
)
GOODBYE = Phrase("Goodbye!", "До свидания!")
SELF = Phrase(
    "I'm an offline set of rules, not an LLM.", "Я не языковая модель, а офлайн-набор правил."
)
SKILLS = Phrase(
    "I can recall what you told me, check an order and show the catalog.",
    "Я умею вспоминать ваши слова, проверять заказы и показывать каталог.",
)
MEMORY = Phrase(
    "I have no memory of my own: I know only the messages that I am sent.",
    "Своей памяти у меня нет: я знаю только сообщения, которые мне передали.",
)
CANNOT_FORGET = Phrase(
    "I can't forget on request: I read every message that I am sent.",
    "Забыть по просьбе я не могу: я читаю все сообщения, которые мне передали.",
)
CANNOT = Phrase(
    "I don't know how to do that: I'm a set of rules, not an LLM.",
    "Я не знаю, как это сделать: я набор правил, а не языковая модель.",
)


def _any_of(*phrases: Phrase) -> re.Pattern[str]:
    """Return a pattern for these phrases in either language. A group captures each quotation."""
    texts = (re.escape(text) for phrase in phrases for text in phrase)
    pattern = "|".join(texts).replace(r"\{text\}", "([^“”«»]*)").replace(r"\{count\}", r"\d+")
    return re.compile(pattern)


_USERS_WORDS = _any_of(QUOTE, ASKED, *NTH)
_NO_FACTS = _any_of(
    OWN_QUOTE, INSTRUCTIONS, COUNT, UNKNOWN_MESSAGE, SELF, SKILLS, MEMORY, CANNOT_FORGET, CANNOT
)
_LONGEST_QUOTE = 200

STOCK_PHRASE = re.compile(
    r"don't know|не знаю|^(?:got it|понятно|you're welcome|you said|вы говорили)$", re.IGNORECASE
)
_NOT_KNOWING = re.compile(r"\bI don't know\b|\b[Яя] (?:пока ничего о вас )?не знаю\b")
_SWAPPED = re.compile(
    r"(?<![\w@./-])(?:(?:the )?user['’]s|the user \w+|i am|i was|you are|[\w'’]+)(?![@/-]|\.\w)",
    re.IGNORECASE,
)
_I_DID = re.compile(r"\b([Вв]ы (?:(?:не|уже|\w+о|очень|теперь|сейчас|вчера|тоже) )*)([а-яё]+)")
# These turn a verb that follows «я» into one that follows «вы».
_ENDINGS = (
    (r"(?<=[аяеу])ю$", "ете"),
    (r"(?<=[аяеу])юсь$", "етесь"),
    (r"(?<=[аяеиы])ла?$", "ли"),
    (r"л(?:ся|ась)$", "лись"),
)


def is_unanswered(reply: str) -> bool:
    """Return whether a reply says in its own voice that the model does not know something."""
    return _NOT_KNOWING.search(re.sub("“[^”]*”|«[^»]*»", "", reply)) is not None


def split_quotes(reply: str) -> tuple[str, list[str]]:
    """Return what a reply states in its own voice, and the user's words that it quotes."""
    quoted = ["".join(groups) for groups in _USERS_WORDS.findall(reply)]
    return _NO_FACTS.sub("", _USERS_WORDS.sub("", reply)), quoted


def quote(lead: Phrase, text: str, russian: bool) -> str:
    # Inner quotation marks are made plain, so that `split_quotes` can find the end.
    return lead.say(russian, text=re.sub("[“”«»]", '"', text).rstrip("."))


def shortened(text: str) -> str:
    line = " ".join(text.split())
    if len(line) <= _LONGEST_QUOTE:
        return line
    return line[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + "…"


def restate(fact: Clause, russian: bool) -> str:
    """Return the statement as an answer to the user, in the language asked for."""
    if fact.user_name and not is_guess(fact):
        return NAME.say(russian, name=fact.user_name)
    if fact.speaker in ("assistant", "tool"):
        return sentence(fact.text)
    if not fact.user_name and is_russian(fact.text) == russian and (turned := _turned(fact.text)):
        return sentence(turned)
    return quote(INSTRUCTIONS if fact.speaker == "system" else QUOTE, fact.text, russian)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _turned(text: str) -> str | None:
    """Swap "I" for "you". Return `None` if that leaves a Russian verb with an unknown form."""
    if "я" not in text.lower().split() and (lead := IMPLIED_I.match(text)):
        rest = text[lead.end() :]
        text = f"{lead[0]}я {rest[:1].lower()}{rest[1:]}"
    turned = _SWAPPED.sub(_swap, text)
    turned = _I_DID.sub(lambda match: match[1] + _conjugated(match[2]), turned)
    verbs = (match[2] for match in _I_DID.finditer(turned))
    return None if any(re.search(r"\w[ую](?:сь)?$", verb) for verb in verbs) else turned


def _swap(match: re.Match[str]) -> str:
    word = match[0].lower().replace("’", "'").replace("ё", "е")
    before = match.string[max(match.start() - 40, 0) : match.start()].split()[-1:]
    if match[0][0].isupper() and before and not word.startswith("i"):
        return match[0]  # This is in a title, such as "Despicable Me".
    if word == "еду" and [plain(w) for w in before] != ["я"]:
        return match[0]  # This word also means "food".
    return SWAPS.get(word, match[0])


def _conjugated(verb: str) -> str:
    for ending, plural in _ENDINGS:
        if re.search(ending, verb):
            return re.sub(ending, plural, verb)
    return verb
