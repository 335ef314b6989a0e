"""The offline model's next move in a conversation: tool calls or an answer."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from ...middleware.text import QUESTION_WORDS, REQUEST_WORDS, THIRD_PERSON, plain, words_of
from ...middleware.values import Message, ToolCall
from ...middleware.wording import RUSSIAN, SPEAKER_ROLES, wording_for
from . import answers, dialogue, shop, wording
from .clauses import clauses_of
from .facts import SUMMARY_HEADER, clauses_in, fields_of, read_note
from .meaning import Clause, analyse, term_of

_MOST_QUESTIONS = 6
_LEAD_IN_WORDS = REQUEST_WORDS | {"me", "мне", "please", "пожалуйста"}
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
_RECALLED = re.compile(rf"^> ({'|'.join(SPEAKER_ROLES)})\b.*?: (.*)", re.MULTILINE)
_BARE_NUMBER = re.compile(r"(?:it['’]?s|it is|это|номер)? ?[#№]?(\d{1,20})[.!]?", re.IGNORECASE)


def reply_to(prompt: Sequence[Message], tools: Collection[str]) -> Message:
    """Call the tools that the user's last message still needs, or else answer that message."""
    users = [at for at, message in enumerate(prompt) if message.role == "user"]
    start = users[-1] if users else -1
    heard = _spelled_out(prompt[: start + 1])
    asked = heard[-1] if users else Message("", "user", "")
    questions = _questions_in(asked)
    said = _read_prompt(heard) if questions else []
    facts = [clause for clause in said if not clause.asks]
    wanted = {question: shop.calls_for(question, said) for question in questions}

    turn = prompt[start + 1 :]
    done = [call for message in turn for call in message.tool_calls]
    if due := _due_calls(wanted.values(), done, tools):
        if shop.ONE_BY_ONE.search(asked.text):
            due = due[:1]
        return Message("", "assistant", "", tuple(_with_ids(due, prompt)))

    russian = _speaks_russian([_own_words(prompt[at]) for at in users[-3:]])
    parts = []
    for question, calls in wanted.items():
        if calls is None:
            about_chat = _about_chat(question, prompt[:start], facts, russian)
            parts += [about_chat] if about_chat else _answers(question, said, russian)
        elif not calls:
            parts.append(wording.UNKNOWN_ORDER.say(russian))
        elif calls[0].name not in tools:
            # The model was not given the tool, so only the prompt can tell.
            if known := answers.find_answer(question, facts):
                parts.append(wording.restate(known, russian))
            else:
                parts += [shop.report(call, "", russian) for call in calls]
    results = {message.tool_call_id: message.text for message in turn if message.role == "tool"}
    parts += [shop.report(call, results.get(call.id, ""), russian) for call in done]
    otherwise = wording.UNKNOWN if questions else dialogue.acknowledgement(asked.text)
    return Message("", "assistant", _joined(parts, russian) or otherwise.say(russian))


def _questions_in(message: Message) -> list[Clause]:
    """Return the message's last few questions and requests."""
    if message.summary:
        return []  # A summary has replaced the question itself.
    clauses = map(_understood, clauses_of(message.text))
    questions = [c for c in clauses if c.asks or shop.calls_for(c, ()) is not None]
    # "Repeat" or "Remind me" may only lead in to the question itself.
    real = [question for question in questions if not _LEAD_IN_WORDS.issuperset(question.words)]
    return real[-_MOST_QUESTIONS:] or questions[-1:]


def _spelled_out(prompt: Sequence[Message]) -> list[Message]:
    """Take a number after "I don't know your order number" as that, and as asking again."""
    messages = list(prompt)
    for at, message in enumerate(prompt[2:], 2):
        reply = prompt[at - 1].text
        if message.role != "user" or reply not in wording.UNKNOWN_ORDER:
            continue
        if number := _BARE_NUMBER.fullmatch(message.text.strip()):
            order = "My order is" if reply.isascii() else "Мой заказ"
            again = "" if prompt[at - 2].summary else prompt[at - 2].text
            messages[at] = replace(message, text=f"{order} {number[1]}. {again}")
    return messages


def _read_prompt(prompt: Sequence[Message]) -> list[Clause]:
    """Return everything that is stated or asked, oldest first. An instruction is neither."""
    quotes, messages = [], []
    for message in prompt:
        if message.summary == "recall":
            for role, text in _RECALLED.findall(message.text):
                own, quoted = wording.split_quotes(text)
                quotes.append(Message("", SPEAKER_ROLES[role], own))
                quotes += [Message("", "user", words) for words in quoted]
            continue
        if message.role == "assistant":
            own, quoted = wording.split_quotes(message.text)
            quotes += [Message("", "user", text) for text in quoted]
            message = replace(message, text=own)
        messages.append(message)
    # Quotes go first, so that quoting an old statement does not undo its correction.
    return [
        _understood(clause)
        for clause in clauses_in([*quotes, *messages])
        if clause.speaker != "system" or not _INSTRUCTION.match(clause.text)
    ]


def _understood(clause: Clause) -> Clause:
    """Return the clause as a question if it is one in disguise, and otherwise as it is."""
    if clause.speaker != "user" or clause.asks:
        return clause
    if lead := _WRITE_OUT.match(clause.text):
        return analyse(clause.text[lead.end() :], "user", asks=True)
    if _UNMARKED_QUESTION.match(clause.text) or dialogue.phrase_for(clause):
        return analyse(clause.text, "user", asks=True)
    return replace(clause, asks=True) if dialogue.is_about_dialogue(clause) else clause


def _due_calls(
    wanted: Iterable[list[ToolCall] | None], done: Sequence[ToolCall], tools: Collection[str]
) -> list[ToolCall]:
    """Return the distinct wanted calls that can be made and have not been made in this turn."""
    made = {(call.name, call.arguments) for call in done}
    distinct = dict.fromkeys(call for calls in wanted for call in calls or ())
    return [c for c in distinct if c.name in tools and (c.name, c.arguments) not in made]


def _own_words(message: Message) -> str:
    """Return the message's text without the tools' records in a summary, which are English."""
    if not message.summary:
        return message.text
    lines = read_note(message.text.removeprefix(SUMMARY_HEADER).splitlines())
    return " ".join(line for line in lines if isinstance(line, str))


def _speaks_russian(texts: Sequence[str]) -> bool:
    """Judge by the latest text that has words. Capitalized ones are often foreign names."""
    for text in reversed(texts):
        if words := re.findall(r"[^\W\d_]+", text[-400:]):
            return wording_for([word for word in words if word.islower()] or words) is RUSSIAN
    return False


def _with_ids(calls: Sequence[ToolCall], prompt: Sequence[Message]) -> Iterator[ToolCall]:
    """Give each call an id that depends only on the prompt, and that the prompt does not use."""
    taken = {call.id for message in prompt for call in message.tool_calls}
    taken |= {message.tool_call_id or "" for message in prompt}
    for call in calls:
        number = zlib.crc32(f"{len(prompt)} {call.arguments}".encode(errors="replace"))
        while (call_id := f"call_{number:08x}") in taken:
            number += 1
        taken.add(call_id)
        yield replace(call, id=call_id)


def _about_chat(
    question: Clause, earlier: Sequence[Message], facts: Sequence[Clause], russian: bool
) -> str | None:
    """Answer a question about the model, the user or the conversation as a whole."""
    if phrase := dialogue.phrase_for(question):
        # A system prompt may have given it a name.
        given = answers.find_answer(question, [fact for fact in facts if fact.speaker == "system"])
        if given and phrase is wording.SELF:
            return wording.restate(given, russian)
        return phrase.say(russian)
    if answers.asks_for_profile(question):
        known = (wording.restate(fact, russian) for fact in answers.about_user(facts))
        return " ".join(dict.fromkeys(known)) or wording.UNKNOWN_USER.say(russian)
    return dialogue.answer(question, earlier, facts, russian)


def _answers(question: Clause, said: Sequence[Clause], russian: bool) -> list[str]:
    """Return the sentences that answer a question about a fact, or that say it is unknown."""
    facts = [clause for clause in said if not clause.asks]
    if several := answers.all_answers(question, facts):
        return [wording.restate(fact, russian) for fact in several]
    if not question.terms and QUESTION_WORDS.isdisjoint(question.words):
        return []  # This is "Do you know", before the question itself.
    question = _with_referent(question, facts)
    if fact := answers.find_answer(question, facts):
        return [_stated(fact, question, russian)]
    if len(halves := re.split(r",? (?:and|и) |, ", question.text)) > 1:
        parts = _as_questions(halves[:_MOST_QUESTIONS], russian)
        return [text for part in parts for text in _answers(part, said, russian)]
    if question.terms - {"number"} == {"order"} and not question.owners:
        number = shop.latest_order([clause for clause in said if not clause.owners])
        return [(wording.ORDER if number else wording.UNKNOWN_ORDER).say(russian, number=number)]
    naming = next((fact for fact in reversed(facts) if fact.user_name), None)
    if naming and question.terms == {term_of(plain(naming.user_name or ""))}:
        return [wording.restate(naming, russian)]  # "Who is Anna?"
    asks_own_name = question.terms == {"name"} and not question.owners
    return [(wording.UNKNOWN_NAME if asks_own_name else wording.UNKNOWN).say(russian)]


def _as_questions(halves: Sequence[str], russian: bool) -> list[Clause]:
    """Read "my cat's name" and "age" as two questions, both about the cat."""
    parts = [analyse(half, "user", asks=True) for half in halves]
    shared = parts[0].owners or parts[-1].owners
    questions = []
    for at, part in enumerate(parts):
        if not part.terms:
            continue
        has_own_subject = part.owners or (part.personal and at > 0 and not russian)
        if not has_own_subject:
            part = replace(part, owners=shared, terms=part.terms | shared)
        questions.append(part)
    return questions


def _with_referent(question: Clause, facts: Sequence[Clause]) -> Clause:
    """Take "she" in a question to be whoever was last spoken of."""
    if question.owners or question.personal or THIRD_PERSON.isdisjoint(question.words):
        return question
    owners = next((fact.owners for fact in reversed(facts) if fact.owners), frozenset({"unknown"}))
    return replace(question, owners=owners, terms=question.terms | owners)


def _stated(fact: Clause, question: Clause, russian: bool) -> str:
    """Return the statement as an answer. Of a tool's record, give the fields asked for."""
    numbers = shop.order_numbers(fact.text)
    if question.terms - {"number"} == {"order"} and len(numbers) == 1 and not fact.owners:
        return wording.ORDER.say(russian, number=numbers[0])
    if fields := fields_of(fact):
        terms = question.terms | answers.related(question.terms)
        asked = {
            key: value
            for key, value in fields.items()
            if terms & set(map(term_of, words_of(key.lower().replace("_", " "))))
        }
        pairs = (f"{key.replace('_', ' ')}: {value}" for key, value in (asked or fields).items())
        return wording.sentence(", ".join(pairs))
    return wording.restate(fact, russian)


def _joined(parts: Sequence[str], russian: bool) -> str:
    """Join the distinct answers, with any "I don't know" once and last."""
    unknown = wording.UNKNOWN.say(russian)
    known = [part for part in dict.fromkeys(parts) if part != unknown]
    if unknown in parts:
        known.append(wording.UNKNOWN_REST.say(russian) if known else unknown)
    return " ".join(known)
