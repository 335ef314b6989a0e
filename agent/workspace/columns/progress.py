"""How the turns that a thread holds line up with its scenario's lines."""

from dataclasses import dataclass

from ..database.ledger import Turn
from ..turns.workspace import Workspace
from .workbench import Column, Workbench


@dataclass(frozen=True, slots=True)
class ScriptedLine:
    position: int
    """The index of its round in `Workbench.rounds`."""
    column: Column
    text: str


@dataclass(frozen=True, slots=True)
class Progress:
    turns: list[Turn]
    due: list[ScriptedLine]
    """The lines that playing the workbench up to its position would leave in this thread."""
    played: dict[int, ScriptedLine]
    """Those lines by the turn that said each. The other turns are not from the scenario."""

    @property
    def is_whole(self) -> bool:
        """True if every line that is due has been said in this thread."""
        if len(self.played) == len(self.due):
            return True
        # A turn that fails before its first checkpoint gives its number to the next one.
        last = self.turns[-1] if self.turns else None
        is_unstarted = last is not None and last.status == "failed" and last.head == last.base
        return is_unstarted and self.due[-1] in self.played.values()


def progress(workspace: Workspace, workbench: Workbench, column: Column) -> Progress:
    due = _due_lines(workbench, column)
    turns = workspace.memory(column.memory).ledger.turns(column.thread)
    texts = [line.text for line in due]
    played = {}
    start = 0
    for turn in turns:
        if turn.scripted and turn.text in texts[start:]:
            index = texts.index(turn.text, start)
            played[turn.number] = due[index]
            start = index + 1
    return Progress(turns, due, played)


def _due_lines(workbench: Workbench, column: Column) -> list[ScriptedLine]:
    due = []
    for position, round_ in enumerate(workbench.rounds[: workbench.position]):
        if round_ is not None:
            for speaker in workbench.speakers(round_):
                if speaker.thread == column.thread:
                    due.append(ScriptedLine(position, speaker, speaker.lines[round_]))
        elif column.memory != "sqlite":
            due.clear()  # The restart emptied this memory.
    return due


def moments(workspace: Workspace, workbench: Workbench) -> list[tuple[int, ...]]:
    """Return every column's newest turn at each moment so far. 0 stands for no turn.

    If a restart emptied a column, the moments before the restart are left out.
    """
    # For each time, the turn that each column reached then, by the column's index.
    events: dict[tuple[int, int], dict[int, int]] = {}
    for index, column in enumerate(workbench.columns):
        thread = progress(workspace, workbench, column)
        for number, time in _times(thread, workbench.position).items():
            events.setdefault(time, {})[index] = number
    restart = emptied_at(workbench)
    if restart is not None:
        events.setdefault((restart, 0), {})

    found = []
    newest = dict.fromkeys(range(len(workbench.columns)), 0)
    for position, order in sorted(events):
        newest |= events[position, order]
        if restart is None or position >= restart:
            found.append(tuple(newest.values()))
    return found


def _times(thread: Progress, end: int) -> dict[int, tuple[int, int]]:
    """Give each turn's number a time: a position in the scenario, and an order within that."""
    # A typed turn has no position, so it goes just before the thread's next scripted turn.
    positions = {}
    next_scripted = end
    for turn in reversed(thread.turns):
        if line := thread.played.get(turn.number):
            next_scripted = line.position
            positions[turn.number] = line.position
        else:
            positions[turn.number] = next_scripted - 1

    times = {}
    previous, order = None, 0
    for turn in thread.turns:
        position = positions[turn.number]
        if position == previous:
            order += 1
        else:
            order = 0 if turn.number in thread.played else 1
        times[turn.number] = (position, order)
        previous = position
    return times


def emptied_at(workbench: Workbench) -> int | None:
    """Return the position of a restart that has been played and has emptied a column's memory."""
    if workbench.has_restarted and any(column.memory != "sqlite" for column in workbench.columns):
        return workbench.rounds.index(None)
    return None
