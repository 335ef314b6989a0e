"""Finished turns as the messages that stand in for them: notes, and the open question."""

from collections.abc import Sequence, Set
from itertools import groupby, takewhile

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from ...middleware.messages import to_message
from ...middleware.tokens import PER_MESSAGE, count_tokens, text_tokens
from ...middleware.values import Message
from .budget import fit, without_minor
from .note import HEADER, write_note
from .records import Entry, last_question, last_sentence, read_entries, without_repeats, words

# A provider's cache ends at the first changed message, so a note this large is left as it is.
_FULL_NOTE_TOKENS = 60
# A batch that would take more of the budget than this leaves out its minor details.
_BULKY_SHARE = 0.15
_QUESTION_SHARE = 0.2


def is_note(message: AnyMessage) -> bool:
    return isinstance(message, HumanMessage) and message.additional_kwargs.get("lc_source") == "pin"


def stays(message: AnyMessage) -> bool:
    """System messages and others' summaries are never compacted."""
    read = to_message(message)
    return read.summary == "summarization" or read.role == "system"


def compact(
    turns: Sequence[AnyMessage], around: Sequence[AnyMessage], budget: int, merged_share: float
) -> list[AnyMessage]:
    """What is said `around` the turns tells which of their values matter."""
    notes = list(takewhile(is_note, turns))
    batch = turns[len(notes) :]
    spoken = (m.text for m in [*around, *batch] if m.type != "tool" and not is_note(m))
    mentioned = set(words(" ".join(spoken)))
    entries = _entries_in(batch, mentioned, budget * _BULKY_SHARE)
    question = last_question(list(map(to_message, batch)))
    if text_tokens(question) > budget * _QUESTION_SHARE:
        question = ""
    # It is a message of its own, so the next batch can move it and leave the notes as they are.
    asked = _reply(question)
    if notes and count_tokens(notes[-1:]) < _FULL_NOTE_TOKENS:
        entries = _entries_of(notes.pop()) + entries
    extended = [*notes, *_note(without_repeats(entries)), *asked]
    if count_tokens(extended) <= budget:
        return extended

    room = budget * merged_share - PER_MESSAGE - count_tokens(asked)
    entries = without_repeats([entry for note in notes for entry in _entries_of(note)] + entries)
    kept = fit(entries, lambda kept: text_tokens(write_note(kept)) <= room, mentioned)
    return [*_note(kept), *asked] if kept else []


def closing_words(turns: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The last sentence of the last reply, which may ask without a question mark."""
    return _reply("".join(last_sentence(m.text) for m in turns[-1:] if m.type == "ai"))


def tokens_in_note(messages: Sequence[AnyMessage]) -> int:
    """About how many they would add to one."""
    return text_tokens(write_note(_entries_in(messages, set(), 0)).removeprefix(HEADER))


def _entries_in(messages: Sequence[AnyMessage], mentioned: Set[str], bulky: float) -> list[Entry]:
    entries: list[Entry] = []
    for are_notes, run in groupby(messages, is_note):
        if are_notes:
            entries += (entry for note in run for entry in _entries_of(note))
        else:
            new = list(read_entries(list(map(to_message, run))))
            entries += (
                without_minor(new, mentioned) if text_tokens(write_note(new)) > bulky else new
            )
    return entries


def _reply(text: str) -> list[AnyMessage]:
    return [AIMessage(text, additional_kwargs={"lc_source": "pin"})] if text else []


def _note(entries: Sequence[Entry]) -> list[AnyMessage]:
    if not entries:
        return []
    note = HumanMessage(
        write_note(entries),
        additional_kwargs={"lc_source": "pin"},
        # What the text says and no more, so that a merge need not parse it. No model is sent this.
        response_metadata={"entries": [list(entry) for entry in entries]},
    )
    return [note]


def _entries_of(note: AnyMessage) -> list[Entry]:
    entries = [Entry(*entry) for entry in note.response_metadata.get("entries", ())]
    if write_note(entries) == note.text:
        return entries
    # Someone edited the note, or stored only its text. The text counts, and it stays data.
    text = note.text.partition("\n")[2]
    return list(read_entries([Message("", "tool", text, name="notes")]))
