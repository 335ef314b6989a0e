"""A request as a list of pieces: its tools' definitions first, and then each of its messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...middleware.messages import compact_json
from ...middleware.tokens import message_tokens, tool_tokens
from ...middleware.values import Message
from ...values import ModelCall, Step
from ..cost import digest_of
from .bars import Bar, Part
from .edits import Edits


class Piece(NamedTuple):
    digest: int
    id: str
    tokens: int
    part: Part
    added: int = 0
    """How many of its tokens are added text. The others belong to `part`."""


@dataclass(frozen=True, slots=True)
class PreviousCall:
    """What is remembered of a call, to compare the next one with."""

    bar: Bar
    step_number: int
    reply_id: str
    pieces: list[Piece]
    starts: list[int]
    """Item n is a hash of the pieces 0 to n."""
    is_only_selected: bool
    sent: tuple[Message, ...] = ()
    tools: tuple[Any, ...] | None = None
    """These two only save work, and `Meter.copy` leaves them out."""


@dataclass(frozen=True, slots=True)
class PieceReader:
    """Cuts one call into pieces, and tells what was said from what was added."""

    call: ModelCall
    step: Step
    is_own_call: bool
    """Whether the step's own graph made the call, and not a subgraph of it."""
    edits: Edits
    count: Callable[[str], int]

    def read(self, previous: PreviousCall | None) -> tuple[list[Piece], int]:
        """Return the call's pieces, and how many of them repeat the previous call's."""
        sent, tools = self.call.sent, self.call.tools
        old_pieces, old_sent = (previous.pieces, previous.sent) if previous else ([], ())
        if previous and previous.tools is not None and previous.tools == tools:
            pieces = old_pieces[:1]
        else:
            pieces = [Piece(hash(compact_json(tools)), "", tool_tokens(tools, self.count), "tools")]

        if old_sent and pieces == old_pieces[:1] and sent[: len(old_sent)] == old_sent:
            new = map(self._piece, range(len(old_sent), len(sent)))
            return [*old_pieces, *new], len(old_pieces)

        known = dict(zip(map(id, old_sent), old_pieces[1:], strict=False))
        for at, message in enumerate(sent):
            piece = known.get(id(message))
            # A system message's part depends on its place.
            if piece is None or message.role == "system":
                piece = self._piece(at)
            pieces.append(piece)
        shared = _shared_start(pieces, old_pieces)
        return old_pieces[:shared] + pieces[shared:], shared

    def _piece(self, at: int) -> Piece:
        message = self.call.sent[at]
        digest, tokens = digest_of(message), message_tokens(message, self.count)
        added = 0
        if message.summary or self.edits.is_note(digest):
            added = tokens
        elif message.role == "system":
            added = self._added_to_system(at, tokens)
        elif message.role == "user" and not self.edits.was_stored(digest):
            added = self._added_to_user(message, tokens)
        return Piece(digest, message.id, tokens, _part_of(message), added)

    def _added_to_system(self, at: int, tokens: int) -> int:
        if any(earlier.role != "system" for earlier in self.call.sent[:at]):
            return tokens
        quoted = self.edits.fields_in(self.call.sent[at], self.step)
        return min(sum(self.count(text) for text, _ in quoted), tokens)

    def _added_to_user(self, message: Message, tokens: int) -> int:
        """Return the added tokens of a user's message that the state never had in this form."""
        if self.is_own_call:
            if self.call.purpose != "reply":
                return 0  # A side call has a prompt of its own making.
            stored = (m for m in reversed(self.step.before) if message.id in ("", m.id))
            said = next((m for m in stored if m.role == "user"), None)
            if said and said.text and said.text in message.text:
                return max(tokens - message_tokens(said, self.count), 0)
        # The recorder leaves an id only on a message that the call's own graph stores.
        if not message.id and any(map(self._is_stored, reversed(self.call.sent))):
            return tokens
        return 0

    def _is_stored(self, message: Message) -> bool:
        if message.role == "system":
            return False
        return bool(message.id) or self.edits.was_stored(digest_of(message))


def _part_of(message: Message) -> Part:
    """Return the part of a message's own text, as against any that was added."""
    if message.role == "system":
        return "system"
    return "tool_results" if message.role == "tool" else "messages"


def _shared_start(pieces: Sequence[Piece], others: Sequence[Piece]) -> int:
    for at, (piece, other) in enumerate(zip(pieces, others, strict=False)):
        if piece.digest != other.digest:
            return at
    return min(len(pieces), len(others))
