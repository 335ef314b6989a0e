"""The items of a LangGraph Store, beside a thread."""

from collections.abc import Callable, Collection, Iterable, Sequence

from threadglass.agent.checkpoints.backends import StoreItem
from threadglass.agent.inspection.database import StoreListing, list_store

from .language import _, ngettext, number
from .markup import tag, text
from .messages import Style, left_out


def store_panel(
    items: Iterable[StoreItem], labels: Callable[[], Collection[str]], facts: Sequence[str]
) -> str:
    """Return the panel for a thread. `labels` gives the words that name it in a namespace."""
    return store_listing(list_store(items, labels, facts), facts)


def store_listing(listing: StoreListing, facts: Sequence[str]) -> str:
    count = listing.read_count
    if not count:
        return ""
    if listing.has_unread:
        title = _("Store, for all threads: the first {n} items", n=number(count))
    else:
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
    return tag("details", "store", text("", title, "summary"), listed)
