"""What a thread's steps did to its messages, as far as that explains a later call."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...checkpoints.diff import changes
from ...checkpoints.steps import REQUEST_FIELDS
from ...middleware.values import Message
from ...values import INPUT_NODE, Change, Step
from ..authors import arrivals, is_merged
from ..cost import digest_of, shared_start
from ..fields import lines_of
from ..reasons import rewriter_of

# A shorter text, such as a name or a mode, fills a blank in a prompt and is no summary.
_SENTENCE = re.compile(r"(?:\S+\s+){3}\S|[\u0e00-\u9fff]{8}")


class Edit(NamedTuple):
    step_number: int
    node: str | None
    """This is `None` if the data cannot tell which node acted."""


class Edits:
    """Takes a line of steps in order. It keeps ids and digests, and no text."""

    def __init__(self) -> None:
        self.step_number = 0
        self._stored: set[int] = set()
        """The digest of every message that was ever stored."""
        self._notes: set[int] = set()
        self._by_message: dict[str | int, Edit] = {}
        """The last removal, edit or insertion of a message, under its id and under its digest."""
        self._by_field: dict[str, Edit] = {}

    def copy(self) -> "Edits":
        other = Edits()
        other.step_number = self.step_number
        other._stored, other._notes = set(self._stored), set(self._notes)
        other._by_message, other._by_field = dict(self._by_message), dict(self._by_field)
        return other

    def begin(self, step: Step) -> list[Change]:
        """Note the messages that a step stored, since its own calls may have been sent them."""
        self.step_number += 1
        changed = changes(step.before, step.after)
        self._stored.update(digest_of(change.after) for change in changed if change.after)
        if any(change.kind == "removed" for change in changed):
            added = [change.message for change in changed if change.kind == "added"]
            notes = (entry for entry in arrivals(step, added) if entry.origin == "note")
            self._notes.update(digest_of(entry.message) for entry in notes)
        return changed

    def end(self, step: Step, changed: Sequence[Change]) -> None:
        """Note what the step changed, which only later calls can have seen."""
        for write in step.returned:
            if write.node != INPUT_NODE:
                self._by_field[write.field] = Edit(self.step_number, write.node)
        if step.after[: len(step.before)] == step.before:
            return
        rewritten = [change.before for change in changed if change.before]
        node = None if is_merged(step) else rewriter_of(step, rewritten).node
        edit = Edit(self.step_number, node)
        # An inserted or a moved message shows only where the survivors first leave their order.
        removed = {change.message.id for change in changed if change.kind == "removed"}
        survivors = [message for message in step.before if message.id not in removed]
        at = shared_start(step.after, survivors)
        displaced = [survivors[at], *step.after[at : at + 1]] if at < len(survivors) else []
        for message in (*rewritten, *displaced):
            self._by_message[digest_of(message)] = edit
            if message.id:
                self._by_message[message.id] = edit

    def was_stored(self, digest: int) -> bool:
        return digest in self._stored

    def is_note(self, digest: int) -> bool:
        """Return whether a node stored that message in the place of older ones."""
        return digest in self._notes

    def of_message(self, message_id: str, digest: int) -> Edit | None:
        return self._by_message.get(message_id) or self._by_message.get(digest)

    def of_request(self) -> Edit | None:
        """Return the last write to a field that stands for the model's input."""
        edits = [self._by_field[name] for name in REQUEST_FIELDS if name in self._by_field]
        return max(edits, key=lambda edit: edit.step_number, default=None)

    def fields_in(self, prompt: Message, step: Step) -> Iterator[tuple[str, Edit]]:
        """Yield each text that a node stored in a field, and that the system prompt quotes."""
        for name, edit in self._by_field.items():
            if name in REQUEST_FIELDS:
                continue
            for text in dict.fromkeys(lines_of(step.fields_before.get(name))):
                if len(text) < len(prompt.text) and text in prompt.text and _SENTENCE.search(text):
                    yield text, edit
