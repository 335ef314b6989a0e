"""The items of a LangGraph Store, beside a thread."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice

from threadglass.agent.analysis.texts import mentioned_in
from threadglass.agent.checkpoints.store_items import StoreItem

from .language import _, ngettext, number
from .markup import tag, text
from .messages import Style, left_out
from .steps import value_text

_READ = 1_000
_SHOWN = 30


def store_panel(
    items: Iterable[StoreItem], labels: Callable[[], Collection[str]], facts: Sequence[str]
) -> str:
    """First come those whose namespace has one of the thread's `labels`, or that hold a fact."""
    read = list(islice(items, _READ))
    if not (unique := list({str(item): item for item in read}.values())):
        return ""
    own = set(labels())
    holding = {str(item): [f for f in facts if mentioned_in(item.value, f)] for item in unique}
    unique.sort(key=lambda i: (own.isdisjoint(i.namespace.split(".")), not holding[str(i)]))
    title = ngettext(
        "Store, for all threads: {n} item", "Store, for all threads: {n} items", len(unique)
    )
    if len(read) == _READ:
        title = _("Store, for all threads: the first {n} items", n=number(len(unique)))
    if held := [fact for fact in facts if any(fact in found for found in holding.values())]:
        title += " · " + _("holds {facts}", facts=", ".join(held))
    style = Style(facts)
    rows = (
        tag("div", "cell data", text("who", str(item)[:200]), style.prose(value_text(item.value)))
        for item in unique[:_SHOWN]
    )
    listed = tag("div", "list", rows, left_out(len(unique[_SHOWN:])))
    return tag("details", "store", text("", title, "summary"), listed)
