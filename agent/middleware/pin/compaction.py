"""Adding a batch of finished turns to `pin`'s notes."""

from collections.abc import Sequence
from typing import NamedTuple

from ..tokens import PER_MESSAGE, text_tokens
from ..values import Message
from .budget import fit, without_minor
from .note import write_note
from .records import Entry, read_entries, without_repeats, words

# A provider's cache ends at the first changed message, so a note this large is left as it is.
_FULL_NOTE_TOKENS = 60
# A batch that would take more of the budget than this leaves out its minor details.
_BULKY_SHARE = 0.15
# Merged notes leave room, or every later batch would rewrite them.
_SHARE_AFTER_MERGE = 0.8


class Note(NamedTuple):
    entries: Sequence[Entry]
    text: str
    tokens: int


def compact(
    notes: Sequence[Note], batch: Sequence[Message], following: Sequence[Message], budget: int
) -> list[Note]:
    """Return the notes with the batch in them. What is said in `following` tells what matters."""
    spoken = (message.text for message in [*batch, *following] if message.role != "tool")
    mentioned = set(words(" ".join(spoken)))
    entries = list(read_entries(batch))
    if text_tokens(write_note(entries)) > budget * _BULKY_SHARE:
        entries = without_minor(entries, mentioned)
    notes = list(notes)
    if notes and notes[-1].tokens < _FULL_NOTE_TOKENS:
        entries = [*notes.pop().entries, *entries]
    extended = [*notes, *_notes_of(without_repeats(entries))]
    if sum(note.tokens for note in extended) <= budget:
        return extended

    room = budget * _SHARE_AFTER_MERGE - PER_MESSAGE
    entries = without_repeats([entry for note in extended for entry in note.entries])
    return _notes_of(fit(entries, lambda kept: text_tokens(write_note(kept)) <= room, mentioned))


def _notes_of(entries: Sequence[Entry]) -> list[Note]:
    if not entries:
        return []
    text = write_note(entries)
    return [Note(entries, text, PER_MESSAGE + text_tokens(text))]
