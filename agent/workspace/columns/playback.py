"""Playing a scenario's lines: Step and Play."""

import logging
import threading
from dataclasses import replace

from ... import settings
from ...models.providers import ModelChoice
from ...sandbox.faults import CodeProblem
from ...sandbox.hooks import sandboxed_hooks
from ..turns.sending import resend, send, unsent
from ..turns.workspace import Workspace
from .workbench import Column, Workbench, editing, load_workbench

PLAY_SECONDS = 6.0
MAX_PAUSE_SECONDS = 1.2


def step(workspace: Workspace, model: ModelChoice) -> bool:
    """Play the next round, and return False if there is none. Unsent lines go in its place."""
    with editing(workspace) as workbench:
        if behind := _columns_behind(workspace, workbench):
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
        requests = []
        for column in workbench.speakers(round_):
            request = workbench.request(column, column.lines[round_], model)
            # Hooks that share a Store take turns, so that a scenario always plays the same.
            in_order = column.may_use_store and not column.own_agent
            requests.append(replace(request, scripted=True, may_answer=True, in_order=in_order))
        send(workspace, *requests)  # If this raises, the new position is not saved.
    return True


def play_to(workspace: Workspace, rounds: int, model: ModelChoice) -> None:
    """Play that many rounds now."""
    for _ in range(rounds):
        if not step(workspace, model) or not _wait_for_round(workspace, model):
            return


def play(workspace: Workspace, model: ModelChoice, position: int | None = None) -> None:
    """Play to a position, or to the end, in the background and slowly enough to watch."""
    with workspace.editing:
        workbench = load_workbench(workspace)
        if workbench is None or workspace.playing:
            return
        paused = workspace.playing = threading.Event()
    rounds = len(workbench.rounds)
    end = min(position or rounds, rounds)
    delay = min(MAX_PAUSE_SECONDS, PLAY_SECONDS / max(rounds, 1))

    def run() -> None:
        try:
            while True:
                with workspace.editing:
                    if paused.is_set() or not step(workspace, model):
                        return
                played = _wait_for_round(workspace, model)
                if played is None or played.position >= end:
                    return
                paused.wait(delay)
        except Exception as error:
            logging.getLogger(__name__).warning("Play stopped: %s", type(error).__name__)
        finally:
            if workspace.playing is paused:
                workspace.playing = None

    threading.Thread(target=run, name="play", daemon=True).start()


def catch_up(workspace: Workspace, position: int, model: ModelChoice) -> None:
    """Play from the start to a position: at once offline, and otherwise in the background."""
    if model.is_offline:
        play_to(workspace, position, model)
    elif position:
        play(workspace, model, position)


def _columns_behind(workspace: Workspace, workbench: Workbench) -> list[Column]:
    """Return a column for each thread with an unsent line, which the next line would overtake.

    Nobody waits for code that does not load. Its lines gather as unsent, and Run says them all.
    """
    by_thread = {column.thread: column for column in workbench.columns}
    return [
        column
        for column in by_thread.values()
        if any(turn.scripted for turn in unsent(workspace, column.memory, column.thread))
        and not _has_broken_code(column)
    ]


def _has_broken_code(column: Column) -> bool:
    try:
        if column.has_code and settings.may_run_code():
            sandboxed_hooks(column.code)
    except CodeProblem:
        return True
    return False


def _wait_for_round(workspace: Workspace, model: ModelChoice) -> Workbench | None:
    """Wait for the round's turns. Return the workbench, or None if a failure should stop Play."""
    workspace.queue.wait(None)
    workbench = load_workbench(workspace)
    if workbench is None or _columns_behind(workspace, workbench):
        return None
    round_ = workbench.rounds[workbench.position - 1] if workbench.position else None
    if round_ is None:
        return workbench
    for column in workbench.speakers(round_):
        # Offline, a failure costs nothing and is what some scenarios are there to show.
        if model.is_offline and not column.own_agent:
            continue
        if _has_broken_code(column):
            continue
        turn = workspace.memory(column.memory).ledger.last_turn(column.thread)
        if turn is None or turn.status not in ("answered", "paused"):
            return None
    return workbench
