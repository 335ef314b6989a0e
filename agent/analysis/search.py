"""Which of some facts a message or a stored value holds. No message is searched twice."""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any

from ..middleware.values import Message
from .fields import texts_of
from .matching import FactFinder, IndexedText, mentions, parse_fact
from .requests import Holds


class Search:
    """Looks for the facts with the one matcher. Searches that share `index` share their work."""

    def __init__(
        self, facts: Collection[str], index: Callable[[str], IndexedText] = IndexedText
    ) -> None:
        self._facts = facts
        self._index = index
        # One fact is found much sooner without an index.
        self._finder = FactFinder(map(parse_fact, facts)) if len(facts) > 1 else None
        self.in_message = cache(lambda message: self._in_text(message.full_text, self._index))

    def in_messages(self, messages: Iterable[Message]) -> set[str]:
        return set().union(*map(self.in_message, messages))

    def in_value(self, value: Any) -> set[str]:
        """Search a state field or a Store's item. These can be large, so no index is kept."""
        return set().union(*(self._in_text(text, IndexedText) for text in texts_of(value)))

    def in_indexed(self, texts: Collection[IndexedText]) -> set[str]:
        if not texts:
            return set()
        finder = self._finder or FactFinder(map(parse_fact, self._facts))
        return {fact.text for text in texts for fact in finder.found_in(text)}

    def holds(self, fact: str) -> Holds:
        return lambda messages: any(fact in self.in_message(message) for message in messages)

    def _in_text(self, text: str, index: Callable[[str], IndexedText]) -> Collection[str]:
        if self._finder is None:
            return tuple(fact for fact in self._facts if mentions(text, fact))
        return frozenset(fact.text for fact in self._finder.found_in(index(text)))
