"""Short summaries that are made of the user's own statements."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from xml.sax.saxutils import unescape

from ...middleware.messages import ROLES
from ...middleware.text import is_russian
from ...middleware.tokens import text_tokens
from ...middleware.values import Message
from ...middleware.wording import SPEAKER_ROLES
from .answers import Worth, slot_of, worth
from .facts import SUMMARY_HEADER, clauses_in, fields_of
from .meaning import Clause
from .wording import sentence

BUDGET_TOKENS = 180
_LONGEST_FACT = 200
_LONGEST_RESULT = 600
_MOST_FILLER = 2
_MOST_ALIKE = 3
_OPENING_CHARS = 60

_MESSAGE = re.compile(r'<message type="(\w+)">([^<]*)')
_NOTE = re.compile(rf".*:\n(?:(?:{'|'.join(SPEAKER_ROLES)})(?: \w+)?: |\S+\(.*\).*:)")
_VALUES = re.compile(r"\d+|(?<==)\S+")


def messages_to_summarize(prompt: Sequence[Message]) -> list[Message] | None:
    """Return the history inside LangChain's summary prompt, or `None` for any other prompt."""
    body = prompt[0].text.partition("<messages>")[2] if len(prompt) == 1 else ""
    if not body.rstrip().endswith("</messages>"):
        return None
    messages = []
    for kind, escaped in _MESSAGE.findall(body):
        text = unescape(escaped)
        # The prompt does not mark earlier summaries and notes, so go by their looks.
        is_summary = text.startswith(SUMMARY_HEADER) or _NOTE.match(text)
        role = ROLES.get(kind, "user")
        messages.append(Message("", role, text, summary="summarization" if is_summary else None))
    return messages


def summarize(messages: Sequence[Message]) -> str:
    """Return the statements that matter most as one line, and each tool's record as another."""
    facts = _latest_facts(messages)
    chosen = _within_budget(facts)
    kept = [fact for fact in facts if any(fact is one for one in chosen)]
    prose = dict.fromkeys(line for fact in kept if not fields_of(fact) for line in _lines(fact))
    records = [fact.text for fact in kept if fields_of(fact)]
    return "\n".join([" ".join(prose), *records]).strip() or _opening(messages)


def _latest_facts(messages: Sequence[Message]) -> list[Clause]:
    """Return the short statements that no later one replaces."""
    short = [m for m in messages if m.role != "tool" or len(m.text) <= _LONGEST_RESULT]
    latest: dict[object, Clause] = {}
    for fact in clauses_in(short):
        if fact.asks or fact.speaker == "system" or len(fact.text) > _LONGEST_FACT:
            continue
        # The assistant mostly repeats the others, so it counts only for a name that they omit.
        if fact.speaker != "assistant" or fact.user_name:
            latest[slot_of(fact)] = fact
    return list(latest.values())


def _within_budget(facts: Sequence[Clause]) -> list[Clause]:
    """Choose the worthiest statements that fit, but only a few that differ just in a value."""
    chosen: list[Clause] = []
    shapes: Counter[str] = Counter()
    room = BUDGET_TOKENS
    # The sort is stable: among equals the oldest stay, so filler cannot push out a kept fact.
    for fact in sorted(facts, key=worth, reverse=True):
        if worth(fact) == Worth.FILLER and len(chosen) >= _MOST_FILLER:
            break
        if worth(fact) == Worth.NOTHING and chosen:
            break
        shape = _VALUES.sub("", fact.text)
        cost = text_tokens(" ".join(_lines(fact))) + 1
        if cost <= room and shapes[shape] < _MOST_ALIKE:
            chosen.append(fact)
            shapes[shape] += 1
            room -= cost
    return chosen


def _lines(fact: Clause) -> list[str]:
    """Return the sentences that stand for a statement in a summary."""
    if fact.user_name and fact.speaker == "assistant":
        return [f"{'Имя' if is_russian(fact.text) else 'Name'}: {fact.user_name}."]
    return [sentence(said.text) for said in (fact.antecedent, fact) if said]


def _opening(messages: Sequence[Message]) -> str:
    """Return the start of the conversation, because a summary must not be empty."""
    texts = (m.text.removeprefix(SUMMARY_HEADER).strip() for m in messages)
    first = next(filter(None, texts), "…")
    return next(iter(textwrap.wrap(first[:_LONGEST_FACT], _OPENING_CHARS)), "…")
