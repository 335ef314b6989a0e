"""Saying a scenario's lines: step, play, and what if."""

import logging
import threading
from dataclasses import replace

from ..models.providers import ModelChoice
from ..run.sending import retry, send, unsent
from ..run.workspace import Workspace
from .bench import Bench, Seat, editing, load_bench

PLAY_SECONDS = 6.0
MAX_PAUSE_SECONDS = 1.2


def step(workspace: Workspace, model: ModelChoice) -> bool:
    """Play the next beat, if there is one. Lines that are still unsent go in its place."""
    with workspace.editing:
        with editing(workspace) as bench:
            if behind := _behind(workspace, bench):
                for seat in behind:
                    retry(workspace, bench.request(seat, None, model), finish=False)
                return True
            if bench.is_finished:
                return False
            beat = bench.beats[bench.position]
            bench.position += 1
            if beat is None:
                workspace.restart()
                return True
            bench.follow_changes(beat)
            requests = [bench.request(s, s.lines[beat], model) for s in bench.speakers(beat)]
        send(workspace, *(replace(request, scripted=True) for request in requests))
    return True


def play_to(workspace: Workspace, position: int, model: ModelChoice) -> None:
    """Play that many beats now."""
    for _ in range(position):
        if not step(workspace, model) or not _landed(workspace, model):
            return


def play(workspace: Workspace, model: ModelChoice, position: int | None = None) -> None:
    """Play to a position, or to the end, in the background and slowly enough to watch."""
    with workspace.editing:
        bench = load_bench(workspace)
        if bench is None or workspace.playing:
            return
        stopped = workspace.playing = threading.Event()
    end = min(position or len(bench.beats), len(bench.beats))
    pause = min(MAX_PAUSE_SECONDS, PLAY_SECONDS / max(len(bench.beats), 1))

    def run() -> None:
        try:
            while True:
                with workspace.editing:
                    if stopped.is_set() or not step(workspace, model):
                        return
                now = _landed(workspace, model)
                if now is None or now.position >= end:
                    return
                stopped.wait(pause)
        except Exception as error:
            logging.getLogger(__name__).warning("Play stopped: %s", type(error).__name__)
        finally:
            if workspace.playing is stopped:
                workspace.playing = None

    threading.Thread(target=run, name="play", daemon=True).start()


def fork(workspace: Workspace, seat: Seat, turn: int, policy: str, model: ModelChoice) -> Seat:
    """A new column that shares the history before `turn`, and says the rest under `policy`."""
    with editing(workspace) as bench:
        original = next((s for s in bench.seats if s.thread == seat.thread), None)
        taken = [other.thread for other in bench.seats]
        twin = Seat(**seat.model_dump(exclude={"key"}))
        # Before it is seated, or it would take the memory of a column on the old thread id.
        twin.thread = workspace.unused_thread(seat.thread, taken)
        bench.add(twin, after=original)
        bench.change(twin.key, policy=policy)
        later = workspace.memory(seat.memory).ledger.turns(seat.thread)
        size = workspace.size(seat.memory, seat.thread)
        workspace.check_room(seat.memory, twin.thread, len(later), size)
        twin.thread = workspace.copy(seat.memory, seat.thread, taken, before_turn=turn)
    requests = (
        replace(bench.request(twin, said.text, model), scripted=said.scripted, speaker=said.speaker)
        for said in later
        if said.number >= turn
    )
    send(workspace, *requests)
    return twin


def _behind(workspace: Workspace, bench: Bench) -> list[Seat]:
    """A seat for each thread with an unsent line, which the next one would overtake."""
    return [
        seat
        for seat in {seat.thread: seat for seat in bench.seats}.values()
        if any(line.text and line.scripted for line in unsent(workspace, seat.memory, seat.thread))
    ]


def _landed(workspace: Workspace, model: ModelChoice) -> Bench | None:
    """Wait for a beat, and return the bench unless a failure should stop the play."""
    workspace.queue.wait(None)
    bench = load_bench(workspace)
    if bench is None or _behind(workspace, bench):
        return None
    # Offline, a failure costs nothing and is what some scenarios are there to show.
    beat = bench.beats[bench.position - 1] if bench.position else None
    speakers = [] if beat is None or model.is_offline else bench.speakers(beat)
    turns = (workspace.memory(seat.memory).ledger.last_turn(seat.thread) for seat in speakers)
    return bench if all(turn and turn.status == "answered" for turn in turns) else None
