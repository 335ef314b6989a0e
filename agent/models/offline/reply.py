"""The offline model's next move in a conversation: tool calls or an answer."""

import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...middleware.values import Message, ToolCall
from . import dialogue, lexicon, profile, shop, smalltalk, wording
from .facts import SUMMARY_HEADER
from .lexicon import term_of
from .meaning import Clause, analyse
from .reading import read_message, read_prompt, spelled_out
from .recall import find_answer, related
from .records import fields_of, read_note

_MOST_QUESTIONS = 6


def reply_to(prompt: Sequence[Message], tools: Collection[str]) -> Message:
    users = [at for at, message in enumerate(prompt) if message.role == "user"]
    start = users[-1] if users else -1
    heard = spelled_out(prompt[: start + 1])
    asked = heard[-1] if users else Message("", "user", "")
    russian = _speaks_russian([_own_words(prompt[at]) for at in users[-3:]])
    turn = prompt[start + 1 :]
    results = {message.tool_call_id: message.text for message in turn if message.role == "tool"}
    done = [call for message in turn for call in message.tool_calls]
    questions = [c for c in read_message(asked) if c.asks or shop.calls_for(c, ()) is not None]
    # "Repeat" or "Remind me" may only lead in to the question itself.
    questions = [q for q in questions if not _is_lead_in(q)][-_MOST_QUESTIONS:] or questions[-1:]
    said = read_prompt(heard) if questions else []
    wanted = {question: shop.calls_for(question, said) for question in questions}

    made = {(call.name, call.arguments) for call in done}
    calls = dict.fromkeys(call for calls in wanted.values() for call in calls or ())
    due = [c for c in calls if c.name in tools and (c.name, c.arguments) not in made]
    if due:
        due = due[:1] if shop.ONE_BY_ONE.search(asked.text) else due
        return Message("", "assistant", "", tuple(_with_ids(due, prompt)))

    parts = []
    facts = [clause for clause in said if not clause.asks]
    for question, needs in wanted.items():
        if needs is None:
            recalled = _about_chat(question, prompt[:start], said, russian)
            parts += [recalled] if recalled else _answers(question, said, russian)
        elif not needs:
            parts.append(wording.UNKNOWN_ORDER.say(russian))
        elif needs[0].name not in tools:
            known = find_answer(question, facts)
            unknown = [shop.report(call, "", russian) for call in needs]
            parts += [wording.restate(known, russian)] if known else unknown
    parts += [shop.report(call, results.get(call.id, ""), russian) for call in done]
    otherwise = wording.UNKNOWN if questions else smalltalk.acknowledgement(asked.text)
    return Message("", "assistant", _joined(parts, russian) or otherwise.say(russian))


def _is_lead_in(question: Clause) -> bool:
    return set(question.words) <= lexicon.REQUESTS | {"me", "мне", "please", "пожалуйста"}


def _own_words(message: Message) -> str:
    if not message.summary:
        return message.text
    lines = read_note(message.text.removeprefix(SUMMARY_HEADER).splitlines())
    return " ".join(line for line in lines if isinstance(line, str))


def _speaks_russian(texts: Sequence[str]) -> bool:
    """Judge by the latest text that has words. Capitalized ones are often foreign names."""
    for text in reversed(texts):
        if words := re.findall(r"[^\W\d_]+", text[-400:]):
            words = [word for word in words if word.islower()] or words
            return 3 * sum(map(lexicon.is_russian, words)) >= len(words)
    return False


def _with_ids(calls: Sequence[ToolCall], prompt: Sequence[Message]) -> Iterator[ToolCall]:
    taken = {call.id for message in prompt for call in message.tool_calls}
    taken |= {message.tool_call_id or "" for message in prompt}
    for call in calls:
        number = zlib.crc32(f"{len(prompt)} {call.arguments}".encode(errors="replace"))
        while (call_id := f"call_{number:08x}") in taken:
            number += 1
        taken.add(call_id)
        yield replace(call, id=call_id)


def _about_chat(
    question: Clause, earlier: Sequence[Message], said: Sequence[Clause], russian: bool
) -> str | None:
    """The answer to a question about the model, the user or the conversation as a whole."""
    facts = [clause for clause in said if not clause.asks]
    if phrase := smalltalk.phrase_for(question):
        # A system prompt may have given it a name.
        given = find_answer(question, [fact for fact in facts if fact.speaker == "system"])
        if given and phrase is wording.SELF:
            return wording.restate(given, russian)
        return phrase.say(russian)
    if profile.asks_for_profile(question):
        known = (wording.restate(fact, russian) for fact in profile.about_user(facts))
        return " ".join(dict.fromkeys(known)) or wording.UNKNOWN_USER.say(russian)
    return dialogue.answer(question, earlier, said, russian)


def _answers(question: Clause, said: Sequence[Clause], russian: bool) -> list[str]:
    facts = [clause for clause in said if not clause.asks]
    if several := profile.all_answers(question, facts):
        return [wording.restate(fact, russian) for fact in several]
    if not question.terms and lexicon.ASKING.isdisjoint(question.words):
        return []  # "Do you know", before the question itself.
    question = _with_referent(question, facts)
    if fact := find_answer(question, facts):
        return [_stated(fact, question, russian)]
    if len(halves := re.split(r",? (?:and|и) |, ", question.text)) > 1:
        parts = [analyse(half, "user", asks=True) for half in halves[:_MOST_QUESTIONS]]
        shared = parts[0].owners or parts[-1].owners
        parts = [
            part
            if part.owners or (part.personal and part is not parts[0] and not russian)
            else replace(part, owners=shared, terms=part.terms | shared)
            for part in parts
            if part.terms
        ]
        return [text for part in parts for text in _answers(part, said, russian)]
    if question.terms - {"number"} == {"order"} and not question.owners:
        number = shop.latest_order([clause for clause in said if not clause.owners])
        return [(wording.ORDER if number else wording.UNKNOWN_ORDER).say(russian, number=number)]
    name = next((fact.user_name for fact in reversed(facts) if fact.user_name), "")
    if name and question.terms == {term_of(lexicon.plain(name))}:
        return [wording.NAME.say(russian, name=name)]  # "Who is Anna?"
    own_name = question.terms == {"name"} and not question.owners
    return [(wording.UNKNOWN_NAME if own_name else wording.UNKNOWN).say(russian)]


def _with_referent(question: Clause, facts: Sequence[Clause]) -> Clause:
    """Take "she" in a question to be whoever was last spoken of."""
    if question.owners or question.personal or lexicon.THIRD_PERSON.isdisjoint(question.words):
        return question
    owners = next((fact.owners for fact in reversed(facts) if fact.owners), frozenset({"unknown"}))
    return replace(question, owners=owners, terms=question.terms | owners)


def _stated(fact: Clause, question: Clause, russian: bool) -> str:
    numbers = shop.order_numbers(fact.text)
    if question.terms - {"number"} == {"order"} and len(numbers) == 1 and not fact.owners:
        return wording.ORDER.say(russian, number=numbers[0])
    if fields := fields_of(fact):
        terms = question.terms | related(question.terms)
        asked = {
            key: value
            for key, value in fields.items()
            if terms & set(map(term_of, lexicon.words_of(key.lower().replace("_", " "))))
        }
        pairs = (f"{key.replace('_', ' ')}: {value}" for key, value in (asked or fields).items())
        return wording.sentence(", ".join(pairs))
    return wording.restate(fact, russian)


def _joined(parts: Sequence[str], russian: bool) -> str:
    unknown = wording.UNKNOWN.say(russian)
    known = [part for part in dict.fromkeys(parts) if part != unknown]
    if unknown in parts:
        known.append(wording.UNKNOWN_REST.say(russian) if known else unknown)
    return " ".join(known)
