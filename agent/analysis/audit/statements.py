"""The values that a thread's messages state, and the words that say what each value is."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from ...checkpoints.diff import changes
from ...middleware.messages import compact_json
from ...middleware.text import sentences_of, terms_of
from ...middleware.values import Message, Role
from ...values import Step
from ..matching import Fact, IndexedText, parse_fact
from .evidence import NEAR_CHARS
from .spotting import Value, answers_in, values_in

VAGUE_TERMS = frozenset(terms_of("number id номер"))
# A label ends with its JSON field, or where the user goes on to another thing of theirs.
_LABEL_END = re.compile(r"""["'}\]], ?|, ?["']|(?:,| and| и| а) (?:my|our|мо[йяеи]|наш\w?) """)
_LABEL_WORDS = 6
_CACHED_MESSAGES = 2_000
# A value of one of these shapes can be asked for by these words, whatever its sentence said.
_WORDS_BY_SHAPE = {
    re.compile(r"https?:"): "link url ссылка",
    re.compile(r"\S+@"): "email mail почта",
    re.compile(r"\+\d|.?.?\(\d"): "phone телефон",
}


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    """A value, as a message or a Store's item gave it."""

    value: Value
    fact: Fact
    role: Role
    source: Message | None = None

    @property
    def text(self) -> str:
        return self.value.text

    @property
    def label(self) -> frozenset[str]:
        """What the words around the value are about."""
        return _wording_of(self.value)[0]

    @property
    def noun(self) -> str | None:
        """The one term that most likely says what the value is: "order" in "my order is 1042"."""
        return _wording_of(self.value)[1]

    @property
    def thing(self) -> tuple[str | None, bool]:
        """What is equal for an old and a new value of one thing."""
        return self.noun, self.value.is_name


@lru_cache(maxsize=500)
def _wording_of(value: Value) -> tuple[frozenset[str], str | None]:
    """Return a value's label and its noun."""
    words = _LABEL_END.split(value.before)[-1].split()[-_LABEL_WORDS:]
    if value.is_name:
        words.append(value.text)  # `terms_of` needs the name to see that "I'm Ada" gives one.
    before = terms_of(" ".join(words))
    after = terms_of(" ".join(_LABEL_END.split(value.after)[0].split()[:_LABEL_WORDS]))
    kinds = [kind for shape, kind in _WORDS_BY_SHAPE.items() if shape.match(value.text)]
    own = VAGUE_TERMS.union(terms_of(value.text))
    nouns = (term for term in (*reversed(before), *after) if term.isalpha() and term not in own)
    return frozenset(before + after + terms_of(" ".join(kinds))), next(nouns, None)


def arrivals(steps: Sequence[Step]) -> list[tuple[Step, Message]]:
    """Return each message of these steps, and each edit of one, with the step that brought it."""
    found = [(step, message) for step in steps[:1] for message in step.before]
    for step in steps:
        if step.after is not step.before:
            new = (change.after for change in changes(step.before, step.after))
            found += [(step, message) for message in new if message]
    return found


class Spotter:
    """Finds the statements of one thread. It remembers the texts that it read last."""

    def __init__(self) -> None:
        self.index = lru_cache(_CACHED_MESSAGES)(IndexedText)
        self.in_message = lru_cache(_CACHED_MESSAGES)(partial(_in_message, self.index))

    def in_dialogue(
        self, messages: Iterable[Message], wanted: Container[Message]
    ) -> list[Statement]:
        """Return each value of the wanted messages once. The others serve as their context."""
        found: dict[tuple[str, ...], Statement] = {}
        last_input: Message | None = None
        last_reply = ""
        for message in messages:
            if message.summary:
                continue  # What a summary holds was stated by a message of its own.
            if message in wanted:
                for new in self.in_message(message, last_reply if message.role == "user" else ""):
                    old = found.get(new.fact.key)
                    is_better = old is None or (new.role == "user" and old.role != "user")
                    if is_better and not self._is_general_knowledge(new, last_input):
                        found[new.fact.key] = new
            if message.role == "user":
                last_input = message
            last_reply = message.text if message.role == "assistant" else ""
        return list(found.values())

    def _is_general_knowledge(self, statement: Statement, last_input: Message | None) -> bool:
        """Return whether an assistant gave a name, and did not just repeat the user's."""
        if statement.role != "assistant" or not statement.value.is_name:
            return False
        return last_input is None or not self.index(last_input.full_text).holds(statement.fact)


def _in_message(
    index: Callable[[str], IndexedText], message: Message, question: str = ""
) -> list[Statement]:
    values = values_in(message.text, message.role)
    if question:
        # A bare answer takes its label from the question.
        lead = (sentences_of(question[-2 * NEAR_CHARS :]) or [""])[-1]
        values = [each if _has_words(each) else each._replace(before=lead) for each in values]
        values += answers_in(message.text, question)
    found = [Statement(value, parse_fact(value.text), message.role, message) for value in values]
    # The matcher may read the text otherwise, and a trace would then never see the value.
    return [each for each in found if index(message.full_text).holds(each.fact)]


def _has_words(value: Value) -> bool:
    return bool(terms_of(f"{value.before} {value.after}"))


def stated_in_item(item: Any) -> list[Statement]:
    """Return the values of a Store's item. A Store is there for what the user said."""
    return stated_in_text(compact_json(item), "user") if item else []


def stated_in_text(text: str, role: Role) -> list[Statement]:
    """Return the values of a text that is no message. It is read like a tool's result."""
    values = (value for value in values_in(text, "tool") if not _starts_an_entry(value))
    return [Statement(value, parse_fact(value.text), role) for value in values]


def _starts_an_entry(value: Value) -> bool:
    """Return whether a capital only starts a list's entry or a heading, as in "- Phone: 555"."""
    return value.is_name and (value.after.startswith(":") or value.before.endswith(("- ", "* ")))
