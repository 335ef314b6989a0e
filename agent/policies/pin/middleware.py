"""Middleware that compacts old turns into notes of their facts, with no model call."""

from collections.abc import Sequence
from typing import Annotated

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from ...messages import to_message
from ...problems import Sentence
from ...tokens import PER_MESSAGE, count_tokens, text_tokens
from ...values import Message
from ..rewriter import HistoryRewriter, turn_starts
from ..rule import TOKENS, Call, Count, Option, Rule
from .budget import fit, without_minor
from .note import write_note
from .records import Entry, last_question, read_entries, without_repeats, words

# A provider's cache ends at the first changed message, so a note this large is left as it is.
_FULL_NOTE_TOKENS = 60
# Merged notes leave room, or every later batch would rewrite them.
_SHARE_AFTER_MERGE = 0.8
# A batch that would take more of the budget than this leaves out its minor details.
_BULKY_SHARE = 0.15
_QUESTION_SHARE = 0.2


class Pin(Rule):
    kind = "pin"
    description = Sentence(
        "Past that many tokens, old turns become a note of their facts. No model call."
    )
    position = 5
    sweep = ("budget",)

    tokens: Annotated[Count, TOKENS] = 100
    budget: Annotated[Count, Option(Sentence("Budget"))] = 1000

    def constructor(self) -> Call:
        return Call(PinFactsMiddleware, **self.options)

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        starts = [at for at, m in enumerate(seen) if m.role == "user" and not m.summary]
        finished = (m for m in seen[: max(starts, default=0)] if m.role != "system")
        return Sentence(
            "tokens in finished turns: {value}, and it waits for over {limit}",
            value=count_tokens(m for m in finished if not m.summary or m.role == "assistant"),
            limit=self.tokens,
        )


class PinFactsMiddleware(HistoryRewriter):
    """Replace finished turns by a note of what users stated and what tools returned.

    A batch starts when the finished turns pass `tokens`. The notes hold at most `budget` tokens
    in all. The current turn, system messages and other middleware's summaries stay as they are.
    """

    def __init__(self, *, tokens: int = 100, budget: int = 1000) -> None:
        if tokens < 1 or budget < 1:
            raise ValueError("tokens and budget must be at least 1")
        self.tokens = tokens
        self.budget = budget

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        current = (turn_starts(messages) or [0])[-1]
        head: list[AnyMessage] = []
        notes: list[AnyMessage] = []
        batch: list[Message] = []
        for original in messages[:current]:
            message = to_message(original)
            if message.summary == "pin" and message.role != "assistant":
                notes.append(original)
            elif message.summary == "summarization" or message.role == "system":
                head.append(original)
            else:
                batch.append(message)
        if count_tokens(batch) <= self.tokens:
            return None
        return [*head, *self._compact(notes, batch, messages[current]), *messages[current:]]

    def _compact(
        self, notes: list[AnyMessage], batch: list[Message], request: AnyMessage
    ) -> list[AnyMessage]:
        entries = list(read_entries(batch))
        spoken = [request.text, *(message.text for message in batch if message.role != "tool")]
        mentioned = set(words(" ".join(spoken)))
        if text_tokens(write_note(entries)) > self.budget * _BULKY_SHARE:
            entries = without_minor(entries, mentioned)
        question = last_question(batch)
        if text_tokens(question) > self.budget * _QUESTION_SHARE:
            question = ""
        # It is a message of its own, so the next batch can move it and leave the notes as they are.
        asked = [AIMessage(question, additional_kwargs={"lc_source": "pin"})] if question else []
        if notes and count_tokens(notes[-1:]) < _FULL_NOTE_TOKENS:
            entries = _entries_of(notes.pop()) + entries
        extended = [*notes, *_note(without_repeats(entries))]
        if count_tokens([*extended, *asked]) <= self.budget:
            return [*extended, *asked] if extended else []

        room = self.budget * _SHARE_AFTER_MERGE - PER_MESSAGE - count_tokens(asked)
        entries = without_repeats(
            [entry for note in notes for entry in _entries_of(note)] + entries
        )
        kept = fit(entries, lambda kept: text_tokens(write_note(kept)) <= room, mentioned)
        return [*_note(kept), *asked] if kept else []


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
