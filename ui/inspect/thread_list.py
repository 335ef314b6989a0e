"""All the threads: a searchable list with each one's status, and the audit's table of losses."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import streamlit as st

from threadglass.agent.analysis.audit.ranking import AuditSummary, RankedLoss, group_by_node
from threadglass.agent.inspection.database import ThreadListing, list_threads
from threadglass.agent.inspection.readers import Reader

from .. import visitor
from ..explanations import reason_text, standing
from ..language import _, ngettext, number
from ..markup import draw, link, tag, text
from ..messages import left_out
from ..steps import node_name
from ..visitor import Selection, bound
from .results import ResultCache
from .source import THREADS, Inspection

_SHOWN_THREADS = 50
_SHOWN_GROUPS = 10
_SHOWN_LOSSES = 30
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
    if len(threads) > _SHOWN_THREADS:
        summary += " · " + _("the first {n} are listed", n=_SHOWN_THREADS)
    entries = (
        link(
            THREADS,
            Selection(choice=_handle(thread)),
            "entry",
            text("", thread[:_NAME_CHARS], "b"),
            _status(results, thread),
            aria_pressed=str(thread == chosen).lower(),
        )
        for thread in threads[:_SHOWN_THREADS]
    )
    draw(text("dim", summary, "div"), tag("div", "entries", entries))
    return chosen


def _worst_first(results: ResultCache, heads: Mapping[str, str]) -> list[str]:
    if results.traces:
        kind_of = cache(lambda trace: standing(trace)[0])  # Most threads have the same trace.
        kinds = {thread: kind_of(trace) for thread, trace in results.traces.items()}
        return sorted(heads, key=lambda thread: _STATUS_ORDER.index(kinds.get(thread)))
    ranks = {thread: a.losses[0].rank for thread, a in results.audits.items() if a.losses}
    return sorted(ranks, key=ranks.__getitem__) + [t for t in heads if t not in ranks]


def _status(results: ResultCache, thread: str) -> str:
    if trace := results.traces.get(thread):
        kind, label = standing(trace)
        return text(f"fact {kind}", label)
    audit = results.audits.get(thread)
    if not audit or not audit.losses:
        return ""
    if audit.losses[0].loss.asked:
        return text("fact lost", "✕ " + _("asked again"))
    return text("fact removed", ngettext("{n} loss", "{n} losses", audit.steps_by_node.total()))


def _handle(thread: str) -> str:
    """Return what a click on the thread sends back. A stranger's thread id can be of any length."""
    return thread if len(thread) <= _NAME_CHARS else str(hash(thread))


def audit_panel(audits: Mapping[str, AuditSummary], thread_count: int) -> str:
    losing = sum(1 for audit in audits.values() if audit.losses)
    headline = text("headline", _headline(losing, len(audits), thread_count), "b")
    head = tag("div", "route", headline, text("dim", " ".join(_caveats(audits))))
    if not losing:
        return tag("div", "audit", head)
    return tag("div", "audit removed", head, tag("div", "groups", _groups(audits)))


def _headline(losing: int, audited: int, thread_count: int) -> str:
    parts = []
    if losing:
        lost = ngettext(
            "Values were lost in {losing} of {n} thread",
            "Values were lost in {losing} of {n} threads",
            audited,
            losing=number(losing),
        )
        parts.append(f"✕ {lost}")
    elif audited:
        parts.append(
            ngettext("No loss found in {n} thread", "No loss found in {n} threads", audited)
        )
    if audited < thread_count:
        parts.append(_("{n} more to read…", n=number(thread_count - audited)))
    return " · ".join(parts)


def _caveats(audits: Mapping[str, AuditSummary]) -> Iterator[str]:
    if blind := sum(1 for audit in audits.values() if "unrecorded" in audit.doubts):
        yield _(
            "In {n}, what was sent is unknown, so more may be hidden. CallRecorder records it.",
            n=number(blind),
        )
    if with_gaps := sum(1 for audit in audits.values() if audit.doubts - {"unrecorded"}):
        yield _("In {n}, some steps could not be read.", n=number(with_gaps))


def _groups(audits: Mapping[str, AuditSummary]) -> Iterator[str]:
    groups = group_by_node(audits.values(), _SHOWN_LOSSES)
    # The groups share the height of six rows, so that a third group is still in sight.
    style = f"--rows:{max(6 // len(groups), 1)}"
    for group in groups[:_SHOWN_GROUPS]:
        name = node_name(group.node)[:_NAME_CHARS] if group.node else _("an unknown node")
        count = ngettext("{n} step", "{n} steps", group.steps)
        rows = [_loss_row(ranked, audits[ranked.rank.thread]) for ranked in group.worst]
        yield tag(
            "div",
            "group",
            tag("div", "culprit", text("", name, "b"), text("dim", count)),
            tag("div", "rows", rows, left_out(group.steps - len(rows)), style=style),
        )


def _loss_row(ranked: RankedLoss, audit: AuditSummary) -> str:
    thread, loss = ranked.rank.thread, ranked.loss
    values = [text("", value, "mark") for value in loss.values]
    if ranked.more_values:
        values.append(text("dim", f"+{number(ranked.more_values)}"))
    return link(
        THREADS,
        Selection(step=audit.losses.index(ranked), choice=_handle(thread)),
        "lead",
        text("where", thread[:_NAME_CHARS], "b"),
        text("dim", _("Turn {turn}", turn=loss.place.turn)),
        tag("span", "values", values),
        text("fact lost", _("asked again")) if loss.asked else "",
        text("dim why", reason_text(loss.reason)),
    )
