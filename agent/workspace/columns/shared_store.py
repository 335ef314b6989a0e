"""What running or erasing one thread means for the other threads that share its Store."""

from collections.abc import Sequence

from ...checkpoints.store_log import ChosenAuthor, LoggedWrite, Place, in_force, last_writes
from ...problems import Problem
from ...sandbox.hooks import sandboxed_hooks
from ..turns.workspace import Workspace
from .workbench import Column, Workbench


def followers(workspace: Workspace, workbench: Workbench, column: Column) -> list[Column]:
    """Return the columns that Run must say again with this one, to leave the same Store.

    They built on its writes or replaced them, directly or through each other. If any such thread
    cannot be said again, the same Store cannot be had, and none is returned.
    """
    writes = workspace.store_log.writes(column.store)
    shown: dict[Place, Column] = {(c.memory, c.thread): c for c in reversed(workbench.live_columns)}
    places: list[Place] = [(column.memory, column.thread)]
    for place in places:  # The list grows, so that the followers' followers are found too.
        for write in writes:
            sources = [author.place for author in (*write.before_by, *write.built_on)]
            if place in sources and write.author.place not in places:
                places.append(write.author.place)
    found = [shown[place] for place in places[1:] if place in shown]
    ready = [each for each in found if each.store == column.store and _can_run(workspace, each)]
    return ready if len(ready) == len(places[1:]) else []


def _can_run(workspace: Workspace, column: Column) -> bool:
    memory = workspace.memory(column.memory)
    try:
        if column.has_code:
            sandboxed_hooks(column.code)
    except Problem:
        return False
    # A restart may have taken the thread's lines, and left its writes.
    has_lines = memory.ledger.last_turn(column.thread) is not None
    return has_lines and not memory.has_foreign_steps(column.thread)


def holding_earlier_run(workspace: Workspace, column: Column) -> list[LoggedWrite]:
    """Return other threads' writes through which an item still has this thread's earlier run."""
    writes = workspace.store_log.writes(column.store)
    place, last = (column.memory, column.thread), last_writes(writes)
    found = []
    for write in sorted(writes, key=lambda write: write.id):
        if write.author.place == place:
            break  # The new run starts here.
        now = last[write.item]
        is_carried_on = bool(now.built_on) and write.author in now.authors
        if is_carried_on and any(author.place == place for author in write.built_on):
            found.append(write)
    return found


def threads_of_other_code(workspace: Workspace, column: Column) -> list[str]:
    """Return the user's other threads whose items in the Store are from other code than this."""
    writers = {
        (write.memory, write.thread)
        for write in workspace.store_log.writes(column.store)
        if write.user_id == column.effective_user_id and write.thread != column.thread
    }
    found = []
    for kind, memory in workspace.memories().items():
        for thread in sorted(thread for of_kind, thread in writers if of_kind == kind):
            turn = memory.ledger.last_turn(thread)
            if turn and turn.revision != column.revision:
                found.append(thread)
    return found


def taken_along(writes: Sequence[LoggedWrite], is_erased: ChosenAuthor) -> list[LoggedWrite]:
    """Return the others' writes that go with those authors, since they were built on theirs."""
    others = (write for write in writes if not (write.is_copy or is_erased(write.author)))
    return [write for write in others if write.without(is_erased) is None]


def brought_back(
    writes: Sequence[LoggedWrite], store: str, is_erased: ChosenAuthor
) -> list[LoggedWrite]:
    """Return the writes whose items come back, when those authors' deletions are undone."""
    writes = in_force(writes, store)
    now = last_writes(writes)
    left = last_writes(write for write in writes if write.without(is_erased))
    return [w for w in left.values() if w.after is not None and now[w.item].after is None]
