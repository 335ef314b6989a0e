"""The statements that a prompt holds, oldest first."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...middleware.values import Message
from . import lexicon
from .clauses import clauses_of
from .lexicon import plain, term_of
from .meaning import Clause
from .records import read_note, read_result
from .wording import STOCK_PHRASE

SUMMARY_HEADER = "Here is a summary of the conversation to date:"

_LONGEST_TYPED = 500
_INTRODUCTION = re.compile("my name|меня зовут", re.IGNORECASE)
_VALUE = re.compile(r"\d[\w-]*|(?<= )[A-ZА-ЯЁ]\w+")
_BARE_VALUE = re.compile(r"(?i:it['’]s |it is |make that |это )?(\d[\w-]*|[A-ZА-ЯЁ]\w+)")


def clauses_in(messages: Iterable[Message]) -> Iterator[Clause]:
    last_said: Clause | None = None
    name = ""
    for message in messages:
        is_paste = len(message.text) > _LONGEST_TYPED and not message.summary
        for at, clause in enumerate(_clauses(message)):
            if clause.user_name:
                if name and is_paste and (at or not _INTRODUCTION.match(clause.text)):
                    continue  # Somebody in the pasted text, not the user.
                name = term_of(plain(clause.user_name.split()[0]))
            elif message.summary and clause.words and term_of(clause.words[0]) == name:
                clause = replace(clause, personal=True, owners=clause.owners - {name})
            if clause.speaker == "user" and not clause.asks:
                if last_said and not message.summary:
                    clause = _in_context(clause, last_said)
                last_said = clause
            yield clause


def _clauses(message: Message) -> Iterator[Clause]:
    if message.role == "tool":
        yield from read_result(message.text)
    elif message.summary:
        lines = message.text.removeprefix(SUMMARY_HEADER).splitlines()
        for line in read_note(lines[message.summary == "pin" :]):
            if isinstance(line, Clause):
                yield line
                continue
            last = None
            for clause in clauses_of(line):
                last = _in_context(clause, last) if last else clause
                yield last
    elif message.role == "assistant":
        said = clauses_of(message.text, "assistant")
        yield from (clause for clause in said if not STOCK_PHRASE.search(clause.text))
    else:
        yield from clauses_of(message.text, "system" if message.role == "system" else "user")


def _in_context(clause: Clause, before: Clause) -> Clause:
    """Resolve "no, it's 2087" and "she lives in Rome" by the statement before."""
    if clause.corrects and (new := _BARE_VALUE.fullmatch(clause.text)):
        values = [v for v in _VALUE.findall(before.text) if v[0].isdigit() == new[1][0].isdigit()]
        if values:
            head, _, tail = before.text.rpartition(values[-1])
            return next(iter(clauses_of(head + new[1] + tail)), clause)
    if clause.personal or clause.owners or lexicon.THIRD_PERSON.isdisjoint(clause.words[:2]):
        return clause
    if before.user_name or "user" in before.words:
        return replace(clause, personal=True)
    things = before.owners or lexicon.content_terms(map(plain, before.words))
    kinds = {lexicon.KIND_OF[thing] for thing in things if thing in lexicon.KIND_OF}
    return replace(
        clause,
        owners=before.owners,
        terms=clause.terms | things | kinds | before.names,
        antecedent=before.antecedent or before,
    )
