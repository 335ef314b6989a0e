"""A database as a whole: its threads and its Store."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ..analysis.fields import mentioned_in
from ..analysis.store import store_items_with
from ..checkpoints.backends import StoreItem
from ..checkpoints.decode import as_text
from ..checkpoints.reader import History

_READ_ITEMS = 1_000
_LISTED_ITEMS = 30
_ITEM_CHARS = 50_000
_NAME_CHARS = 200


class ThreadListing(NamedTuple):
    heads: dict[str, str]
    """Each thread's newest checkpoint. The latest thread is first."""
    without_wal: bool


class ListedItem(NamedTuple):
    name: str
    text: str
    more_chars: int


class StoreListing(NamedTuple):
    items: list[ListedItem]
    read_count: int
    has_unread: bool
    held_facts: list[str]
    """The facts that some item holds."""


def list_threads(history: History) -> ThreadListing:
    return ThreadListing(history.heads(), history.without_wal)


def store_beside(
    history: History, thread: str, facts: Sequence[str], traced: str
) -> tuple[StoreListing, list[StoreItem]]:
    """Return the Store's listing for a thread, and the names of items that hold the traced fact."""
    holders = store_items_with(history, thread, traced) if traced else []

    def labels() -> set[str]:
        return {thread, *map(str, history.configurable(thread).values())}

    listing = list_store(chain(holders, history.store_items(thread)), labels, facts)
    names = [StoreItem(i.namespace[:_NAME_CHARS], i.key[:_NAME_CHARS], None) for i in holders]
    return listing, names


def list_store(
    items: Iterable[StoreItem], labels: Callable[[], Collection[str]], facts: Sequence[str]
) -> StoreListing:
    """List the items that are likeliest to belong to a thread.

    First come those whose namespace has one of the thread's `labels`, then those with a fact.
    """
    read = list(islice(items, _READ_ITEMS))
    by_name = {str(item): item for item in read}
    own = set(labels()) if read else set()
    facts_in = {
        name: [fact for fact in facts if mentioned_in(item.value, fact)]
        for name, item in by_name.items()
    }

    def order(name: str) -> tuple[bool, bool]:
        return own.isdisjoint(by_name[name].namespace.split(".")), not facts_in[name]

    listed = []
    for name in sorted(by_name, key=order)[:_LISTED_ITEMS]:
        text = as_text(by_name[name].value)
        more_chars = max(len(text) - _ITEM_CHARS, 0)
        listed.append(ListedItem(name[:_NAME_CHARS], text[:_ITEM_CHARS], more_chars))
    held = [fact for fact in facts if any(fact in found for found in facts_in.values())]
    return StoreListing(listed, len(by_name), len(read) == _READ_ITEMS, held)
