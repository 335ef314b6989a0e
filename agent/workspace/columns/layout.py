"""Replacing and resetting the columns, without losing what the visitor made."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ... import settings
from ...checkpoints.store_log import Author, ChosenAuthor
from ...problems import Problem
from ...user_agent.store import empty_store, erase_writes
from ..database.store_log import made_in
from ..scenarios.files import MAX_USERS
from ..turns.documents import (
    column_editor,
    drop_versions,
    keep_version,
    kept_versions,
    read_code,
    write_code,
)
from ..turns.request import MemoryKind, check_text
from ..turns.sending import discard
from ..turns.workspace import Workspace
from .links import own_texts
from .workbench import LOADED_FILE, Column, Workbench, editing, load_workbench, save_workbench

StoredThread = tuple[MemoryKind, str]
"""A thread id in one memory. Another memory can hold another thread under the same id."""

_MAX_SET_ASIDE = 2 * MAX_USERS


def lay_out(workspace: Workspace, workbench: Workbench, *, only_typed: bool = False) -> list[str]:
    """Replace the workbench, with its threads empty.

    A thread in the way that holds typed messages is moved. Return the ids that those now have.
    The visitor's own columns are set aside, or with `only_typed` just those that were typed in.
    """
    for column in workbench.columns:
        for line in column.lines:
            if line.strip():
                check_text(line, settings.limits().message_chars)
    workspace.pause()
    with workspace.editing, workspace.queue.changed:
        old = load_workbench(workspace) or Workbench(columns=[])
        own = _own_columns(workspace, old)
        if only_typed:
            own = [column for column in own if _holds_work(workspace, column)]
        moved = _empty(workspace, workbench.columns, leaving=old.columns, spared=_threads(own))
        if old.has_own_agent and workbench.has_own_agent:
            empty_store(workspace)

        set_aside = [*old.set_aside, *own][-_MAX_SET_ASIDE:]
        for column in set_aside:
            column.thread = moved.get((column.memory, column.thread), column.thread)
            column.lines, column.changes, column.origin = [], [], None
        rewound = workbench.model_copy(update={"position": 0})
        if workbench.is_from_file:
            save_workbench(workspace, rewound, LOADED_FILE)
        save_workbench(workspace, rewound.model_copy(update={"set_aside": set_aside}))
    return _kept_ids(workspace, moved)


def reset(workspace: Workspace) -> list[str]:
    """Empty every column's thread, and rewind. Return the ids that the typed threads now have."""
    workspace.pause()
    with editing(workspace) as workbench, workspace.queue.changed:
        moved = _empty(workspace, workbench.live_columns)
        workbench.columns = workbench.live_columns
        if workbench.has_own_agent:
            empty_store(workspace)
        workbench.position = 0
        workbench.follow_changes(0)
    return _kept_ids(workspace, moved)


def bring_back(workspace: Workspace) -> None:
    """Add the columns that were set aside, as many as fit."""
    with editing(workspace) as workbench:
        workbench.check_room()
        while workbench.set_aside and len(workbench.live_columns) < MAX_USERS:
            column = workbench.set_aside.pop(0)
            back = Column(**column.model_dump(exclude={"key"}))
            back.thread = _thread_to_come_back_on(workspace, workbench, column)
            workbench.add(back)
            workbench.change(back.key, thread=back.thread)  # It may now share another's memory.
            workspace.store_log.shelve(made_in(column.memory, back.thread), is_shelved=False)
            for code in kept_versions(workspace, column_editor(column.key)):
                drop_versions(workspace, column_editor(column.key), code)
                keep_version(workspace, column_editor(back.key), code)


def _thread_to_come_back_on(workspace: Workspace, workbench: Workbench, column: Column) -> str:
    """Return the column's thread id, or a new one if the scenario's users now have that id."""
    kind, thread = column.memory, column.thread
    taken = {other.thread: other.memory for other in workbench.columns if other.origin is not None}
    if thread not in taken:
        return thread
    name = workspace.unused_thread(thread, taken)
    if taken[thread] != kind:
        # The column's thread is still there in another memory, and one id cannot show both.
        workspace.copy(kind, thread, name)
        _follow_move(workspace, kind, thread, name)
        workspace.erase(kind, thread)
    return name


def discard_set_aside(workspace: Workspace) -> None:
    """Drop the settings and the code of the columns that were set aside. Their threads stay."""
    with editing(workspace) as workbench:
        for column in workbench.set_aside:
            drop_versions(workspace, column_editor(column.key))
        workbench.set_aside = []


def remove(workspace: Workspace, key: str) -> None:
    """Remove a user, and erase the thread unless another column is on it.

    With a user_id's last column goes all that it has put in the Store, from any thread.
    """
    with editing(workspace) as workbench:
        column = workbench.column(key)
        if workbench.live_columns == [column]:
            raise Problem("The last user cannot be deleted. Reset the thread instead.")
        workbench.columns.remove(column)
        workbench.own_memories.pop(key, None)
        drop_versions(workspace, column_editor(key))
        if column.store and all(other.store != column.store for other in workbench.columns):
            workspace.store_log.remove(lambda write: write.store == column.store)
        is_erased = authors_that_go(workspace, workbench, column)
        if column.own_agent and not column.is_old_run:
            erase_writes(workspace, is_erased)
        workspace.forget(is_erased)
        if shares_thread(workbench, column):
            workspace.database.purge()
        else:
            workspace.erase_everywhere(column.thread)


def authors_that_go(workspace: Workspace, workbench: Workbench, column: Column) -> ChosenAuthor:
    """Choose the authors whose writes to the Store go when the column is removed."""
    in_thread = workspace.speaks_in(column.thread)
    takes_thread = not shares_thread(workbench, column)
    takes_user = not shares_user(workbench, column)
    user_id = str(column.whole_context["user_id"])

    def goes(author: Author) -> bool:
        return (takes_thread and in_thread(author)) or (takes_user and author.user_id == user_id)

    return goes


def other_threads_of_user(workspace: Workspace, column: Column) -> list[str]:
    """Return the other threads that last ran with this column's user_id, without their old runs."""
    threads = set()
    for kind, memory in workspace.memories().items():
        history, old_runs = memory.history(), workspace.old_runs(kind).all()
        for thread in memory.ledger.threads():
            user_id = history.configurable(thread).get("user_id")
            if user_id == column.whole_context["user_id"] and thread not in old_runs:
                threads.add(thread)
    return sorted(threads - {column.thread})


def shares_user(workbench: Workbench, column: Column) -> bool:
    """Return True if another column has this column's user_id."""
    others = (other for other in workbench.live_columns if other.key != column.key)
    return any(other.effective_user_id == column.effective_user_id for other in others)


def shares_thread(workbench: Workbench, column: Column) -> bool:
    """Return True if another column is on this column's thread."""
    return any(other.key != column.key for other in workbench.columns_on(column.thread))


def transplant(source: Workspace, target: Workspace) -> list[str]:
    """Lay out one workspace's workbench in another, with all that has been said in its columns."""
    source.pause()
    source.settle()
    with source.editing:
        workbench = load_workbench(source)
        assert workbench is not None
        threads = _threads(workbench.columns)
        sizes: Counter[MemoryKind] = Counter()
        for kind, thread in threads:
            sizes[kind] += source.memory(kind).thread_size(thread)
            target.check_room(kind, target.unused_thread(thread), more_bytes=sizes[kind])
        kept = lay_out(target, workbench)
        for kind, thread in threads:
            source.memory(kind).copy(thread, target.memory(kind), thread)
        for write in source.store_log.writes():
            if (write.memory, write.thread) in threads:
                target.store_log.add(write)
        with editing(target) as laid_out:
            laid_out.position = workbench.position
    return kept


def lay_out_lesson(workspace: Workspace, workbench: Workbench) -> list[str]:
    """Open a lesson. The last lesson keeps its hook, and columns with other code are set aside."""
    old = load_workbench(workspace) or Workbench(columns=[])
    kept = keep_hook(workspace, old)
    has_other_code = any(not kept or column.code != kept.code for column in _with_written_code(old))
    return lay_out(workspace, workbench, only_typed=not has_other_code)


def keep_hook(workspace: Workspace, workbench: Workbench) -> Column | None:
    """Store the student's version of the lesson's hook, and return the column that has it."""
    if not workbench.source:
        return None
    for column in _with_written_code(workbench):
        if column.origin != 0:
            continue
        if Workbench.named(workbench.source, workbench.language).columns[0].has_code:
            write_code(workspace, f"lesson-{workbench.source}-hook", column.code)
            return column
    return None


def kept_hook(workspace: Workspace, lesson: str) -> str | None:
    return read_code(workspace, f"lesson-{lesson}-hook")


def _with_written_code(workbench: Workbench) -> list[Column]:
    return [column for column in workbench.columns if "code" in own_texts(workbench, column)]


def was_typed_in(workspace: Workspace, thread: str) -> bool:
    """Return True if any memory holds something under this id that cannot be played again."""
    return not all(is_scripted(workspace, kind, thread) for kind in workspace.memories())


def is_scripted(workspace: Workspace, kind: MemoryKind, thread: str) -> bool:
    """Return True if nothing in the thread or its old runs was typed, or is another program's."""
    memory = workspace.memory(kind)
    for name in (thread, *workspace.old_runs(kind).of(thread)):
        is_typed = any(not turn.scripted for turn in memory.ledger.all_turns(name))
        if is_typed or memory.has_foreign_steps(name):
            return False
    return True


def _own_columns(workspace: Workspace, workbench: Workbench) -> list[Column]:
    """Return the columns that the visitor added, changed or typed in."""
    scenario = None
    if workbench.source:
        scenario = Workbench.named(workbench.source, workbench.language)
    elif workbench.is_from_file:
        scenario = load_workbench(workspace, LOADED_FILE)
    if scenario and workbench.has_own_agent:
        scenario = scenario.for_own_agent()
    if scenario:
        given = [_settings(column) for column in scenario.columns]
    else:
        # The user's own agent starts with empty columns, which hold nothing worth keeping.
        empty = (Column(name=c.name, thread=c.thread, own_agent=True) for c in workbench.columns)
        given = [_settings(column) for column in empty]
    return [
        column
        for column in workbench.live_columns
        if _settings(column) not in given or _holds_work(workspace, column)
    ]


def _holds_work(workspace: Workspace, column: Column) -> bool:
    """Return True if the column was typed in, or two tabs left two versions of its code."""
    if kept_versions(workspace, column_editor(column.key)):
        return True
    return not is_scripted(workspace, column.memory, column.thread)


def _settings(column: Column) -> dict[str, object]:
    """Return what a visitor can change in a column."""
    left_out = {"key", "lines"}  # A release may add lines to a scenario.
    if column.changes:
        left_out.add("policy")  # The scenario changes this itself.
    return column.model_dump(exclude=left_out)


def _threads(columns: Iterable[Column]) -> list[StoredThread]:
    return list(dict.fromkeys((column.memory, column.thread) for column in columns))


def _empty(
    workspace: Workspace,
    columns: Sequence[Column],
    leaving: Sequence[Column] = (),
    spared: Sequence[StoredThread] = (),
) -> dict[StoredThread, str]:
    """Empty the columns' threads in every memory. Return where the typed ones were moved.

    The threads of the columns that are `leaving` are erased too, unless typed in or `spared`.
    The caller holds `queue.changed`, so that another tab's message waits until they are empty.
    """
    shown = _threads([*columns, *leaving])
    others = [(kind, thread) for _kind, thread in shown for kind in workspace.memories()]
    threads = list(dict.fromkeys([*shown, *others]))
    for _kind, thread in threads:
        workspace.queue.stop(thread)  # All are told first, so that they end together.
    for kind, thread in threads:
        workspace.stop(kind, thread)

    seen = {
        (kind, thread): workspace.memory(kind).ledger.all_turns(thread) for kind, thread in threads
    }
    needed_ids = {column.thread for column in columns}
    typed = [(kind, thread) for kind, thread in threads if not is_scripted(workspace, kind, thread)]
    in_the_way = [(kind, thread) for kind, thread in typed if thread in needed_ids]
    moved = _copy_all(workspace, in_the_way, taken=[thread for _kind, thread in threads])
    for (kind, thread), name in moved.items():
        _follow_move(workspace, kind, thread, name)

    for kind, thread in threads:
        is_kept = (kind, thread) in typed or (kind, thread) in spared
        if is_kept and thread not in needed_ids:
            discard(workspace, kind, thread, only_scripted=True)
        else:
            workspace.erase(kind, thread, seen[kind, thread])
    # The threads that remain must not tell the next run anything.
    workspace.store_log.shelve(lambda write: write.by_column)
    return moved


def _copy_all(
    workspace: Workspace, threads: Sequence[StoredThread], taken: Sequence[str]
) -> dict[StoredThread, str]:
    """Copy each thread to an unused id, and return those ids. If one copy fails, none is left."""
    copies: dict[StoredThread, str] = {}
    try:
        for kind, thread in threads:
            name = workspace.unused_thread(thread, taken)
            workspace.copy(kind, thread, name)
            copies[kind, thread] = name
    except Exception:
        with suppress(Exception):
            for (kind, _thread), name in copies.items():
                workspace.erase(kind, name)
        raise
    return copies


def _follow_move(workspace: Workspace, kind: MemoryKind, thread: str, name: str) -> None:
    """Let a thread's old runs, and the writes that were built on it, follow it to its new id."""
    workspace.store_log.change(lambda w: w.with_moved_sources({(kind, thread): (kind, name)}))
    with workspace.queue.changed:
        runs = workspace.old_runs(kind)
        for old in runs.of(thread):
            runs.assign(old, name)


def _kept_ids(workspace: Workspace, moved: dict[StoredThread, str]) -> list[str]:
    """Return the new id of each moved thread, followed by the ids of its old runs."""
    ids = []
    for (kind, _thread), name in moved.items():
        ids += [name, *workspace.old_runs(kind).needed(name)]
    return ids
