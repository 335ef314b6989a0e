"""Values worth watching in conversations that come with nothing to check."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from ..analysis.audit.spotting import values_in
from ..analysis.matching import mentions
from .transcripts.conversation import Conversation

MOST_VALUES = 12
_MOST_MESSAGES = 400
_MOST_CHARS = 5_000


def values_to_watch(conversations: Sequence[Conversation]) -> list[str]:
    """What `audit` takes for users' values: the earliest of each conversation, in turn."""
    first = (conversations[at] for at in range(min(len(conversations), MOST_VALUES)))
    found = [list(islice(_stated(conversation), MOST_VALUES)) for conversation in first]
    return [*dict.fromkeys(filter(None, chain(*zip_longest(*found))))][:MOST_VALUES]


def _stated(conversation: Conversation) -> Iterator[str]:
    """Not in the last two turns, which any policy keeps, so that they would prove nothing."""
    said = [m.text[:_MOST_CHARS] for m in conversation.messages if m.role == "user"]
    recent, known = "\n".join(said[-2:]), set()
    for text in said[:-2][:_MOST_MESSAGES]:
        for value in (value.text for value in values_in(text, "user")):
            if value not in known and mentions(text, value) and not mentions(recent, value):
                known.add(value)
                yield value
