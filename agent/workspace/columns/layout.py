"""Replacing and resetting the columns, without losing what the visitor made."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from ... import settings
from ...problems import Problem
from ...user_agent.store import empty_store
from ..scenarios.files import MAX_USERS
from ..turns.request import MemoryKind, check_text
from ..turns.sending import discard, unsent
from ..turns.workspace import Workspace
from .code_versions import column_editor, drop_versions, keep_version, kept_versions
from .workbench import LOADED_FILE, Column, Workbench, editing, load_workbench, save_workbench

Thread = tuple[MemoryKind, str]

_MAX_SET_ASIDE = 2 * MAX_USERS


def lay_out(workspace: Workspace, workbench: Workbench, *, only_typed: bool = False) -> list[str]:
    """Replace the workbench, with its threads empty.

    A thread in the way that holds typed messages is moved, not lost. Returns those new ids.
    With `only_typed`, just the columns that were typed in are set aside.
    """
    for column in workbench.columns:
        for line in filter(str.strip, column.lines):
            check_text(line, settings.limits().message_chars)
    workspace.pause()
    with workspace.editing:
        old = load_workbench(workspace)
        leaving = old.columns if old else []
        own = _own_columns(workspace, old) if old else []
        earlier = old.set_aside if old else []
        if only_typed:
            own = [column for column in own if _holds_work(workspace, column)]
        moved = _empty(workspace, workbench.columns, leaving, spared=_threads(own))
        if old and old.has_own_agent and workbench.has_own_agent:
            empty_store(workspace.store.agent_store)
        set_aside = [*earlier, *own][-_MAX_SET_ASIDE:]
        for column in set_aside:
            column.thread = moved.get((column.memory, column.thread), column.thread)
            column.lines, column.changes, column.origin = [], [], None
        if workbench.is_from_file:
            save_workbench(workspace, workbench.model_copy(update={"position": 0}), LOADED_FILE)
        save_workbench(
            workspace, workbench.model_copy(update={"position": 0, "set_aside": set_aside})
        )
    return _kept_ids(workspace, moved)


def reset(workspace: Workspace) -> list[str]:
    """Empty every column's thread and rewind. Returns where the typed threads went."""
    workspace.pause()
    with editing(workspace) as workbench:
        moved = _empty(workspace, workbench.live_columns)
        workbench.columns = workbench.live_columns
        if workbench.has_own_agent:
            empty_store(workspace.store.agent_store)
        workbench.position = 0
        workbench.follow_changes(0)
    return _kept_ids(workspace, moved)


def bring_back(workspace: Workspace) -> None:
    """Add the columns that were set aside, as many as fit."""
    with editing(workspace) as workbench:
        workbench.check_room()
        while workbench.set_aside and len(workbench.live_columns) < MAX_USERS:
            column = workbench.set_aside.pop(0)
            taken = {
                other.thread: other.memory
                for other in workbench.columns
                if other.origin is not None
            }
            if taken.get(column.thread) == column.memory:
                column.thread = workspace.unused_thread(column.thread, taken)
            elif column.thread in taken:
                # Its thread is in another memory, and one id cannot show both.
                old, column.thread = (
                    column.thread,
                    _copy(workspace, column.memory, column.thread, taken),
                )
                _pass_on_old_runs(workspace, column.memory, old, column.thread)
                workspace.erase(column.memory, old)
            workbench.add(back := Column(**column.model_dump(exclude={"key"})))
            workbench.change(back.key, thread=back.thread)
            for code in kept_versions(workspace, column_editor(column.key)):
                drop_versions(workspace, column_editor(column.key), code)
                keep_version(workspace, column_editor(back.key), code)


def discard_set_aside(workspace: Workspace) -> None:
    """Drop the settings and the code of the columns that were set aside. Their threads stay."""
    with editing(workspace) as workbench:
        for column in workbench.set_aside:
            drop_versions(workspace, column_editor(column.key))
        workbench.set_aside = []


def remove(workspace: Workspace, key: str) -> None:
    """Remove a user, and erase the thread unless another column is on it."""
    with editing(workspace) as workbench:
        column = workbench.column(key)
        if workbench.live_columns == [column]:
            raise Problem("The last user cannot be deleted. Reset the thread instead.")
        workbench.columns.remove(column)
        workbench.own_memories.pop(key, None)
        drop_versions(workspace, column_editor(key))
        if not shares_thread(workbench, column):
            workspace.erase_everywhere(column.thread)


def shares_thread(workbench: Workbench, column: Column) -> bool:
    """Whether another column is on this column's thread."""
    return any(c.thread == column.thread and c.key != column.key for c in workbench.columns)


def transplant(source: Workspace, target: Workspace) -> list[str]:
    """Lay out one workspace's workbench in another, with all that has been said on it."""
    source.pause()
    source.settle()
    with source.editing:
        workbench = load_workbench(source)
        assert workbench is not None
        threads = _threads(workbench.columns)
        for kind, thread in threads:
            size = sum(source.size(*other) for other in threads if other[0] == kind)
            target.check_room(kind, target.unused_thread(thread), more_bytes=size)
        kept = lay_out(target, workbench)
        for kind, thread in threads:
            source.memory(kind).copy(thread, target.memory(kind), thread)
            _copy_unsent(source, kind, thread, target, thread)
        with editing(target) as laid_out:
            laid_out.position = workbench.position
    return kept


def was_typed_in(workspace: Workspace, thread: str) -> bool:
    """Whether any memory holds something under this id that cannot be played again."""
    return not all(is_scripted(workspace, kind, thread) for kind in workspace.memories())


def is_scripted(workspace: Workspace, kind: MemoryKind, thread: str) -> bool:
    """Whether all of it can be played again: nothing typed, and nothing from another program."""
    if any(job.request.text and not job.request.scripted for job in workspace.queue.jobs(thread)):
        return False
    if any(message.text and not message.scripted for message in unsent(workspace, kind, thread)):
        return False
    if not all(is_scripted(workspace, kind, old) for old in workspace.old_runs(kind).of(thread)):
        return False
    memory, end = workspace.memory(kind), None
    for turn in memory.ledger.turns(thread):
        if not turn.scripted or turn.base != end:
            return False
        end = turn.head or memory.history().head(thread)
    return end == memory.history().head(thread)


def _own_columns(workspace: Workspace, workbench: Workbench) -> list[Column]:
    """Those that the visitor added, changed or typed in: the menu cannot open them again."""
    scenario = Workbench.named(workbench.source, workbench.language) if workbench.source else None
    scenario = scenario or (
        load_workbench(workspace, LOADED_FILE) if workbench.is_from_file else None
    )
    if scenario and workbench.has_own_agent:
        scenario = scenario.for_own_agent()
    given = [_settings(column) for column in scenario.columns] if scenario else []
    return [
        column
        for column in workbench.live_columns
        if _settings(column) not in given or _holds_work(workspace, column)
    ]


def _holds_work(workspace: Workspace, column: Column) -> bool:
    """Whether it was typed in, or has a version of its code that two tabs left undecided."""
    if kept_versions(workspace, column_editor(column.key)):
        return True
    return not is_scripted(workspace, column.memory, column.thread)


def _settings(column: Column) -> object:
    # Not its lines: a visitor cannot edit them, and a release may add some.
    return column.model_dump(exclude={"key", "lines"} | ({"policy"} if column.changes else set()))


def _threads(columns: Iterable[Column]) -> list[Thread]:
    return list(dict.fromkeys((column.memory, column.thread) for column in columns))


def _in_every_memory(workspace: Workspace, columns: Sequence[Column]) -> list[Thread]:
    """Return the columns' threads, and then the same ids in the other memories."""
    others = [(kind, column.thread) for column in columns for kind in workspace.memories()]
    return list(dict.fromkeys([*_threads(columns), *others]))


def _empty(
    workspace: Workspace,
    columns: Sequence[Column],
    leaving: Sequence[Column] = (),
    spared: Sequence[Thread] = (),
) -> dict[Thread, str]:
    """Empty the columns' threads in every memory, all or none. Say where typed ones were moved.

    The threads of `leaving` are erased too, unless they are `spared`.
    """
    threads = _in_every_memory(workspace, [*columns, *leaving])
    ids = {column.thread for column in columns}
    needed = [(kind, thread) for kind, thread in threads if thread in ids]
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
    for (kind, thread), name in moved.items():
        _pass_on_old_runs(workspace, kind, thread, name)
    for place in threads:
        if place in needed or place not in (*typed, *spared):
            workspace.erase(*place)
        else:
            discard(workspace, *place, lambda message: message.scripted)
    return moved


def _pass_on_old_runs(workspace: Workspace, kind: MemoryKind, thread: str, name: str) -> None:
    """Let a thread's old runs follow it to its new id."""
    with workspace.queue.changed:
        runs = workspace.old_runs(kind)
        for old in runs.of(thread):
            runs.assign(old, name)


def _kept_ids(workspace: Workspace, moved: dict[Thread, str]) -> list[str]:
    """Return the new id of each moved thread, followed by the ids of its old runs."""
    ids = []
    for (kind, _), name in moved.items():
        ids += [name, *workspace.old_runs(kind).needed(name)]
    return ids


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
