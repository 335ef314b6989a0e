"""Saying a scenario's lines: step, play, and what if."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from ...models.providers import ModelChoice
from ..database.ledger import Turn, Unsent
from ..turns.sending import resend, send, unsent
from ..turns.workspace import Workspace
from .workbench import Column, Workbench, editing, load_workbench

PLAY_SECONDS = 6.0
MAX_PAUSE_SECONDS = 1.2


def step(workspace: Workspace, model: ModelChoice) -> bool:
    """Play the next round, if there is one. Lines that are still unsent go in its place."""
    with workspace.editing:
        with editing(workspace) as workbench:
            if behind := _behind(workspace, workbench):
                for column in behind:
                    resend(workspace, workbench.request(column, None, model))
                return True
            if workbench.is_finished:
                return False
            round_ = workbench.rounds[workbench.position]
            workbench.position += 1
            if round_ is None:
                workspace.restart()
                return True
            workbench.follow_changes(round_)
            requests = [
                workbench.request(s, s.lines[round_], model) for s in workbench.speakers(round_)
            ]
        send(workspace, *(replace(request, scripted=True) for request in requests))
    return True


def play_to(workspace: Workspace, position: int, model: ModelChoice) -> None:
    """Play that many rounds now."""
    for _ in range(position):
        if not step(workspace, model) or not _landed(workspace, model):
            return


def play(workspace: Workspace, model: ModelChoice, position: int | None = None) -> None:
    """Play to a position, or to the end, in the background and slowly enough to watch."""
    if (workbench := load_workbench(workspace)) is None:
        return
    end = min(position or len(workbench.rounds), len(workbench.rounds))
    pause = min(MAX_PAUSE_SECONDS, PLAY_SECONDS / max(len(workbench.rounds), 1))

    def play_rounds(stopped: threading.Event) -> None:
        while True:
            with workspace.editing:
                if stopped.is_set() or not step(workspace, model):
                    return
            now = _landed(workspace, model)
            if now is None or now.position >= end:
                return
            stopped.wait(pause)

    in_background(workspace, play_rounds)


def in_background(
    workspace: Workspace, work: Callable[[threading.Event], None]
) -> threading.Thread | None:
    """Unless something is playing already. `work` gets the event that Pause sets."""
    with workspace.editing:
        if workspace.playing:
            return None
        stopped = workspace.playing = threading.Event()

    def run() -> None:
        try:
            work(stopped)
        except Exception as error:
            logging.getLogger(__name__).warning("Play stopped: %s", type(error).__name__)
        finally:
            if workspace.playing is stopped:
                workspace.playing = None

    (thread := threading.Thread(target=run, name="play", daemon=True)).start()
    return thread


def fork(
    workspace: Workspace, column: Column, turn: int, policy: str, model: ModelChoice
) -> Column:
    """A new column that shares the history before `turn`, and says the rest under `policy`."""
    with editing(workspace) as workbench:
        original = next((s for s in workbench.columns if s.thread == column.thread), None)
        taken = [other.thread for other in workbench.columns]
        twin = Column(**column.model_dump(exclude={"key"}))
        # Before it is added, or it would take the memory of a column on the old thread id.
        twin.thread = workspace.unused_thread(column.thread, taken)
        workbench.add(twin, after=original)
        workbench.change(twin.key, policy=policy)
        later = workspace.memory(column.memory).ledger.turns(column.thread)
        size = workspace.size(column.memory, column.thread)
        workspace.check_room(column.memory, twin.thread, len(later), size)
        twin.thread = workspace.copy(column.memory, column.thread, taken, before_turn=turn)
    lines: list[Turn | Unsent] = [said for said in later if said.number >= turn]
    lines += unsent(workspace, column.memory, column.thread)
    requests = (
        replace(
            workbench.request(twin, said.text, model), scripted=said.scripted, speaker=said.speaker
        )
        for said in lines
        if said.text
    )
    send(workspace, *requests)
    return twin


def _behind(workspace: Workspace, workbench: Workbench) -> list[Column]:
    """A column for each thread with an unsent line, which the next one would overtake."""
    return [
        column
        for column in {column.thread: column for column in workbench.columns}.values()
        if any(
            line.text and line.scripted for line in unsent(workspace, column.memory, column.thread)
        )
    ]


def _landed(workspace: Workspace, model: ModelChoice) -> Workbench | None:
    """Wait for a round, and return the workbench unless a failure should stop the play."""
    workspace.queue.wait(None)
    workbench = load_workbench(workspace)
    if workbench is None or _behind(workspace, workbench):
        return None
    # Offline, a failure costs nothing and is what some scenarios are there to show.
    round_ = workbench.rounds[workbench.position - 1] if workbench.position else None
    speakers = [] if round_ is None else workbench.speakers(round_)
    speakers = [column for column in speakers if column.own_agent or not model.is_offline]
    turns = (workspace.memory(column.memory).ledger.last_turn(column.thread) for column in speakers)
    return workbench if all(turn and turn.status == "answered" for turn in turns) else None
