"""The values that a recorded conversation gives Compare to check.

A needed value is one that the assistant took from its history to call a tool. For conversations
with no tool calls, `values_to_watch` suggests values that the user stated.
"""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

from ..analysis.audit.spotting import values_in
from ..analysis.matching import FactFinder, IndexedText, mentions, parse_fact
from ..middleware.turns import current_turn, turn_starts
from ..middleware.values import Message
from ..to_langchain import to_langchain
from .player import Script
from .transcripts.conversation import Conversation

MOST_VALUES = 12

_NEEDED_LENGTHS = range(3, 41)
_MOST_MESSAGES_READ = 400
_MOST_CHARS_READ = 5_000
# Any policy keeps this many of the last turns, so a value in them would prove nothing.
_RECENT_TURNS = 2


class ValueFinder:
    """Tells which of many values a list of messages holds, and reads each text only once."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = {value for value in values if value.strip()}
        self._finder = FactFinder(map(parse_fact, self._values))
        # The key is a text's hash, so that no text stays here after a policy has dropped it.
        self._found: dict[int, tuple[str, ...]] = {}

    def held(self, messages: Iterable[Message]) -> set[str]:
        held: set[str] = set()
        if not self._values:
            return held
        for text in texts(messages):
            if hash(text) not in self._found:
                facts = self._finder.found_in(IndexedText(text))
                self._found[hash(text)] = tuple(fact.text for fact in facts)
            held.update(self._found[hash(text)])
        return held


def needed_values(script: Script) -> tuple[list[list[str]], ValueFinder]:
    """Return each model call's needed values, and a finder for them."""
    used = [_argument_values(script.messages[at]) for at in script.replies]
    finder = ValueFinder(value for values in used for value in values)
    needed = []
    earlier: set[str] = set()
    for call, at in enumerate(script.replies):
        earlier |= finder.held(script.before(call))
        needed.append([value for value in used[call] if value in earlier])
        earlier |= finder.held([script.messages[at]])
    return needed, finder


def own_turns(script: Script) -> list[tuple[range, range]]:
    """Return the positions of each call's own turn, which even the hardest trim sends.

    The first range is usually empty. It has the task that the turn may be a part of.
    """
    messages = [to_langchain(message) for message in script.messages]
    starts = turn_starts(messages)
    turns = []
    for at in script.replies:
        count = bisect_left(starts, at)
        start, task = current_turn(messages, starts[:count]) if count else (0, range(0))
        turns.append((task, range(start, at)))
    return turns


def texts(messages: Iterable[Message]) -> Iterator[str]:
    """Yield the texts in which a value can be. The trace and the audit search the same ones."""
    return (message.full_text for message in messages)


def _argument_values(reply: Message) -> list[str]:
    leaves = (leaf for call in reply.tool_calls for leaf in _leaves(call.arguments))
    return list(dict.fromkeys(leaf for leaf in leaves if len(leaf) in _NEEDED_LENGTHS))


def _leaves(arguments: str) -> Iterator[str]:
    """Yield the strings and numbers in a call's JSON arguments, in order."""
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


def values_to_watch(conversations: Sequence[Conversation]) -> list[str]:
    """Return values that the audit finds in users' messages: each conversation's first, in turn."""
    by_conversation = [
        list(islice(_stated_values(conversations[at]), MOST_VALUES))
        for at in range(min(len(conversations), MOST_VALUES))
    ]
    in_turn = (value for row in zip_longest(*by_conversation) for value in row if value)
    return list(dict.fromkeys(in_turn))[:MOST_VALUES]


def _stated_values(conversation: Conversation) -> Iterator[str]:
    """Yield each value that the user states and does not repeat in the last turns."""
    said = [m.text[:_MOST_CHARS_READ] for m in conversation.messages if m.role == "user"]
    recent = "\n".join(said[-_RECENT_TURNS:])
    known: set[str] = set()
    for text in said[:-_RECENT_TURNS][:_MOST_MESSAGES_READ]:
        for value in (found.text for found in values_in(text, "user")):
            if value not in known and mentions(text, value) and not mentions(recent, value):
                known.add(value)
                yield value
