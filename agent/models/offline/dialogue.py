"""Replies about the conversation itself, about what the model is, and to courtesies."""

import re
from collections.abc import Sequence

from ...middleware.text import (
    FIRST_PERSON,
    FUNCTION_WORDS,
    QUESTION_WORDS,
    REQUEST_WORDS,
    SECOND_PERSON,
)
from ...middleware.values import Message
from . import wording
from .answers import main_facts
from .clauses import clauses_of
from .meaning import Clause, word_set
from .wording import Phrase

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
_WHAT = QUESTION_WORDS - word_set("why почему зачем where где when когда who кто")
_WE = word_set("we our мы наш нашего нашу нашей нашем")
_TO_REMEMBER = re.compile(
    r"what did i (?:ask|tell) you to remember|что я (?:тебя |вас )?(?:по)?просила? "
    r"(?:тебя |вас )?запомнить",
    re.IGNORECASE,
)
_REMEMBER = re.compile(r"\b(?:remember|запомни(?:те)?)\b[^?]*$", re.IGNORECASE)

# These are matched against a clause's plain words, so "what's" is "what".
_ABOUT_THE_MODEL = {
    wording.SELF: r"(?:who|what) (?:are you|you are)|(?:what(?: is)?|tell me) your name"
    r"|how (?:are (?:you|things)|is it going|it going)(?: doing)?(?: today)?|what up"
    r"|(?:what|which) (?:model|llm) (?:are you|is this)|who (?:made|created|built) you"
    r"|are you (?:an? )?(?:real )?(?:\w*bot|ai|llm|\w*gpt\S*|claude|human|person|real|alive)"
    r"|(?:introduce|tell me about) yourself|how old are you|кто (?:ты|вы)(?: так\w+)?"
    r"|(?:ты|вы) кто(?: так\w+)?|(?:как (?:тебя|вас)|(?:тебя|вас) как) (?:зовут|звать)"
    r"|как(?:ое)? (?:твое|ваше|у тебя|у вас) имя|как (?:у тебя |у вас |твои |ваши )?дела"
    r"|как (?:ты|вы|жизнь|настроение|поживае\w+)|(?:какая ты|ты какая|что ты за) модель"
    r"|(?:ты|вы) (?:\w*бот|ии|llm|\w*gpt\S*|нейросеть|человек|жив\w+|настоящ\w+)"
    r"|расскажи(?:те)? (?:о себе|про себя)|представь(?:ся|тесь)|кто тебя (?:создал|сделал)"
    r"|сколько (?:тебе|вам) лет",
    wording.SKILLS: r"help(?: me)?|(?:what|how) can you (?:do|help)(?: me)?(?: with)?"
    r"|(?:can|could) you help(?: me)?|what can i ask(?: you)?|помощь|помоги(?:те)?(?: мне)?"
    r"|(?:что|чем) (?:ты |вы )?(?:умее|може)(?:шь|те)(?: делать| помочь)?",
    wording.MEMORY: r"do you have (?:a |any )?memory|how do(?:es)? (?:you|your memory) work"
    r"|how (?:do|did) you (?:know|remember)(?: that| this)?|are you sure"
    r"|why (?:did you forget|(?:don't|can't) you (?:remember|know)).*"
    r"|(?:у тебя есть|есть ли у тебя) память|как (?:ты работаешь|работает твоя память)"
    r"|откуда (?:ты|вы) (?:это )?знае\w+|ты уверена?"
    r"|почему (?:ты |вы )?(?:\w+ )?(?:забыл|не помни|не знае).*",
    wording.CANNOT_FORGET: r"(?:forget|забудь(?:те)?|сотри(?:те)?)(?: .*)?",
    wording.CANNOT: r"(?:(?:can|could) you )?(?:write(?! to | (?:\w+ )?down)|explain|translate"
    r"|calculate|solve|draw|compose|cancel|напиши(?!\w* (?:мне )?на )|объясни|переведи|посчитай"
    r"|реши|нарисуй|придумай|сочини|отмени)(?:те)? .*"
    r"|(?:tell(?: me)?|расскажи(?:те)?(?: мне)?) (?:a joke|a story|анекдот|шутку|сказку|историю)",
}
_STOCK_ANSWERS = {phrase: re.compile(pattern) for phrase, pattern in _ABOUT_THE_MODEL.items()}
_COURTESIES = {
    wording.HELLO: r"hi|hello|hey|good (?:morning|afternoon|evening)|привет\w*|здравствуй(?:те)?"
    r"|добр(?:ый|ое)",
    wording.WELCOME: r"thanks?|спасибо|благодарю",
    wording.GOODBYE: r"(?:good)?bye|see you|пока(?=\W*$)|до (?:свидания|встречи|завтра)",
}


def is_about_dialogue(clause: Clause) -> bool:
    """Return whether the clause asks about the conversation, as "What did I say?" does."""
    kinds, words = _kinds(clause), set(clause.words)
    if not kinds:
        return False
    if kinds & {"summarize", "repeat"}:
        return True
    asks_what = clause.asks and bool(words & (_WHAT | REQUEST_WORDS))
    if kinds & {"summary", "talk"}:
        if words & {"a", "такое"} and words & _WHAT:  # "What is a summary?"
            return False
        if words & {"my", "мое", "моя"} and len(kinds) == 1:  # "My history"
            return False
        return "summary" in kinds or asks_what  # But not "Can we talk?"
    if not kinds & {"said", "asked", "message", "reply", "system"}:
        return False
    says_whose = bool(words & (FIRST_PERSON | SECOND_PERSON))
    says_which = bool(kinds & {*_PLACES, "last", "count", "system"})
    return (asks_what and says_whose) or (clause.asks and says_which)


def answer(
    question: Clause, earlier: Sequence[Message], facts: Sequence[Clause], russian: bool
) -> str | None:
    """Answer from the messages before the question. Return `None` if it is about another thing."""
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
    wants_all = kinds & {"summarize", "summary", "talk", "all"} or words & _WE
    if wants_all and not kinds & {*_PLACES, "last"}:
        return _recap([] if "asked" in kinds else facts, users, russian)
    return _pick(users, kinds, russian)


def _kinds(clause: Clause) -> set[str]:
    """Return the kinds of the clause's words, or none if a content word is not in `_VOCABULARY`."""
    kinds: set[str] = set()
    words = re.sub(r"\b(did \w+(?: just)?) tell\b", r"\1 say", " ".join(clause.words))
    for word in re.sub(r"\bsum (?:it )?up\b", "recap", words).split():
        found = {kind for kind, pattern in _KINDS.items() if pattern.fullmatch(word)}
        if not found and word not in FUNCTION_WORDS:
            return set()
        kinds |= found
    return kinds


def _is_about_replies(question: Clause, kinds: set[str]) -> bool:
    """Accept "What did you tell me?", but not "What did I tell you?" or "Can you repeat mine?"."""
    words = set(question.words)
    if "reply" in kinds:
        return "i" not in words and "я" not in words
    if words & _WE or any(re.fullmatch(r"i|my|я|мо[йяеиюм]\w*", word) for word in words):
        return False
    yours = any(re.fullmatch(r"your|тво\w+|ваш\w*", word) for word in words)
    you_said = "said" in kinds and bool(words & SECOND_PERSON)
    return yours or you_said or kinds <= {"repeat", "last", ""}


def _pick(texts: Sequence[str], kinds: set[str], russian: bool, *, own: bool = False) -> str:
    """Quote the first, second or third text if the question says so, and otherwise the last."""
    place = next((place for kind, place in _PLACES.items() if kind in kinds), -1)
    if not -len(texts) <= place < len(texts):
        return wording.UNKNOWN_MESSAGE.say(russian)
    if own:
        lead = wording.OWN_QUOTE
    elif place < 0:
        lead = wording.QUOTE
    else:
        # The model cannot tell whether older messages were trimmed, so it claims only what it sees.
        lead = wording.NTH[place]
    return wording.quote(lead, wording.shortened(texts[place]), russian)


def _recap(facts: Sequence[Clause], texts: Sequence[str], russian: bool) -> str:
    """Quote the user's main statements and latest questions."""
    facts = main_facts([fact for fact in facts if fact.speaker == "user"])
    clauses = (clause for text in texts for clause in clauses_of(text))
    asked = [clause.text for clause in clauses if clause.asks and len(clause.words) > 1]
    parts = {
        wording.QUOTE: [wording.sentence(wording.shortened(fact.text)) for fact in facts],
        wording.ASKED: [f"{wording.shortened(text)}?" for text in asked[-_LATEST_QUESTIONS:]],
    }
    quotes = [wording.quote(lead, " ".join(own), russian) for lead, own in parts.items() if own]
    return " ".join(quotes) or _pick(texts, set(), russian)


def phrase_for(clause: Clause) -> Phrase | None:
    """Return the stock answer to a question about the model itself, if the clause is one."""
    words = " ".join(clause.words)
    fitting = (phrase for phrase, topic in _STOCK_ANSWERS.items() if topic.fullmatch(words))
    return next(fitting, None)


def acknowledgement(text: str) -> Phrase:
    """Return the reply to a message that asks nothing."""
    is_brief = len(text.split()) <= 5 and not re.search(r"\d", text)
    if is_brief and not any(clause.personal for clause in clauses_of(text)):
        for phrase, opening in _COURTESIES.items():
            if re.match(rf"\W*(?:{opening})\b", text, re.IGNORECASE):
                return phrase
    return wording.NOTED
