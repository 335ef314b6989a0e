"""Replacing and resetting the columns, without losing what the visitor made."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from .. import settings
from ..problems import Problem
from ..run.request import MemoryKind, check_text
from ..run.sending import discard, unsent
from ..run.workspace import Workspace
from .bench import LOADED_FILE, Bench, Seat, editing, load_bench, save_bench
from .files import MAX_USERS

Thread = tuple[MemoryKind, str]

_MAX_SET_ASIDE = 2 * MAX_USERS


def lay_out(workspace: Workspace, bench: Bench, *, only_typed: bool = False) -> list[str]:
    """Replace the bench, with its threads empty.

    A thread in the way that holds typed messages is moved, not lost. Returns those new ids.
    With `only_typed`, just the columns that were typed in since the last layout are set aside.
    """
    for seat in bench.seats:
        for line in filter(str.strip, seat.lines):
            check_text(line, settings.limits().message_chars)
    workspace.pause()
    with workspace.editing:
        old = load_bench(workspace)
        leaving = old.seats if old else []
        own = _own_columns(workspace, old) if old else []
        earlier = old.set_aside if old else []
        if only_typed:
            own, earlier = [s for s in own if not is_scripted(workspace, s.memory, s.thread)], []
        moved = _empty(workspace, bench.seats, leaving, spared=_threads(own))
        set_aside = [*earlier, *own][-_MAX_SET_ASIDE:]
        for seat in set_aside:
            seat.thread = moved.get((seat.memory, seat.thread), seat.thread)
            seat.lines, seat.changes, seat.origin = [], [], None
        if bench.is_from_file:
            save_bench(workspace, bench.model_copy(update={"position": 0}), LOADED_FILE)
        save_bench(workspace, bench.model_copy(update={"position": 0, "set_aside": set_aside}))
    return list(moved.values())


def reset(workspace: Workspace) -> list[str]:
    """Empty every column's thread and rewind. Returns where the typed threads went."""
    workspace.pause()
    with editing(workspace) as bench:
        moved = _empty(workspace, bench.seats)
        bench.position = 0
        bench.follow_changes(0)
    return list(moved.values())


def bring_back(workspace: Workspace) -> None:
    """Add the columns that were set aside, as many as fit."""
    with editing(workspace) as bench:
        bench.check_free_seat()
        while bench.set_aside and len(bench.seats) < MAX_USERS:
            seat = bench.set_aside.pop(0)
            taken = {
                other.thread: other.memory for other in bench.seats if other.origin is not None
            }
            if taken.get(seat.thread) == seat.memory:
                seat.thread = workspace.unused_thread(seat.thread, taken)
            elif seat.thread in taken:
                # Its thread is in another memory, and one id cannot show both.
                old, seat.thread = seat.thread, _copy(workspace, seat.memory, seat.thread, taken)
                workspace.erase(seat.memory, old)
            bench.add(back := Seat(**seat.model_dump(exclude={"key"})))
            bench.change(back.key, thread=back.thread)


def remove(workspace: Workspace, key: str) -> None:
    """Remove a user, and erase the thread unless another column is on it."""
    with editing(workspace) as bench:
        seat = bench.seat(key)
        if len(bench.seats) == 1:
            raise Problem("The last user cannot be deleted. Reset the thread instead.")
        bench.seats.remove(seat)
        bench.own_memories.pop(key, None)
        if all(other.thread != seat.thread for other in bench.seats):
            workspace.erase(seat.memory, seat.thread)


def transplant(source: Workspace, target: Workspace) -> list[str]:
    """Lay out one workspace's bench in another, with all that has been said on it."""
    source.pause()
    source.settle()
    with source.editing:
        bench = load_bench(source)
        assert bench is not None
        threads = _threads(bench.seats)
        for kind, thread in threads:
            size = sum(source.size(*other) for other in threads if other[0] == kind)
            target.check_room(kind, target.unused_thread(thread), more_bytes=size)
        kept = lay_out(target, bench)
        for kind, thread in threads:
            source.memory(kind).copy(thread, target.memory(kind), thread)
            _copy_unsent(source, kind, thread, target, thread)
        with editing(target) as laid_out:
            laid_out.position = bench.position
    return kept


def is_scripted(workspace: Workspace, kind: MemoryKind, thread: str) -> bool:
    """Whether all of it can be played again: nothing typed, and nothing from another program."""
    if any(job.request.text and not job.request.scripted for job in workspace.queue.jobs(thread)):
        return False
    if any(message.text and not message.scripted for message in unsent(workspace, kind, thread)):
        return False
    memory, end = workspace.memory(kind), None
    for turn in memory.ledger.turns(thread):
        if not turn.scripted or turn.base != end:
            return False
        end = turn.head or memory.history().head(thread)
    return end == memory.history().head(thread)


def _own_columns(workspace: Workspace, bench: Bench) -> list[Seat]:
    """Those that the visitor added, changed or typed in: the menu cannot open them again."""
    scenario = Bench.named(bench.source, bench.language) if bench.source else None
    scenario = scenario or (load_bench(workspace, LOADED_FILE) if bench.is_from_file else None)
    given = [_settings(seat) for seat in scenario.seats] if scenario else []
    return [
        seat
        for seat in bench.seats
        if _settings(seat) not in given or not is_scripted(workspace, seat.memory, seat.thread)
    ]


def _settings(seat: Seat) -> object:
    return seat.model_dump(exclude={"key", "policy"} if seat.changes else {"key"})


def _threads(seats: Iterable[Seat]) -> list[Thread]:
    return list(dict.fromkeys((seat.memory, seat.thread) for seat in seats))


def _empty(
    workspace: Workspace,
    seats: Sequence[Seat],
    leaving: Sequence[Seat] = (),
    spared: Sequence[Thread] = (),
) -> dict[Thread, str]:
    """Empty the seats' threads, all or none, and say where the typed ones were moved.

    The threads of `leaving` are erased too, unless they are `spared`.
    """
    needed, threads = _threads(seats), _threads([*seats, *leaving])
    for _, thread in threads:
        workspace.queue.stop(thread)
    for kind, thread in threads:
        workspace.stop(kind, thread)
    typed = [place for place in threads if not is_scripted(workspace, *place)]
    moved: dict[Thread, str] = {}
    try:
        for kind, thread in (place for place in typed if place in needed):
            moved[kind, thread] = _copy(workspace, kind, thread, (t for _, t in threads))
    except Exception:
        with suppress(Exception):
            for (kind, _), name in moved.items():
                workspace.erase(kind, name)
        raise
    for place in threads:
        if place in needed or place not in (*typed, *spared):
            workspace.erase(*place)
        else:
            discard(workspace, *place, lambda message: message.scripted)
    return moved


def _copy(workspace: Workspace, kind: MemoryKind, thread: str, taken: Iterable[str]) -> str:
    name = workspace.copy(kind, thread, taken)
    _copy_unsent(workspace, kind, thread, workspace, name)
    return name


def _copy_unsent(
    source: Workspace, kind: MemoryKind, thread: str, target: Workspace, name: str
) -> None:
    for message in unsent(source, kind, thread):
        if message.text:
            target.memory(kind).ledger.save_unsent(name, message)
    target.back_up(kind, name)
