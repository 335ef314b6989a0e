"""Middleware that sends notes of old turns' facts in their place, with no model call."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from langchain_core.messages import AIMessage, AnyMessage

from ..messages import to_message
from ..selector import (
    LruCache,
    Outline,
    RequestSelector,
    added_message,
    attachments_alone,
    newest_attachment,
    outlines_of,
)
from ..text import words_of
from ..tokens import PER_MESSAGE, text_tokens
from ..turns import current_turn, may_continue, prompt_length, turn_starts
from ..values import Message
from ..wording import ENGLISH, Wording, wording_for
from .budget import fit, without_minor
from .note import write_note
from .records import Entry, read_entries, without_repeats

# These are the defaults. A smaller batch suits someone who has set only a budget.
TOKENS_ALONE, TOKENS_BESIDE_A_BUDGET, BUDGET = 1000, 100, 1000

# A provider's cache ends at the first changed message, so a note this large is left as it is.
_FULL_NOTE_TOKENS = 60
# A batch that would take more of the budget than this leaves out its minor details.
_BULKY_SHARE = 0.15
# Merged notes leave room, or every later batch would rewrite them.
_SHARE_AFTER_MERGE = 0.8
_NOTE_OVERHEAD = 20


class _Note(NamedTuple):
    entries: Sequence[Entry]
    text: str
    tokens: int


# Notes are cached under a digest of the messages that they came from. The limit is in tokens.
note_cache = LruCache[list[_Note]](
    300_000, lambda notes: _NOTE_OVERHEAD + sum(n.tokens for n in notes)
)


class _Batch(NamedTuple):
    """Finished turns that become notes together. These are positions in the message list."""

    start: int
    last_turn: int
    end: int
    """The last turn's reply starts here. It stays whole until the next batch."""
    seen: int
    """The length of the request that first had this batch's note."""


class PinFactsMiddleware(RequestSelector):
    """Send notes of what users stated and tools returned, in place of the older turns.

    The stored messages do not change. The current turn and the reply that it answers are sent
    whole, and so are the system prompt, other middleware's summaries and the newest attachment.

    Example:
        ```python
        from langchain.agents import create_agent

        pin = PinFactsMiddleware(tokens=1)
        history = [("user", "My order is 1042."), ("ai", "Noted."), ("user", "Where is it?")]
        note, reply, question = pin.shorten(history)
        assert "User: My order is 1042." in note.text

        def build_agent(model, tools):
            return create_agent(model, tools, middleware=[PinFactsMiddleware()])
        ```

    Args:
        tokens: Older messages become a note whenever they pass this many tokens. It is 1,000, or
            100 if only `budget` is given.
        budget: The most tokens that the notes hold together. It is 1,000.
    """

    selector = "pin"

    def __init__(self, *, tokens: int | None = None, budget: int | None = None) -> None:
        if tokens is None:
            tokens = TOKENS_ALONE if budget is None else TOKENS_BESIDE_A_BUDGET
        if budget is None:
            budget = BUDGET
        if tokens < 1 or budget < 1:
            raise ValueError("tokens and budget must be at least 1")
        self.tokens, self.budget = tokens, budget

    def select(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        outlines, starts = outlines_of(messages), turn_starts(messages)
        prompt = prompt_length(messages)
        batches = list(self._batches(messages, outlines, prompt, starts))
        if not batches:
            return messages
        cut = batches[-1].end
        task = [at for at in current_turn(messages, starts).task if at < batches[-1].last_turn]
        selected = messages[:prompt]
        selected += (messages[at] for at in self._staying(outlines, prompt, cut) if at not in task)
        selected += (added_message(n.text, "pin") for n in self._notes(messages, outlines, batches))
        attached = newest_attachment(outlines)
        if attached is not None and attached < cut and attached not in task:
            selected.append(attachments_alone(messages[attached], "pin"))
        selected += (messages[at] for at in task)
        selected += _said_between_calls(messages[batches[-1].last_turn : cut])
        return selected + messages[cut:]

    def _batches(
        self, messages: list[AnyMessage], outlines: list[Outline], start: int, starts: list[int]
    ) -> Iterator[_Batch]:
        """Yield the batches. Each depends only on earlier messages, so later requests agree."""
        sizes = (0 if _stays(outline) else outline.tokens for outline in outlines)
        tokens_before = list(accumulate(sizes, initial=0))
        for last_turn, turn in pairwise(starts):
            # A turn that may not have ended is left whole, with the reply that it answers.
            if not may_continue(messages, turn):
                end = _reply_start(outlines, turn)
            elif not may_continue(messages, last_turn):
                continue
            else:
                end = last_turn
            if tokens_before[end] - tokens_before[start] > self.tokens:
                seen = turn
                while seen < len(outlines) and outlines[seen].role != "assistant":
                    seen += 1
                yield _Batch(start, last_turn, end, seen)
                start = end

    def _notes(
        self, messages: list[AnyMessage], outlines: list[Outline], batches: list[_Batch]
    ) -> list[_Note]:
        """Return the notes of all the batches, going on from the newest that are cached."""
        digests = tuple(outline.digest for outline in outlines)
        keys = [self.budget]
        for batch in batches:
            keys.append(hash((keys[-1], batch, digests[batch.start : batch.seen])))
        done = len(batches)
        notes = note_cache.get(keys[done])
        while notes is None and done > 0:
            done -= 1
            notes = note_cache.get(keys[done])
        notes = notes or []
        for start, _, end, seen in batches[done:]:
            finished = [
                to_message(messages[at]) for at in range(start, end) if not _stays(outlines[at])
            ]
            following = list(map(to_message, messages[end:seen]))
            notes = _compact(notes, finished, following, self.budget)
        return note_cache.put(keys[-1], notes)

    def _staying(self, outlines: list[Outline], start: int, end: int) -> list[int]:
        """Return the summaries, and the newest distinct system messages that fit `budget`."""
        kept, tokens = [], 0
        digests: set[int] = set()
        for at in reversed(range(start, end)):
            outline = outlines[at]
            if outline.is_summary:
                kept.append(at)
            elif outline.role == "system" and outline.digest not in digests:
                tokens += outline.tokens
                if tokens <= self.budget or not digests:
                    kept.append(at)
                digests.add(outline.digest)
        return kept[::-1]


def _compact(
    notes: Sequence[_Note], batch: Sequence[Message], following: Sequence[Message], budget: int
) -> list[_Note]:
    """Return the notes with the batch in them. What is said in `following` tells what matters."""
    spoken = [message for message in [*batch, *following] if message.role != "tool"]
    mentioned = set(words_of(" ".join(message.text for message in spoken)))
    wording = wording_for(message.text for message in spoken if message.role == "user")
    # A batch may hold little of the user's but one short answer, such as «нет».
    if wording is not wording_for(message.text for message in spoken):
        wording = ENGLISH
    entries = list(read_entries(batch))
    if text_tokens(write_note(entries, wording)) > budget * _BULKY_SHARE:
        entries = without_minor(entries, mentioned)
    notes = list(notes)
    if notes and notes[-1].tokens < _FULL_NOTE_TOKENS:
        entries = [*notes.pop().entries, *entries]
    extended = [*notes, *_notes_of(without_repeats(entries), wording)]
    if sum(note.tokens for note in extended) <= budget:
        return extended

    room = budget * _SHARE_AFTER_MERGE - PER_MESSAGE
    entries = without_repeats([entry for note in extended for entry in note.entries])
    fitting = fit(entries, lambda kept: text_tokens(write_note(kept, wording)) <= room, mentioned)
    return _notes_of(fitting, wording)


def _notes_of(entries: Sequence[Entry], wording: Wording) -> list[_Note]:
    if not entries:
        return []
    text = write_note(entries, wording)
    return [_Note(entries, text, PER_MESSAGE + text_tokens(text))]


def _stays(outline: Outline) -> bool:
    """Return whether the message is of a kind that never becomes a note."""
    return outline.is_summary or outline.role == "system"


def _reply_start(outlines: Sequence[Outline], end: int) -> int:
    """Return where the assistant's last run of messages before `end` begins."""
    start = end - 1
    while start > 0 and outlines[start].role != "assistant":
        start -= 1
    while start > 0 and outlines[start - 1].role == "assistant":
        start -= 1
    return start


def _said_between_calls(turn: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    """Yield the text that came with the turn's tool calls, which the user may be answering too."""
    for message in map(to_message, turn):
        if message.role == "assistant" and message.text.strip() and not message.summary:
            yield AIMessage(message.text, id=message.id or None, name=message.name)
