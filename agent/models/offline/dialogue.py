"""Questions about the conversation itself, answered from the messages in the prompt."""

import re
from collections.abc import Sequence

from ...middleware.values import Message
from . import lexicon, wording
from .clauses import clauses_of
from .lexicon import word_set
from .meaning import Clause
from .profile import main_facts

_LATEST_QUESTIONS = 3
# A clause is about the conversation if it has no content words but these.
_VOCABULARY = {
    "summarize": r"summari[sz]e|recap|перескажи\w*|резюмируй\w*|суммируй\w*|суммаризируй\w*"
    r"|подведи\w*|подытожь\w*",
    "summary": r"summary|резюме|саммари|пересказ|итоги?|содержание",
    "talk": r"talk(?:ed|ing)?|discuss\w*|conversation|chat|dialog\w*|history|говорили"
    r"|обсу[дж]\w+|разгов\w+|общались|диалог\w*|бесед\w+|переписк\w+|истори\w+|чат\w?|речь",
    "said": r"say|said|told|wrote|write|typed?|sent"
    r"|(?:(?:рас)?сказа|говори|(?:на)?писа|отправи)л[аи]?",
    "asked": r"ask(?:ed)?|questions?|спросил[аи]?|спрашивал[аи]?|задава?л[аи]?|задала?|вопрос\w*",
    "message": r"messages?|things?|words|сообщени\w+|фраз\w+|реплик\w+",
    "reply": r"answer(?:ed)?|reply|ответ\w*",
    "repeat": r"repeat|повтори\w*",
    "system": r"system|prompt|instructions|системн\w+|промпт\w*|инструкци\w+",
    "first": r"first|beginning|start|перв\w+|сначала|в?начал[еа]",
    "second": r"second|втор\w+",
    "third": r"third|трет\w+",
    "last": r"last|latest|previous|just|последн\w+|предыдущ\w+|прошл\w+|только|сейчас",
    "all": r"all|everything|far|earlier|messages|questions|все|раньше|ранее|вопросы",
    "count": r"many|сколько",
    "": r"brief\w*|short|whole|make|see|today|кратк\w+|коротко|вкратце|сделай\w*|сам\w+|наш\w+"
    r"|тво\w+|тобой|вами|видишь|этом|сегодня|шла|перед|этим",
}
_KINDS = {kind: re.compile(pattern) for kind, pattern in _VOCABULARY.items()}
_PLACES = {"first": 0, "second": 1, "third": 2}
_WHAT = lexicon.ASKING - word_set("why почему зачем where где when когда who кто")
_WE = word_set("we our мы наш нашего нашу нашей нашем")
_TO_REMEMBER = re.compile(
    r"what did i (?:ask|tell) you to remember|что я (?:тебя |вас )?(?:по)?просила? "
    r"(?:тебя |вас )?запомнить",
    re.IGNORECASE,
)
_REMEMBER = re.compile(r"\b(?:remember|запомни(?:те)?)\b[^?]*$", re.IGNORECASE)


def is_about_dialogue(clause: Clause) -> bool:
    kinds, words = _kinds(clause), set(clause.words)
    if not kinds:
        return False
    if kinds & {"summarize", "repeat"}:
        return True
    asks_what = clause.asks and bool(words & (_WHAT | lexicon.REQUESTS))
    if kinds & {"summary", "talk"}:
        # Not "What is a summary?", "My history" or "Can we talk?"
        defines = words & {"a", "такое"} and words & _WHAT
        own = words & {"my", "мое", "моя"} and len(kinds) == 1
        return not (defines or own) and ("summary" in kinds or asks_what)
    whose = words & (lexicon.FIRST_PERSON | lexicon.SECOND_PERSON)
    which = kinds & {*_PLACES, "last", "count", "system"}
    speech = kinds & {"said", "asked", "message", "reply", "system"}
    return bool(speech and ((asks_what and whose) or (clause.asks and which)))


def answer(
    question: Clause, earlier: Sequence[Message], said: Sequence[Clause], russian: bool
) -> str | None:
    """`None` if the question is about something else. `earlier` ends before the question."""
    users = [message.text for message in earlier if message.role == "user" and not message.summary]
    if _TO_REMEMBER.fullmatch(question.text):
        return _pick([text for text in users if _REMEMBER.search(text)], set(), russian)
    if not is_about_dialogue(question):
        return None
    kinds, words = _kinds(question), set(question.words)
    if "system" in kinds:
        system = " ".join(message.text for message in earlier if message.role == "system")
        return wording.quote(wording.INSTRUCTIONS, system, russian) if system else None
    if _is_about_replies(question, kinds):
        replies = [m.text for m in earlier if m.role == "assistant" and m.text]
        return _pick(replies, kinds, russian, own=True)
    if "asked" in kinds:
        users = [text for text in users if any(clause.asks for clause in clauses_of(text))]
    if "count" in kinds:
        return wording.COUNT.say(russian, count=len(users))
    whole = kinds & {"summarize", "summary", "talk", "all"} or words & _WE
    if whole and not kinds & {*_PLACES, "last"}:
        return _recap([] if "asked" in kinds else said, users, russian)
    return _pick(users, kinds, russian)


def _kinds(clause: Clause) -> set[str]:
    kinds: set[str] = set()
    words = re.sub(r"\b(did \w+(?: just)?) tell\b", r"\1 say", " ".join(clause.words))
    for word in re.sub(r"\bsum (?:it )?up\b", "recap", words).split():
        found = {kind for kind, pattern in _KINDS.items() if pattern.fullmatch(word)}
        if not found and word not in lexicon.FUNCTION_WORDS:
            return set()
        kinds |= found
    return kinds


def _is_about_replies(question: Clause, kinds: set[str]) -> bool:
    """As in "What did you tell me?", but not "What did I tell you?" or "Can you repeat mine?"."""
    words = set(question.words)
    if "reply" in kinds:
        return "i" not in words and "я" not in words
    if words & _WE or any(re.fullmatch(r"i|my|я|мо[йяеиюм]\w*", word) for word in words):
        return False
    yours = any(re.fullmatch(r"your|тво\w+|ваш\w*", word) for word in words)
    you_said = "said" in kinds and bool(words & lexicon.SECOND_PERSON)
    return yours or you_said or kinds <= {"repeat", "last", ""}


def _pick(texts: Sequence[str], kinds: set[str], russian: bool, *, own: bool = False) -> str:
    place = next((place for kind, place in _PLACES.items() if kind in kinds), -1)
    if not -len(texts) <= place < len(texts):
        return wording.UNKNOWN_MESSAGE.say(russian)
    # It cannot tell whether older messages were trimmed, so it claims only what it sees.
    lead = wording.QUOTE if place < 0 else wording.NTH[place]
    text = wording.shortened(texts[place])
    return wording.quote(wording.OWN_QUOTE if own else lead, text, russian)


def _recap(said: Sequence[Clause], texts: Sequence[str], russian: bool) -> str:
    facts = main_facts([c for c in said if c.speaker == "user" and not c.asks])
    asked = [c.text for text in texts for c in clauses_of(text) if c.asks and len(c.words) > 1]
    parts = {
        wording.QUOTE: [wording.sentence(wording.shortened(fact.text)) for fact in facts],
        wording.ASKED: [f"{wording.shortened(text)}?" for text in asked[-_LATEST_QUESTIONS:]],
    }
    quotes = [wording.quote(lead, " ".join(own), russian) for lead, own in parts.items() if own]
    return " ".join(quotes) or _pick(texts, set(), russian)
