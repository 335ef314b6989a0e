"""The items of a LangGraph Store, beside a thread."""

from collections.abc import Iterable, Sequence

from threadglass.agent import settings
from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.checkpoints.store_log import ChosenAuthor, LoggedWrite, items_of
from threadglass.agent.inspection.database import StoreListing, list_store
from threadglass.agent.workspace.columns.shared_store import brought_back, taken_along
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.turns.workspace import Workspace

from .language import _, ngettext, number
from .markup import tag, text
from .messages import Style, left_out
from .visitor import selection, session

_MOST_NAMED = 4


def column_store(
    workspace: Workspace, workbench: Workbench, column: Column, *, is_open: bool = False
) -> str:
    """Return the panel of the column's Store, with its user's items first.

    While an earlier turn is shown, the Store is as it was before the next one.
    """
    if column.is_old_run or not column.may_use_store:
        return ""
    items: Iterable[StoreItem] = ()
    end = None
    if not column.own_agent:
        # The projector's Back takes every column to one moment.
        rewound = workbench.columns_changed_by(column) if session().projector else [column]
        end = min(filter(None, (_next_start(workspace, each) for each in rewound)), default=None)
        writes = workspace.store_log.writes(column.store)
        items = items_of(write for write in writes if end is None or write.id < end)
    elif settings.is_local():
        items = workspace.database.backend().store_items()
    labels = {column.thread, *map(str, column.whole_context.values())}
    listing = list_store(items, lambda: labels, column.watch)
    title = None
    if end:
        title = ngettext(
            "Store, at that moment: {n} item",
            "Store, at that moment: {n} items",
            listing.read_count,
        )
    elif column.store and not column.own_agent:
        title = ngettext("Its own Store: {n} item", "Its own Store: {n} items", listing.read_count)
    return store_listing(listing, column.watch, title, is_open=is_open)


def _next_start(workspace: Workspace, column: Column) -> str | None:
    """Return when the turn after the one that the column shows began, if there is one."""
    shown = selection(column.key).turn
    if shown is None:
        return None
    turns = workspace.memory(column.memory).ledger.turns(column.thread, up_to=shown + 1, last=1)
    return next((turn.started for turn in turns if turn.number > shown), None)


def store_listing(
    listing: StoreListing, facts: Sequence[str], title: str | None = None, *, is_open: bool = False
) -> str:
    count = listing.read_count
    if not count:
        return ""
    if listing.has_unread:
        title = _("Store, for all threads: the first {n} items", n=number(count))
    elif title is None:
        title = ngettext(
            "Store, for all threads: {n} item", "Store, for all threads: {n} items", count
        )
    if listing.held_facts:
        title += " · " + _("holds {facts}", facts=", ".join(listing.held_facts))
    style = Style(facts)
    rows = []
    for item in listing.items:
        value = style.prose(item.text)
        if item.more_chars:
            value += text("dim", _("… and {n} more characters", n=number(item.more_chars)))
        rows.append(tag("div", "cell data", text("who", item.name), value))
    listed = tag("div", "list", rows, left_out(count - len(rows)))
    return tag("details", "store", text("", title, "summary"), listed, open="" if is_open else None)


def erasure_warnings(
    writes: Sequence[LoggedWrite], store: str, is_erased: ChosenAuthor
) -> list[str]:
    """Say what erasing those authors would do to other threads' items."""
    warnings = []
    if taken := taken_along(writes, is_erased):
        said = _(
            "The Store also loses what others built on the erased writes: {items}."
            " Their messages stay, and Run on their thread writes it again.",
            items=named_writes(taken),
        )
        warnings.append(said)
    if back := brought_back(writes, store, is_erased):
        said = _(
            "A deletion is undone, so this comes back to the Store: {items}.",
            items=named_writes(back),
        )
        warnings.append(said)
    return warnings


def named_writes(writes: Iterable[LoggedWrite]) -> str:
    """Return each thread that made these writes, after its first few items."""
    by_thread: dict[str, set[str]] = {}
    for write in writes:
        by_thread.setdefault(write.thread, set()).add(write.item_name)
    parts = []
    for thread, names in by_thread.items():
        more = ", …" if len(names) > _MOST_NAMED else ""
        parts.append(f"{', '.join(sorted(names)[:_MOST_NAMED])}{more} ({thread})")
    return "; ".join(parts)
