"""Saying a thread's lines again: for What if, for Run, and for Reload and replay.

All three go through `_saying_again`. They differ only in how they prepare the thread:

- What if gives a new column a copy of the turns before the fork, and of the Store as it was then.
- Run empties the column's own thread. It first copies the thread to an old run, which stays until
  each of its answers has been replaced.
- A reload moves each column to a new thread, and shows the old thread beside it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from heapq import merge

from ...checkpoints.store_log import LoggedWrite, Place
from ...models.failures import explain
from ...models.providers import ModelChoice
from ...problems import Problem
from ...sandbox.hooks import sandboxed_hooks
from ...user_agent.loading import reload
from ...user_agent.store import empty_store
from ...values import Step
from ..database.ledger import Turn
from ..database.store_log import made_in
from ..turns.request import MemoryKind
from ..turns.sending import check_sendable, discard, send
from ..turns.workspace import Workspace
from . import playback
from .foreign_thread import ForkPoint
from .shared_store import followers
from .workbench import Column, Workbench, editing, own_agent_spec


@contextmanager
def _saying_again(
    workspace: Workspace,
    workbench: Workbench,
    lines: Sequence[tuple[Column, Turn]],
    model: ModelChoice,
    *,
    in_order: bool = False,
) -> Iterator[None]:
    """Check the lines, let the block prepare their threads, and then send each to its column.

    All lines are stored as queued turns at once. So a failure, a stop or a kill leaves the rest
    unsent, and Retry goes on with them.
    """
    requests = []
    for column, line in lines:
        request = workbench.request(column, None, model).saying(line)
        context = workbench.speaker_of(line, column).whole_context
        requests.append(replace(request, context=context, in_order=in_order))
    check_sendable(workspace, requests)
    yield
    send(workspace, *requests)


def fork(
    workspace: Workspace, column: Column, turn: int, policy: str, model: ModelChoice
) -> Column:
    """Add a column that has the history before `turn`, and says the rest under `policy`."""
    kind, thread = column.memory, column.thread
    memory = workspace.memory(kind)
    workspace.settle(thread)
    with editing(workspace) as workbench:
        twin = Column(**column.model_dump(exclude={"key"}))
        _add_fork(workspace, workbench, twin, policy)
        turns = memory.ledger.all_turns(thread)
        workspace.check_room(kind, twin.thread, len(turns), memory.thread_size(thread))
        lines = [(twin, line) for line in turns if line.status == "queued" or line.number >= turn]
        writes = _store_of_fork(workspace, column, twin, lines[0][1] if lines else None)
        workspace.store_log.check_room(*writes)
        with _saying_again(workspace, workbench, lines, model):
            workspace.copy(kind, thread, twin.thread, before_turn=turn)
            for write in writes:
                workspace.store_log.add(write)
    return twin


def _store_of_fork(
    workspace: Workspace, column: Column, twin: Column, first: Turn | None
) -> list[LoggedWrite]:
    """Return the twin's copies of the writes that the column's Store had before that turn."""
    is_own = made_in(column.memory, column.thread)
    copies = []
    for write in workspace.store_log.writes():
        is_later = first is not None and first.status != "queued" and write.id >= first.started
        if write.store != column.store or is_later:
            continue
        if is_own(write):
            copies.append(replace(write, store=twin.store, thread=twin.thread))
        elif not write.is_shelved:
            copies.append(replace(write, store=twin.store, is_copy=True))
    move: dict[Place, Place] = {(column.memory, column.thread): (twin.memory, twin.thread)}
    return [write.with_moved_sources(move) for write in copies]


def fork_steps(
    workspace: Workspace, steps: Sequence[Step], turn: int, column: Column, model: ModelChoice
) -> None:
    """Fork a thread that another graph wrote. `column` starts from the state before `turn`."""
    point = ForkPoint(steps, turn)
    with editing(workspace) as workbench:
        _add_fork(workspace, workbench, column, column.policy)
        lines = [(column, Turn(text=text, speaker=column.name)) for text in point.later_texts]
        workspace.check_room(column.memory, column.thread, len(lines), point.stored_bytes)
        with _saying_again(workspace, workbench, lines, model):
            request = workbench.request(column, None, model)
            graph = request.agent.graph(request.model, workspace.model_for)
            memory = workspace.memory(column.memory)
            point.write_state(memory, column.thread, graph, with_fields=column.own_agent)


def _add_fork(workspace: Workspace, workbench: Workbench, twin: Column, policy: str) -> None:
    """Move `twin` to an unused thread id, and add it after the column that shows the original."""
    original = next((other for other in workbench.columns if other.thread == twin.thread), None)
    # The id changes first. Otherwise the twin would take the memory of the original's column.
    twin.thread = workspace.unused_thread(twin.thread, workbench.threads)
    twin.store = twin.key
    workbench.add(twin, after=original)
    workbench.change(twin.key, policy=policy)


def run_again(
    workspace: Workspace, key: str, model: ModelChoice, others: Sequence[str] = ()
) -> list[Column]:
    """Say a column's lines again in its own thread. Return the columns that had anything to say.

    The columns that wrote after it to its items in the Store are said too, all in their first
    order. With the keys of `others`, those are said instead, and the Store starts without the
    writes of threads that no column shows.
    If the threads are empty and the column's scenario has not begun, the scenario is played.
    """
    workspace.pause()
    # The second lock keeps another tab's message from landing between the copy and the erasure.
    with editing(workspace) as workbench, workspace.queue.changed:
        columns = _one_for_each_thread([workbench.column(each) for each in (key, *others)])
        if not others:
            columns += followers(workspace, workbench, columns[0])
        # Code that does not load and a model that cannot be built must fail before any erasure.
        for column in columns:
            if column.has_code:
                sandboxed_hooks(column.code)
        try:
            workspace.model_for(model)
        except Exception as error:
            raise explain(error, model) from None
        for column in columns:
            workspace.queue.stop(column.thread)  # All are told first, so that they end together.
        for column in columns:
            workspace.stop(column.memory, column.thread)
            if workspace.memory(column.memory).has_foreign_steps(column.thread):
                raise Problem(
                    "Another program wrote to this thread, so it cannot be said again."
                    " Write a new message, or give the column another thread_id."
                )
        if lines := _lines_in_order(workspace, columns):
            with _saying_again(workspace, workbench, lines, model, in_order=len(columns) > 1):
                olds = [_keep_and_clear(workspace, workbench, c.memory, c.thread) for c in columns]
                if others:
                    shown = workbench.threads
                    workspace.store_log.shelve(lambda w: w.by_column and w.thread not in shown)
            for column, old in zip(columns, olds, strict=True):
                discard(workspace, column.memory, old)  # Its unsent lines are in the thread again.
                workspace.erase_replaced_runs(column.memory, column.thread)
            return columns
    if workbench.position or not any(any(column.lines) for column in columns):
        return []
    playback.catch_up(workspace, len(workbench.rounds), model)
    return columns


def _keep_and_clear(
    workspace: Workspace, workbench: Workbench, kind: MemoryKind, thread: str
) -> str:
    """Copy the thread to a new old run, then empty the thread. Return the old run's id."""
    old = workspace.unused_thread(f"{thread}-old", workbench.threads)
    seen = workspace.memory(kind).ledger.all_turns(thread)
    # The old run is recorded first, so that a copy which is cut off can be found and erased.
    workspace.old_runs(kind).assign(old, thread)
    try:
        workspace.copy(kind, thread, old, is_shelved=True)
    except Exception:
        with suppress(Exception):
            workspace.erase(kind, old)
        raise
    workspace.clear(kind, thread, seen)
    return old


def restore_old_run(workspace: Workspace, kind: MemoryKind, thread: str, old: str) -> None:
    """Put an old run back in its thread. The lines that the old run lacks are added as unsent."""
    workspace.pause()
    with editing(workspace) as workbench, workspace.queue.changed:
        workspace.stop(kind, thread)
        _check_kept(workspace, kind, thread, old)
        ledger = workspace.memory(kind).ledger
        known = workspace.old_runs(kind).lines(old)
        later = []
        for line in ledger.all_turns(thread):
            known[line.text] -= 1
            if known[line.text] < 0:
                later.append(line)
        newer = _keep_and_clear(workspace, workbench, kind, thread)
        workspace.copy(kind, old, thread, is_shelved=False)
        cause = Problem("It is not part of the run that was brought back.").to_data()
        ledger.save_turn(thread, *(line.queued_copy(cause) for line in later))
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


def reload_and_replay(workspace: Workspace, model: ModelChoice) -> None:
    """Import the user's agent again, and say each of its columns' lines in a new thread."""
    workspace.pause()
    workspace.settle()
    reload(own_agent_spec())
    with editing(workspace) as workbench:
        columns = [column for column in workbench.live_columns if column.own_agent]
        said = _lines_in_order(workspace, columns)
        lines = [(workbench.speaker_of(turn, column), turn) for column, turn in said]
        new_threads: dict[str, str] = {}
        kinds = {column.thread: column.memory for column, _line in lines}
        for thread in kinds:
            taken = [*workbench.threads, *new_threads.values()]
            new_threads[thread] = workspace.unused_thread(thread, taken)
        _move_columns(workbench, new_threads)
        with _saying_again(workspace, workbench, lines, model, in_order=True):
            # Only a fork has checkpoints before its first turn. They are what it started from.
            for thread, name in new_threads.items():
                workspace.copy(kinds[thread], thread, name, before_turn=1)
            # Otherwise the new run would remember what the old one was told.
            empty_store(workspace)


def _lines_in_order(workspace: Workspace, columns: Sequence[Column]) -> list[tuple[Column, Turn]]:
    """Return each line of the columns' threads with its column, in the order of sending.

    The order across threads matters, since the threads share one Store.
    """
    threads = (
        [(column, turn) for turn in workspace.memory(column.memory).ledger.all_turns(column.thread)]
        for column in _one_for_each_thread(columns)
    )

    def time_of(line: tuple[Column, Turn]) -> tuple[bool, str]:
        _column, turn = line
        if turn.started or turn.status == "queued":
            return True, turn.id
        # An earlier release's turn may have no time in its id, but its checkpoints' ids have.
        return False, turn.head or ""

    return list(merge(*threads, key=time_of))


def _one_for_each_thread(columns: Sequence[Column]) -> list[Column]:
    firsts: dict[str, Column] = {}
    for column in columns:
        firsts.setdefault(column.thread, column)
    return list(firsts.values())


def _move_columns(workbench: Workbench, new_threads: dict[str, str]) -> None:
    """Move the columns to their new threads, each after a column that shows the old thread."""
    columns = []
    for column in workbench.live_columns:
        if column.thread in new_threads:
            fields = column.model_dump(exclude={"key", "lines", "origin", "is_old_run"})
            columns.append(Column(**fields, is_old_run=True))
            column.thread = new_threads[column.thread]
        columns.append(column)
    workbench.columns = columns
