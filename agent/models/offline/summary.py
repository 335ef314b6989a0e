"""Short summaries made of the user's own statements."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from xml.sax.saxutils import unescape

from ...middleware.messages import ROLES
from ...middleware.tokens import text_tokens
from ...middleware.values import Message
from . import lexicon, shop
from .facts import SUMMARY_HEADER, clauses_in
from .meaning import Clause
from .recall import slot_of, subject_of
from .records import fields_of
from .wording import sentence

BUDGET_TOKENS = 180
_LONGEST_FACT = 200
_LONGEST_RESULT = 600
_MOST_FILLER = 2
_MOST_ALIKE = 3
_FILLER = 1

_MESSAGE = re.compile(r'<message type="(\w+)">([^<]*)')
_NOTE = re.compile(r".*:\n(?:(?:User|User said|Assistant): |\S+\(.*\).*:)")
_VALUES = re.compile(r"\d+|(?<==)\S+")


def messages_to_summarize(prompt: Sequence[Message]) -> list[Message] | None:
    """The history inside LangChain's summary prompt, or `None` for any other prompt."""
    body = prompt[0].text.partition("<messages>")[2] if len(prompt) == 1 else ""
    if not body.rstrip().endswith("</messages>"):
        return None
    messages = []
    for kind, escaped in _MESSAGE.findall(body):
        text = unescape(escaped)
        # The prompt does not mark earlier summaries and notes, so go by their looks.
        earlier = text.startswith(SUMMARY_HEADER) or _NOTE.match(text)
        role = ROLES.get(kind, "user")
        messages.append(Message("", role, text, summary="summarization" if earlier else None))
    return messages


def summarize(messages: Sequence[Message]) -> str:
    short = [m for m in messages if m.role != "tool" or len(m.text) <= _LONGEST_RESULT]
    latest: dict[object, Clause] = {}
    for fact in (clause for clause in clauses_in(short) if not clause.asks):
        # The assistant mostly repeats the others, so it counts only for what they did not say.
        repeats = fact.speaker == "assistant" and (slot_of(fact) in latest or not fact.user_name)
        if len(fact.text) <= _LONGEST_FACT and fact.speaker != "system" and not repeats:
            latest[slot_of(fact)] = fact
    facts = list(latest.values())

    chosen: list[Clause] = []
    shapes: Counter[str] = Counter()
    room = BUDGET_TOKENS
    # The sort is stable: among equals the oldest stay, so filler cannot push out a kept fact.
    for fact in sorted(facts, key=worth, reverse=True):
        value = worth(fact)
        if value <= _FILLER and len(chosen) >= (_MOST_FILLER if value else 1):
            break
        shape = _VALUES.sub("", fact.text)
        cost = text_tokens(" ".join(_lines(fact))) + 1
        if cost <= room and shapes[shape] < _MOST_ALIKE:
            chosen.append(fact)
            shapes[shape] += 1
            room -= cost
    kept = [fact for fact in facts if any(fact is one for one in chosen)]
    prose = dict.fromkeys(line for fact in kept if not fields_of(fact) for line in _lines(fact))
    records = [fact.text for fact in kept if fields_of(fact)]
    return "\n".join([" ".join(prose), *records]).strip() or _opening(messages)


def worth(fact: Clause) -> int:
    """How much a statement deserves a place in a summary."""
    if fact.user_name:
        return 6
    has_value = bool(fact.names - subject_of(fact)) or bool(re.search(r"\d", fact.text))
    if fact.speaker == "tool":
        return 3 if fields_of(fact) else int(has_value)
    if "order" in fact.terms and shop.order_numbers(fact.text):
        return 5
    if fact.personal or fact.owners:
        if fact.terms & (lexicon.ONE_VALUE - {"order"}) and has_value:
            return 5
        if fact.terms & lexicon.CONCEPTS - {"number"}:
            return 4
        if fact.words[0].startswith(("my", "мо", "у")):
            return 3
    return 2 if has_value else int(fact.personal)


def _lines(fact: Clause) -> list[str]:
    if name := fact.user_name:
        if fact.speaker == "assistant":
            return [f"{'Имя' if lexicon.is_russian(fact.text) else 'Name'}: {name}."]
        # "i'm anna" reads as a name only after its greeting, which is not kept.
        return [sentence(fact.text.replace(name.lower(), name))]
    return [sentence(said.text) for said in (fact.antecedent, fact) if said]


def _opening(messages: Sequence[Message]) -> str:
    """With nothing stated, the start of the conversation: a summary must not be empty."""
    texts = (m.text.removeprefix(SUMMARY_HEADER).strip() for m in messages)
    first = next(filter(None, texts), "…")
    return next(iter(textwrap.wrap(first[:_LONGEST_FACT], 60)), "…")
