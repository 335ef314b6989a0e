"""How the turns that a thread holds line up with its scenario's lines."""

from dataclasses import dataclass

from ..run.workspace import Workspace
from ..storage.ledger import Turn
from .bench import Bench, Seat


@dataclass(frozen=True, slots=True)
class Line:
    beat: int
    seat: Seat
    text: str


@dataclass(frozen=True, slots=True)
class Progress:
    turns: list[Turn]
    due: list[Line]
    """What playing the bench up to its position would leave in this thread."""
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


def progress(workspace: Workspace, bench: Bench, seat: Seat) -> Progress:
    due: list[Line] = []
    for beat, round_ in enumerate(bench.beats[: bench.position]):
        if round_ is None:
            due = due if seat.memory == "sqlite" else []
            continue
        speakers = (other for other in bench.speakers(round_) if other.thread == seat.thread)
        due += (Line(beat, other, other.lines[round_]) for other in speakers)
    turns = workspace.memory(seat.memory).ledger.turns(seat.thread)
    played, start = {}, 0
    for turn in turns:
        matches = (at for at in range(start, len(due)) if due[at].text == turn.text)
        if turn.scripted and (at := next(matches, None)) is not None:
            played[turn.number], start = due[at], at + 1
    return Progress(turns, due, played)


def moments(workspace: Workspace, bench: Bench) -> list[tuple[int, ...]]:
    """The newest turn of every column, at each moment that can still be shown. 0 is no turn.

    What came before a restart cannot be shown if the restart emptied a column.
    """
    events: dict[tuple[int, int], dict[int, int]] = {}
    for column, seat in enumerate(bench.seats):
        thread = progress(workspace, bench, seat)
        # A typed turn has no beat, so it goes just before its thread's next scripted one.
        beats, beat = [], bench.position
        for turn in reversed(thread.turns):
            line = thread.played.get(turn.number)
            beat = line.beat if line else beat
            beats.append(beat if line else beat - 1)
        order, previous = 0, None
        for turn, beat in zip(thread.turns, reversed(beats), strict=True):
            order = order + 1 if beat == previous else int(turn.number not in thread.played)
            events.setdefault((beat, order), {})[column] = turn.number
            previous = beat
    earliest = emptied_at(bench)
    if earliest is not None:
        events.setdefault((earliest, 0), {})
    found: list[tuple[int, ...]] = []
    shown = dict.fromkeys(range(len(bench.seats)), 0)
    for when in sorted(events):
        shown |= events[when]
        if earliest is None or when[0] >= earliest:
            found.append(tuple(shown.values()))
    return found


def emptied_at(bench: Bench) -> int | None:
    """The beat of a restart that has been played and has emptied a column's memory."""
    is_emptied = bench.has_restarted and any(seat.memory != "sqlite" for seat in bench.seats)
    return bench.beats.index(None) if is_emptied else None
