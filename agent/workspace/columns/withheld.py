"""Why the offline model could not answer: a message that it was not sent, or its own rules.

The same rules are asked again with the missing messages put back. Only those that they need for an
answer are blamed.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache

from ...middleware.text import sentences_of
from ...middleware.values import Message
from ...models.offline.clauses import clauses_of, is_guess
from ...models.offline.model import OfflineChatModel
from ...models.offline.reply import reply_to
from ...models.offline.wording import is_unanswered, split_quotes
from ...values import ModelCall, Step
from ..database.ledger import Turn
from ..turns.request import MemoryKind
from ..turns.workspace import Workspace

_KEPT_CHARS = 200


@dataclass(frozen=True, slots=True)
class Withheld:
    needed: Sequence[str]
    """The start of each missing message that the rules need for an answer, oldest first."""
    is_guess: bool
    """Whether those messages give only a guess at a name, and so may hold no answer."""
    lacked_any: bool
    """Whether any message of the conversation was missing, needed or not."""
    has_summary: bool
    """Whether a summary or a note was sent, which may hold some of those messages."""
    was_emptied: bool
    """Whether a restart took all the needed messages."""
    is_complete: bool
    """False if another program added turns, before which more may have been said."""


# What led up to a call is fixed, so the thread is read once for each call.
_known: LRUCache[tuple[str, str, int], Withheld] = LRUCache(2_000)
_known_lock = threading.Lock()


def withheld(
    workspace: Workspace, kind: MemoryKind, thread: str, turn: Turn, steps: Sequence[Step]
) -> Withheld | None:
    """Return what the turn's last call lacked, or `None` unless the offline model gave up."""
    step = next((step for step in reversed(steps) if "model" in step.nodes), None)
    if not (step and step.calls):
        return None
    call = step.calls[-1]
    is_offline = call.model == OfflineChatModel.__name__
    if not (is_offline and call.reply and is_unanswered(call.reply.text)):
        return None
    before_restart = workspace.emptied.get((kind, thread), [])
    key = (step.checkpoint, call.id, len(before_restart))
    with _known_lock:
        if known := _known.get(key):
            return known

    memory = workspace.memory(kind)
    since = [m for m in memory.conversation(thread, turn) if m.id != call.reply.id]
    conversation = [*before_restart, *since]
    sent = {(message.id, message.full_text) for message in call.sent}
    missing = [m for m in conversation if (m.id, m.full_text) not in sent]
    answers = partial(_answers, call, conversation)
    needed = _needed(missing, answers)
    found = Withheld(
        needed=[message.full_text[:_KEPT_CHARS] for message in needed],
        is_guess=bool(needed) and all(map(_quotes_a_guess, answers(needed) - answers([]))),
        lacked_any=bool(missing),
        has_summary=any(message.summary for message in call.sent),
        was_emptied=bool(needed) and needed[-1] in before_restart,
        is_complete=len(memory.ledger.turns(thread, up_to=turn.number)) == turn.number,
    )
    with _known_lock:
        _known[key] = found
    return found


def _quotes_a_guess(answer: str) -> bool:
    _own, quotes = split_quotes(answer)
    return any(is_guess(clause) for quote in quotes for clause in clauses_of(quote))


def _needed(
    missing: Sequence[Message], answers: Callable[[Sequence[Message]], set[str]]
) -> list[Message]:
    """Return the few missing messages that give every answer which all of them give."""
    wanted = answers(missing) if missing else set()
    needed: list[Message] = []

    def suffices(count: int) -> bool:
        return wanted <= answers([*missing[:count], *needed])

    # The shortest run of the oldest messages that suffices ends in a message that is needed. So
    # the user's own statement is found, and not a later reply that repeats it.
    count = len(missing) if wanted else 0
    while count := bisect_left(range(count), True, key=suffices):
        count -= 1
        needed.insert(0, missing[count])
    return needed


def _answers(
    call: ModelCall, conversation: Sequence[Message], given: Sequence[Message]
) -> set[str]:
    """Return what the rules say or call with those messages put back, unless it is "unknown"."""
    places = {message.id: place for place, message in enumerate(conversation)}
    placed = [(places[message.id], message) for message in given]
    given_ids = {message.id for message in given}
    place = -1
    for message in call.sent:
        # A system prompt, a summary or a quotation stays after the message that it followed.
        place = places.get(message.id, place)
        if message.id not in given_ids:
            placed.append((place, message))
    prompt = [message for _place, message in sorted(placed, key=lambda pair: pair[0])]
    reply = reply_to(prompt, [tool.get("function", {}).get("name") for tool in call.tools or ()])
    said = {sentence for sentence in sentences_of(reply.text) if not is_unanswered(sentence)}
    return said | {made.name + made.arguments for made in reply.tool_calls}
