"""The values that a recorded assistant took from its history to call a tool."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..values import Message
from .pausing import Pause, go_on
from .script import Script

_LENGTHS = range(3, 41)
_WORD_CHAR = re.compile(r"\w")
_WORD = re.compile(r"\w+")


class ValueFinder:
    """Tells which of many values `occurs` in a text, and reads each text once.

    A search for each value would take the number of values times the length of the history.
    """

    def __init__(self, values: Iterable[str]) -> None:
        distinct = set(values)
        uses = Counter(word for value in distinct for word in _WORD.findall(value))
        self._by_rarest_word: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._wordless = []
        for value in distinct:
            if word := min(_WORD.finditer(value), key=lambda word: uses[word[0]], default=None):
                self._by_rarest_word[word[0]].append((value, word.start()))
            else:
                self._wordless.append(value)
        # By hash, so that it keeps no text that a policy wrote and dropped.
        self._known: dict[int, tuple[str, ...]] = {}

    def held(self, messages: Iterable[Message]) -> set[str]:
        found: set[str] = set()
        for text in texts(messages) if self._by_rarest_word or self._wordless else ():
            if (known := self._known.get(hash(text))) is None:
                known = self._known[hash(text)] = tuple(set(self._find(text)))
            found.update(known)
        return found

    def _find(self, text: str) -> Iterator[str]:
        for word in _WORD.finditer(text):
            for value, offset in self._by_rarest_word.get(word[0], ()):
                at = word.start() - offset
                if at >= 0 and text.startswith(value, at) and _stands_alone(value, text, at):
                    yield value
        yield from (value for value in self._wordless if occurs(value, text))


def needed_values(script: Script, pause: Pause = go_on) -> tuple[list[list[str]], ValueFinder]:
    """For each model call, the values of its tool calls that occur earlier; and their finder."""
    needed = []
    for at in script.replies:
        pause()
        calls = script.messages[at].tool_calls
        leaves = (leaf for call in calls for leaf in _leaves(call.arguments))
        needed.append(list(dict.fromkeys(leaf for leaf in leaves if len(leaf) in _LENGTHS)))
    finder = ValueFinder(value for values in needed for value in values)
    earlier: set[str] = set()
    for call, at in enumerate(script.replies):
        for message in script.before(call):
            pause()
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


def occurs(value: str, text: str) -> bool:
    r"""Whether `(?<!\w)value(?!\w)` matches. Compiling a pattern a value would be slower."""
    at = text.find(value)
    while at >= 0:
        if _stands_alone(value, text, at):
            return True
        at = text.find(value, at + 1)
    return False


def _stands_alone(value: str, text: str, at: int) -> bool:
    is_joined = at and _WORD_CHAR.match(text, at - 1)
    return not is_joined and not _WORD_CHAR.match(text, at + len(value))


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
