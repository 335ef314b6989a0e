"""All the threads: a searchable list with each one's status."""

from collections.abc import Mapping
from functools import cache, partial

import streamlit as st

from threadglass.agent.inspection.database import ThreadListing, list_threads
from threadglass.agent.inspection.readers import Reader

from .. import visitor
from ..drawing import draw
from ..explanations import standing
from ..language import _, ngettext, number
from ..markup import link, tag, text
from ..visitor import Selection, bound
from .paging import Pages
from .results import ResultCache
from .source import THREAD_PAGES, THREADS, Inspection

_THREADS_ON_A_PAGE = 50
_NAME_CHARS = 200
_STATUS_ORDER = (
    "lost",
    "hidden",
    "warning",
    "summarized",
    "stored",
    "present",
    "unknown",
    None,  # The thread is still to be traced.
    "never_seen",
)


def read_listing(inspection: Inspection, results: ResultCache, reader: Reader) -> ThreadListing:
    """Return the threads that the search finds."""
    if inspection.memory:
        listing = ThreadListing(inspection.workspace.memory(inspection.memory).heads(), False)
    else:
        key = () if inspection.kind == "upload" else None  # Only an upload never changes.
        listing = results.cached("threads", key, partial(reader.call, list_threads))
    return listing._replace(heads=inspection.found_among(listing.heads))


def search_box(inspection: Inspection) -> None:
    st.text_input(
        _("Find a thread"),
        placeholder=_("Find a thread"),
        icon=":material/search:",
        label_visibility="collapsed",
        **bound("search", inspection.search, partial(setattr, inspection, "search")),
    )


def thread_list(
    inspection: Inspection, results: ResultCache, heads: Mapping[str, str]
) -> str | None:
    """Draw the list, and return the thread that is chosen in it."""
    threads = _worst_first(results, heads)
    chosen = visitor.selection(THREADS).choice
    if chosen not in heads:
        first = threads[0] if threads else None
        chosen = next((thread for thread in threads if _handle(thread) == chosen), first)

    summary = ngettext("{n} thread", "{n} threads", len(heads))
    if inspection.fact and len(results.traces) < len(heads):
        summary += " · " + _("traced so far: {n}", n=number(len(results.traces)))
    pages = Pages(THREAD_PAGES, len(threads), _THREADS_ON_A_PAGE)
    shown = pages.shown(threads.index(chosen) if chosen is not None else 0)
    entries = (
        link(
            THREADS,
            Selection(choice=_handle(thread)),
            "entry",
            text("", thread[:_NAME_CHARS], "b"),
            _status(results, thread),
            aria_pressed=str(thread == chosen).lower(),
        )
        for thread in threads[shown.start : shown.stop]
    )
    draw(text("dim", summary, "div"), pages.buttons(shown), tag("div", "entries", entries))
    return chosen


def _worst_first(results: ResultCache, heads: Mapping[str, str]) -> list[str]:
    if results.traces:
        kind_of = cache(lambda trace: standing(trace)[0])  # Most threads have the same trace.
        kinds = {thread: kind_of(trace) for thread, trace in results.traces.items()}
        return sorted(heads, key=lambda thread: _STATUS_ORDER.index(kinds.get(thread)))
    losing = results.losses.threads
    ranks = {thread: found.worst_rank for thread in heads if (found := losing.get(thread))}
    unchecked = {thread for thread, audit in results.audits.items() if audit.is_unchecked}
    others = sorted((t for t in heads if t not in ranks), key=lambda t: t not in unchecked)
    return sorted(ranks, key=ranks.__getitem__) + others


def _status(results: ResultCache, thread: str) -> str:
    if trace := results.traces.get(thread):
        kind, label = standing(trace)
        return text(f"fact {kind}", label)
    audit = results.audits.get(thread)
    if not audit:
        return ""
    losses = results.losses.threads.get(thread)
    if not losses:
        return text("fact warning", "? " + _("not checked")) if audit.is_unchecked else ""
    if losses.asked:
        return text("fact lost", "✕ " + _("asked again"))
    return text("fact removed", ngettext("{n} loss", "{n} losses", losses.total))


def _handle(thread: str) -> str:
    """Return what a click on the thread sends back. A stranger's thread id can be of any length."""
    return thread if len(thread) <= _NAME_CHARS else str(hash(thread))
