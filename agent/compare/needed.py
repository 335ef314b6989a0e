"""The values that a recorded assistant took from its history to call a tool."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..middleware.values import Message
from .script import Script

_LENGTHS = range(3, 41)
_WORD_CHAR = re.compile(r"\w")
_TOKEN = re.compile(r"(\w+)|\W")


class ValueFinder:
    r"""Tells for which of many values `(?<!\w)value(?!\w)` matches, and reads each text once.

    A search for each value would take the number of values times the length of the history.
    """

    def __init__(self, values: Iterable[str]) -> None:
        distinct = set(values)
        uses = Counter(token[0] for value in distinct for token in _TOKEN.finditer(value))
        self._by_rarest_word: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for value in filter(None, distinct):
            # A sign or a space serves only for a value that has no word.
            word = min(_TOKEN.finditer(value), key=lambda token: (not token[1], uses[token[0]]))
            self._by_rarest_word[word[0]].append((value, word.start()))
        # By hash, so that it keeps no text that a policy wrote and dropped.
        self._known: dict[int, tuple[str, ...]] = {}

    def held(self, messages: Iterable[Message]) -> set[str]:
        found: set[str] = set()
        for text in texts(messages) if self._by_rarest_word else ():
            if (known := self._known.get(hash(text))) is None:
                known = self._known[hash(text)] = tuple(set(self._find(text)))
            found.update(known)
        return found

    def _find(self, text: str) -> Iterator[str]:
        for word in _TOKEN.finditer(text):
            for value, offset in self._by_rarest_word.get(word[0], ()):
                if (at := word.start() - offset) >= 0 and text.startswith(value, at):
                    is_joined = at and _WORD_CHAR.match(text, at - 1)
                    if not is_joined and not _WORD_CHAR.match(text, at + len(value)):
                        yield value


def needed_values(script: Script) -> tuple[list[list[str]], ValueFinder]:
    """For each model call, the values of its tool calls that occur earlier; and their finder."""
    needed = []
    for at in script.replies:
        calls = script.messages[at].tool_calls
        leaves = (leaf for call in calls for leaf in _leaves(call.arguments))
        needed.append(list(dict.fromkeys(leaf for leaf in leaves if len(leaf) in _LENGTHS)))
    finder = ValueFinder(value for values in needed for value in values)
    earlier: set[str] = set()
    for call, at in enumerate(script.replies):
        for message in script.before(call):
            earlier |= finder.held([message])
        needed[call] = [value for value in needed[call] if value in earlier]
        earlier |= finder.held([script.messages[at]])
    return needed, finder


def texts(messages: Iterable[Message]) -> Iterator[str]:
    """Where a value or a fact can be."""
    for message in messages:
        yield message.text
        for call in message.tool_calls:
            yield call.arguments


def _leaves(arguments: str) -> Iterator[str]:
    try:
        waiting = [json.loads(arguments)]
    except (ValueError, RecursionError):
        return
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)
        elif value is not None and not isinstance(value, bool):
            yield str(value)
