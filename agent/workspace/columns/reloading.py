"""Loading the user's agent again, and saying its lines again beside the old run."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from ...models.providers import ModelChoice
from ...problems import Problem
from ...user_agent.loading import reload
from ...user_agent.store import empty_store
from ..database.ledger import Turn, Unsent
from ..turns.queue import ordered_id
from ..turns.request import Request
from ..turns.sending import send, unsent
from ..turns.workspace import Workspace
from .playback import in_background
from .workbench import Column, editing, own_agent_spec

_Line = tuple[str, Column, Turn | Unsent]
"""It starts with a checkpoint id. Their order is that of time, which matters to a shared Store."""
_LAST = "~"
_replays: WeakKeyDictionary[Workspace, threading.Thread | None] = WeakKeyDictionary()


def reload_and_replay(workspace: Workspace, model: ModelChoice) -> None:
    """Each column goes on in a new thread, and its old one is shown before it."""
    workspace.pause()
    workspace.settle()
    if earlier := _replays.get(workspace):
        earlier.join()  # It stores the lines that it has not said.
    reload(own_agent_spec())
    with editing(workspace) as workbench:
        live = workbench.live_columns
        taken = [column.thread for column in workbench.columns]
        lines: list[_Line] = []
        new_threads: dict[str, str] = {}
        for column in (column for column in live if column.own_agent):
            kind, old = column.memory, column.thread
            if old not in new_threads and (turns := workspace.memory(kind).ledger.turns(old)):
                # What a fork started from is kept.
                names = [*taken, *new_threads.values()]
                new_threads[old] = workspace.copy(kind, old, names, before_turn=turns[0].number)
                speakers = {other.name: other for other in live if other.thread == old}
                said: list[tuple[str, Turn | Unsent]] = [(t.head or "", t) for t in turns]
                said += [(_LAST, line) for line in unsent(workspace, kind, old) if line.text]
                lines += ((at, speakers.get(line.speaker, column), line) for at, line in said)
        workbench.columns = []
        for column in live:
            if column.thread in new_threads:
                fields = column.model_dump(exclude={"key", "lines", "origin", "is_old_run"})
                workbench.columns.append(Column(**fields, is_old_run=True))
                column.thread = new_threads[column.thread]
            workbench.columns.append(column)
        # Or the new run would remember what the old one was told.
        empty_store(workspace.store.agent_store)
    requests = [
        replace(workbench.request(column, line.text, model), scripted=line.scripted)
        for _, column, line in sorted(lines, key=lambda line: line[0])
    ]
    replay = partial(_say_in_order, workspace, requests, workspace.erasures.copy())
    _replays[workspace] = in_background(workspace, replay)


def _say_in_order(
    workspace: Workspace,
    requests: Sequence[Request],
    erasures: Counter[str],
    stopped: threading.Event,
) -> None:
    held: dict[str, Problem] = {}
    for request in requests:
        kind, thread = request.memory, request.thread
        with workspace.queue.changed:
            if workspace.erasures[thread] != erasures[thread]:
                continue
            cause = held.get(thread)
            if stopped.is_set():
                cause = Problem("The replay was stopped.")
            if cause:
                line = Unsent(
                    ordered_id(), request.text, request.speaker, request.scripted, cause.to_data()
                )
                workspace.outbox.store(kind, thread, line)
                continue
            send(workspace, request)
        workspace.queue.wait(None, thread)
        turn = workspace.memory(kind).ledger.last_turn(thread)
        if not turn or turn.status != "answered" or unsent(workspace, kind, thread):
            held[thread] = Problem("The turn before it did not finish.")
