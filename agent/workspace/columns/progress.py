"""How the turns that a thread holds line up with its scenario's lines."""

from dataclasses import dataclass

from ..database.ledger import Turn
from ..turns.workspace import Workspace
from .workbench import Column, Workbench


@dataclass(frozen=True, slots=True)
class Line:
    position: int
    column: Column
    text: str


@dataclass(frozen=True, slots=True)
class Progress:
    turns: list[Turn]
    due: list[Line]
    """What playing the workbench up to its position would leave in this thread."""
    played: dict[int, Line]
    """By turn number. The other turns were typed, or said for another column."""

    @property
    def is_whole(self) -> bool:
        """Whether every line that is due has been said here."""
        if len(self.played) == len(self.due):
            return True
        # A turn that fails before its first checkpoint gives its number to the next one.
        last = self.turns[-1] if self.turns else None
        is_unstarted = last is not None and last.status == "failed" and last.head == last.base
        return is_unstarted and self.due[-1] in self.played.values()


def progress(workspace: Workspace, workbench: Workbench, column: Column) -> Progress:
    due: list[Line] = []
    for position, round_ in enumerate(workbench.rounds[: workbench.position]):
        if round_ is None:
            due = due if column.memory == "sqlite" else []
            continue
        speakers = (other for other in workbench.speakers(round_) if other.thread == column.thread)
        due += (Line(position, other, other.lines[round_]) for other in speakers)
    turns = workspace.memory(column.memory).ledger.turns(column.thread)
    played, start = {}, 0
    for turn in turns:
        matches = (at for at in range(start, len(due)) if due[at].text == turn.text)
        if turn.scripted and (at := next(matches, None)) is not None:
            played[turn.number], start = due[at], at + 1
    return Progress(turns, due, played)


def moments(workspace: Workspace, workbench: Workbench) -> list[tuple[int, ...]]:
    """The newest turn of every column, at each moment that can still be shown. 0 is no turn.

    What came before a restart cannot be shown if the restart emptied a column.
    """
    events: dict[tuple[int, int], dict[int, int]] = {}
    for at, column in enumerate(workbench.columns):
        thread = progress(workspace, workbench, column)
        # A typed turn has no position, so it goes just before its thread's next scripted one.
        positions, position = [], workbench.position
        for turn in reversed(thread.turns):
            line = thread.played.get(turn.number)
            position = line.position if line else position
            positions.append(position if line else position - 1)
        order, previous = 0, None
        for turn, position in zip(thread.turns, reversed(positions), strict=True):
            order = order + 1 if position == previous else int(turn.number not in thread.played)
            events.setdefault((position, order), {})[at] = turn.number
            previous = position
    earliest = emptied_at(workbench)
    if earliest is not None:
        events.setdefault((earliest, 0), {})
    found: list[tuple[int, ...]] = []
    shown = dict.fromkeys(range(len(workbench.columns)), 0)
    for when in sorted(events):
        shown |= events[when]
        if earliest is None or when[0] >= earliest:
            found.append(tuple(shown.values()))
    return found


def emptied_at(workbench: Workbench) -> int | None:
    """The position of a restart that has been played and has emptied a column's memory."""
    is_emptied = workbench.has_restarted and any(
        column.memory != "sqlite" for column in workbench.columns
    )
    return workbench.rounds.index(None) if is_emptied else None
