"""The timeline's content: a row for each message and a column for each step, in bounded numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from ..analysis.matching import mentions
from ..analysis.timeline import Life
from ..approvals import written_calls
from ..checkpoints.decode import as_text
from ..middleware.values import Message, ToolCall
from ..values import Step

MOST_LABELLED_ROWS = 60
MOST_COLUMNS = 150
_MOST_THIN_ROWS = 300
_MOST_EDITS_IN_A_THIN_ROW = 10
_FEWEST_FOLDED_ROWS = 4
_TICKS = 12
_LABEL_CHARS = 90
_NAME_CHARS = 400
_MOST_NAMES = 20


class MessageRow(NamedTuple):
    life: Life
    """The life with its edits in the window. Its message has only the start of its text."""
    holds_fact: bool
    position: int
    """Its place among the window's messages, some of which may not be drawn."""


class StepColumn(NamedTuple):
    merged: range
    """The steps that share the column."""
    at: int
    """The one of them that a click opens."""
    heading: Step


@dataclass(frozen=True, slots=True)
class Picture:
    window: range
    """The steps that are drawn."""
    rows: list[MessageRow]
    message_count: int
    folded_count: int
    """The number of other messages, to which nothing happened in the window. They share a row."""
    columns: list[StepColumn]
    ticks: dict[int, int]
    """The turn that starts at some of the steps."""
    has_interrupts: bool

    @property
    def is_labelled(self) -> bool:
        return self.message_count <= MOST_LABELLED_ROWS


def picture_of(steps: Sequence[Step], lives: Sequence[Life], window: range, fact: str) -> Picture:
    """Return the picture of those `steps` that are in `window`, and of the `lives` during them."""
    drawn = [(life, bool(fact) and _ever_held(life, fact)) for life in lives]
    eventful = [(life, holds) for life, holds in drawn if holds or _has_event(life, window)]
    if len(drawn) - len(eventful) >= _FEWEST_FOLDED_ROWS:
        drawn = eventful
    return Picture(
        window=window,
        rows=_rows(drawn, window),
        message_count=len(drawn),
        folded_count=len(lives) - len(drawn),
        columns=_columns(steps, window),
        ticks=_ticks(steps, window),
        has_interrupts=any(step.interrupts for step in steps),
    )


def heading_of(step: Step) -> Step:
    """Return the step without its state. Its interrupts and errors become short texts."""
    interrupts = (written_calls([asked]) or as_text(asked) for asked in step.interrupts[:5])
    return replace(
        step,
        thread="",
        nodes=_shortened(step.nodes),
        before=(),
        after=(),
        fields_before={},
        fields_after={},
        returned=(),
        calls=None,
        store_writes=(),
        unfinished_calls=(),
        unfinished_store_writes=(),
        next_nodes=_shortened(step.next_nodes),
        interrupts=_shortened(list(interrupts)),
        errors=_shortened([as_text(error) for error in step.errors[:5]]),
    )


def _shortened(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(text[:_NAME_CHARS] for text in texts[:_MOST_NAMES])


def _ever_held(life: Life, fact: str) -> bool:
    return any(mentions(message.full_text, fact) for message in (life.message, *life.earlier))


def _has_event(life: Life, window: range) -> bool:
    return any(at in window for at in (life.arrived, life.left, *life.edited) if at is not None)


def _rows(drawn: Sequence[tuple[Life, bool]], window: range) -> list[MessageRow]:
    """Return a row for each message. Of very many, return an even sample of each kind."""
    holding = [at for at, (_, holds) in enumerate(drawn) if holds]
    changed = [at for at, (life, _) in enumerate(drawn) if life.message.summary or life.edited]
    positions: set[int] = set()
    for kind in (range(len(drawn)), holding, changed):
        positions.update(_thinned(kind, _MOST_THIN_ROWS))

    most_edits = MOST_COLUMNS if len(drawn) <= MOST_LABELLED_ROWS else _MOST_EDITS_IN_A_THIN_ROW
    rows = []
    for position in sorted(positions):
        life, holds = drawn[position]
        edits = _thinned([at for at in life.edited if at in window], most_edits)
        short = replace(life, message=_label_of(life.message), edited=list(edits), earlier=[])
        rows.append(MessageRow(short, holds, position))
    return rows


def _label_of(message: Message) -> Message:
    start = " ".join(message.full_text[:_LABEL_CHARS].split())
    # The label has the calls' text already. An empty call only says that there were some.
    calls = (ToolCall("", "", ""),) if message.tool_calls else ()
    return Message("", message.role, start, calls, summary=message.summary)


def _columns(steps: Sequence[Step], window: range) -> list[StepColumn]:
    def importance(at: int) -> tuple[bool, int]:
        return steps[at].unreadable, len(steps[at].before) - len(steps[at].after)

    width = ceil(len(window) / MOST_COLUMNS)
    columns = []
    for start in range(window.start, window.stop, width):
        merged = range(start, min(start + width, window.stop))
        at = max(merged, key=importance)
        columns.append(StepColumn(merged, at, heading_of(steps[at])))
    return columns


def _ticks(steps: Sequence[Step], window: range) -> dict[int, int]:
    firsts = [at for at in window if at == window.start or steps[at].turn != steps[at - 1].turn]
    return {at: steps[at].turn for at in _thinned(firsts, _TICKS)}


def _thinned(positions: Sequence[int], most: int) -> Sequence[int]:
    """Return at most `most` of the positions, evenly spaced."""
    return positions[:: max(ceil(len(positions) / most), 1)]
