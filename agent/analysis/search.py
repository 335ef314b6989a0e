"""Which of some facts a message or a stored value holds. No message is searched twice."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

from ..middleware.values import Message
from .fields import texts_of
from .matching import Fact, FactFinder, IndexedText, mentions, parse_fact
from .requests import Holds


class Search:
    """Looks for the facts with the one matcher. Searches that share `index` share their work."""

    def __init__(
        self, facts: Iterable[Fact], index: Callable[[str], IndexedText] = IndexedText
    ) -> None:
        self._facts = {fact.text: fact for fact in facts}
        self._index = index
        self._found: dict[Message, tuple[str, ...]] = {}

    @classmethod
    def for_one(cls, fact: str) -> "Search":
        return cls([parse_fact(fact)])

    def in_message(self, message: Message) -> tuple[str, ...]:
        found = self._found.get(message)
        if found is None:
            found = self._found[message] = self._in_text(message.full_text, self._index)
        return found

    def in_messages(self, messages: Iterable[Message]) -> set[str]:
        return set().union(*map(self.in_message, messages))

    def in_value(self, value: Any) -> set[str]:
        """Search a state field or a Store's item. These can be large, so no index is kept."""
        return set().union(*(self._in_text(text, IndexedText) for text in texts_of(value)))

    def in_indexed(self, texts: Collection[IndexedText]) -> set[str]:
        return {fact.text for text in texts for fact in self._finder.found_in(text)}

    def holds(self, fact: str) -> Holds:
        return lambda messages: any(fact in self.in_message(message) for message in messages)

    @cached_property
    def _finder(self) -> FactFinder:
        return FactFinder(self._facts.values())

    def _in_text(self, text: str, index: Callable[[str], IndexedText]) -> tuple[str, ...]:
        if len(self._facts) <= 1:  # One fact is found much sooner without an index.
            return tuple(fact for fact in self._facts if mentions(text, fact))
        return tuple({fact.text for fact in self._finder.found_in(index(text))})
