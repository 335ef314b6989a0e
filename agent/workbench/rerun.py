"""Saying a column's lines again, under the settings that it has now."""

from dataclasses import replace

from ..models.providers import ModelChoice
from ..problems import Problem
from ..run.sending import check_sendable, send, unsent
from ..run.workspace import Workspace
from ..sandbox.hooks import sandboxed_hooks
from ..storage.ledger import Turn, Unsent
from ..storage.memory import Memory
from . import playback
from .workbench import editing


def say_again(workspace: Workspace, key: str, model: ModelChoice) -> bool:
    """Empty the thread and send its lines again. Says whether there was anything to send.

    A scenario that has not begun is played.
    """
    workspace.pause()
    with editing(workspace) as workbench:
        column = workbench.column(key)
        kind, thread = column.memory, column.thread
        if column.has_code:
            sandboxed_hooks(column.code)  # Code that does not load must not cost the thread.
        workspace.stop(kind, thread)
        turns = workspace.memory(kind).ledger.turns(thread)
        if not _is_all_ours(workspace.memory(kind), thread, turns):
            raise Problem(
                "Another program wrote to this thread, so it cannot be said again."
                " Write a new message, or give the column another thread_id."
            )
        lines: list[Turn | Unsent] = [*turns, *unsent(workspace, kind, thread)]
        requests = [
            replace(
                workbench.request(column, s.text, model), scripted=s.scripted, speaker=s.speaker
            )
            for s in lines
            if s.text
        ]
        check_sendable(workspace, requests)
        workspace.erase(kind, thread)
        send(workspace, *requests)
    if requests or workbench.position or not any(column.lines):
        return bool(requests)
    if model.is_offline:
        playback.play_to(workspace, len(workbench.rounds), model)
    else:
        playback.play(workspace, model)
    return True


def _is_all_ours(memory: Memory, thread: str, turns: list[Turn]) -> bool:
    head = memory.history().head(thread)
    return [turn.base for turn in turns] + [head] == [None] + [turn.head or head for turn in turns]
