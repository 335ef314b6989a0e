"""Which messages `recall` sends as they are.

The window is worked out by going through the calls that the history has had, from the messages'
sizes alone. So every request finds the same cuts as the one before it did, and between two cuts
each request extends the last, which keeps the provider's cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..selector import Outline

CLEARED = "[cleared]"
CLEARED_TOKENS = 9
"""A message with that text has at most this many tokens, so a result this short is not cleared."""

# These are shares of the limit.
_TURNS_AFTER_CUT = 0.1
_LEAST_QUOTATION = 0.25
_LARGEST_QUOTATION = 0.7
# A turn's quotation stays in place until the next cut, and takes about this much of its budget.
_USUAL_QUOTATION = 0.12


@dataclass(slots=True, eq=False)
class Part:
    """Messages that stay or go together: an input, or an assistant's message with its results."""

    kind: Literal["input", "reply", "round"]
    turn: int
    start: int
    end: int
    tokens: int
    is_cleared: bool = False
    """Whether a placeholder stands for the input, or for each result."""


class CallSize(NamedTuple):
    turn: int
    tokens: int
    """The window's size when that call was made."""


class Window:
    """The parts that fit `limit` tokens, with room for a quotation of up to `budget`.

    `tasks` gives for each turn the one that it may be a part of, which is usually itself.
    """

    def __init__(
        self, outlines: Sequence[Outline], limit: int, budget: int, tasks: Sequence[int]
    ) -> None:
        self.parts: list[Part] = []
        self.calls: list[CallSize] = []
        """The calls since the last cut."""
        self.is_cut = False
        self.least_quotation = min(budget, int(limit * _LEAST_QUOTATION))
        self._largest_quotation = min(budget, int(limit * _LARGEST_QUOTATION))
        self._outlines, self._limit, self._tasks = outlines, limit, tasks
        self._tokens = 0

    def fill(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if part.kind != "input" and self.parts:
                self._prepare_call()
            self.parts.append(part)
            self._tokens += part.tokens
        self._prepare_call()

    def _prepare_call(self) -> None:
        """Note a model call at this point, after a cut if the window has outgrown its room."""
        turn = self.parts[-1].turn
        if self._tokens > self._room(turn):
            tokens = self._tokens
            self._cut(turn)
            if self._tokens < tokens:
                self.calls, self.is_cut = [], True
        self.calls.append(CallSize(turn, self._tokens))

    def _room(self, turn: int) -> float:
        """Return the tokens that the window may take in this call, beside its quotations."""
        if not self.is_cut:
            return self._limit
        if self.parts[-1].kind != "input":
            return self._limit - self.least_quotation
        turns = turn - self.calls[0].turn if self.calls else 0
        in_place = turns * self._largest_quotation * _USUAL_QUOTATION
        return self._limit - self._largest_quotation - in_place

    def _cut(self, turn: int) -> None:
        """Give up old turns, then tool results, old calls, earlier inputs and the last reply.

        Each step goes far enough to last for some calls.
        """
        task = self._tasks[turn]
        self._drop_turns(self._limit * _TURNS_AFTER_CUT, {turn, turn - 1, task, task - 1})
        room = self._limit - self.least_quotation
        if self._tokens <= room:
            return
        older = self._older_parts(turn)
        needed = self._tokens - sum(part.tokens for part in older)
        target = (needed + room) / 2
        for part in older:
            if part.kind == "round" and self._tokens > target:
                self._clear(part)
        if self._tokens <= room:
            return
        # The last reply before the current turn is the one that the user is answering.
        answered = next((part for part in reversed(older) if part.turn < task), None)
        for part in older:
            if part.kind != "input" and part is not answered and self._tokens > target:
                self._drop(part)
        inputs = [part for part in older if part.kind == "input"]
        for part in reversed(inputs):
            if self._tokens > (self._limit if part.turn == task else room):
                self._clear(part)
        needed_turns = {part.turn for part in set(self.parts).difference(older)}
        self._drop_turns(self._limit, {turn, *needed_turns})
        for part in older:
            if part.kind != "input" and self._tokens > self._limit:
                self._drop(part)

    def _older_parts(self, turn: int) -> list[Part]:
        """Return the parts that may give way: all but the current input and the newest round."""
        newest = next((part for part in reversed(self.parts) if part.kind != "input"), None)
        if newest and newest.kind == "reply" and newest.turn < turn:
            newest = None
        return [
            part
            for part in self.parts
            if part is not newest and (part.kind != "input" or part.turn < turn)
        ]

    def _drop_turns(self, target: float, spared: set[int]) -> None:
        """Drop whole turns, the oldest first."""
        kept, dropped = [], None
        for part in self.parts:
            is_due = self._tokens > target and part.turn not in spared
            if is_due or part.turn == dropped:
                self._tokens -= part.tokens
                dropped = part.turn
            else:
                kept.append(part)
        self.parts = kept

    def _drop(self, part: Part) -> None:
        if part in self.parts:
            self.parts.remove(part)
            self._tokens -= part.tokens

    def _clear(self, part: Part) -> None:
        first, *others = self._outlines[part.start : part.end]
        if part.kind == "input":
            tokens = CLEARED_TOKENS
        else:
            results = (outline for outline in others if outline.role == "tool")
            tokens = first.tokens + sum(min(result.tokens, CLEARED_TOKENS) for result in results)
        if tokens < part.tokens:
            self._tokens -= part.tokens - tokens
            part.tokens, part.is_cleared = tokens, True


def parts_of(outlines: Sequence[Outline], first: int, starts: Sequence[int]) -> list[Part]:
    """Return the parts from position `first` on. Turn 0 is what precedes the first input."""
    turn_at = {start: turn for turn, start in enumerate(starts, 1)}
    parts: list[Part] = []
    turn = 0
    for at, outline in enumerate(outlines[first:], first):
        turn = turn_at.get(at, turn)
        if outline.role == "assistant":
            parts.append(Part("reply", turn, at, at + 1, outline.tokens))
        elif at in turn_at or not parts:
            parts.append(Part("input", turn, at, at + 1, outline.tokens))
        else:
            part = parts[-1]
            part.end, part.tokens = at + 1, part.tokens + outline.tokens
            if outline.role == "tool" and part.kind == "reply":
                part.kind = "round"
    return parts
