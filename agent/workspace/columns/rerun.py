"""Saying a column's lines again, under the settings that it has now.

The thread is copied before it is emptied. That old run stays until each of its answers has been
replaced, and until then the visitor can bring it back.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from ...models.failures import explain
from ...models.providers import ModelChoice
from ...problems import Problem
from ...sandbox.hooks import sandboxed_hooks
from ..database.ledger import Turn, Unsent
from ..database.memory import Memory
from ..turns.queue import ordered_id
from ..turns.request import MemoryKind
from ..turns.sending import check_sendable, discard, send, unsent
from ..turns.workspace import Workspace
from . import playback
from .workbench import editing


def say_again(workspace: Workspace, key: str, model: ModelChoice) -> bool:
    """Empty the thread and send its lines again. Return whether there was anything to send.

    A scenario that has not begun is played.
    """
    workspace.pause()
    # The second lock keeps another tab's message from landing between the copy and the erasure.
    with editing(workspace) as workbench, workspace.queue.changed:
        column = workbench.column(key)
        kind, thread = column.memory, column.thread
        # What cannot even start leaves the thread as it is.
        if column.has_code:
            sandboxed_hooks(column.code)
        _check_model(workspace, model)
        workspace.stop(kind, thread)
        turns = workspace.memory(kind).ledger.turns(thread)
        if not _is_all_ours(workspace.memory(kind), thread, turns):
            raise Problem(
                "Another program wrote to this thread, so it cannot be said again."
                " Write a new message, or give the column another thread_id."
            )
        requests = [
            replace(
                workbench.request(column, line.text, model),
                scripted=line.scripted,
                speaker=line.speaker,
            )
            for line in _lines(workspace, kind, thread)
        ]
        if requests:
            check_sendable(workspace, requests)
            old = _keep_and_clear(workspace, kind, thread, [c.thread for c in workbench.columns])
            send(workspace, *requests)
            discard(workspace, kind, old)  # Its unsent lines are in the thread again.
            workspace.erase_replaced_runs(kind, thread)
    if requests or workbench.position or not any(column.lines):
        return bool(requests)
    if model.is_offline:
        playback.play_to(workspace, len(workbench.rounds), model)
    else:
        playback.play(workspace, model)
    return True


def restore_old_run(workspace: Workspace, kind: MemoryKind, thread: str, old: str) -> None:
    """Put an old run back in its thread. The lines that it lacks are added as unsent."""
    workspace.pause()
    with editing(workspace) as workbench, workspace.queue.changed:
        workspace.stop(kind, thread)
        memory, runs = workspace.memory(kind), workspace.old_runs(kind)
        _check_kept(workspace, kind, thread, old)
        later = _without(_lines(workspace, kind, thread), runs.lines(old))
        newer = _keep_and_clear(workspace, kind, thread, [c.thread for c in workbench.columns])
        memory.copy(old, memory, thread)
        cause = Problem("It is not part of the run that was brought back.").to_data()
        for line in [*unsent(workspace, kind, old), *later]:
            message = Unsent(ordered_id(), line.text, line.speaker, line.scripted, cause)
            workspace.outbox.store(kind, thread, message)
        discard(workspace, kind, newer)
        workspace.erase_replaced_runs(kind, thread)


def erase_old_run(workspace: Workspace, kind: MemoryKind, thread: str, old: str) -> None:
    with workspace.queue.changed:
        _check_kept(workspace, kind, thread, old)
        workspace.erase(kind, old)


def _check_kept(workspace: Workspace, kind: MemoryKind, thread: str, old: str) -> None:
    """Refuse a click in a tab that still shows an old run which has gone."""
    if old not in workspace.old_runs(kind).needed(thread):
        raise Problem("That earlier run is no longer kept.")


def _check_model(workspace: Workspace, model: ModelChoice) -> None:
    try:
        workspace.model_for(model)
    except Exception as error:
        raise explain(error, model) from None


def _keep_and_clear(workspace: Workspace, kind: MemoryKind, thread: str, taken: list[str]) -> str:
    """Copy the thread to a new old run, then empty it. Return the old run's id."""
    memory = workspace.memory(kind)
    old = workspace.unused_thread(f"{thread}-old", taken)
    # It is recorded first, so that a copy which is cut off can be found and erased.
    workspace.old_runs(kind).assign(old, thread)
    try:
        with workspace.lock(kind, thread):
            memory.copy(thread, memory, old)
        for message in unsent(workspace, kind, thread):
            workspace.outbox.store(kind, old, message)
    except Exception:
        with suppress(Exception):
            workspace.erase(kind, old)
        raise
    workspace.clear(kind, thread)
    return old


def _lines(workspace: Workspace, kind: MemoryKind, thread: str) -> list[Turn | Unsent]:
    lines: list[Turn | Unsent] = [*workspace.memory(kind).ledger.turns(thread)]
    lines += unsent(workspace, kind, thread)
    return [line for line in lines if line.text]


def _without(lines: list[Turn | Unsent], known: Counter[str]) -> list[Turn | Unsent]:
    """Return the lines that are left when each known text is taken out once for each count."""
    seen: Counter[str] = Counter()
    left = []
    for line in lines:
        text = line.text or ""
        seen[text] += 1
        if seen[text] > known[text]:
            left.append(line)
    return left


def _is_all_ours(memory: Memory, thread: str, turns: list[Turn]) -> bool:
    head = memory.history().head(thread)
    return [turn.base for turn in turns] + [head] == [None] + [turn.head or head for turn in turns]
