"""A searchable list of threads, each with the fate of the fact that is being traced."""

import time
from collections.abc import Mapping
from functools import cache

import streamlit as st

from threadglass.agent.analysis.trace import Trace, trace_thread
from threadglass.agent.checkpoints.keeper import TooLarge
from threadglass.agent.checkpoints.reader import History

from .. import visitor
from ..explanations import standing
from ..language import _, ngettext, number
from ..markup import draw, link, tag, text
from ..visitor import Selection, bound
from .audit import NAME_CHARS, SLICE_SECONDS, Audited, audit_panel, audit_some, badge, thread_handle
from .source import THREADS, Inspection

SHOWN = 50
_ORDER = (
    "lost",
    "hidden",
    "warning",
    "summarized",
    "stored",
    "present",
    "unknown",
    None,
    "never_seen",
)


def thread_list(inspection: Inspection, history: History) -> tuple[str | None, str, bool]:
    """The chosen thread, the audit's panel, and whether some threads are still to be read."""
    st.text_input(
        _("Find a thread"),
        placeholder=_("Find a thread"),
        icon=":material/search:",
        label_visibility="collapsed",
        **bound("search", inspection.search, lambda typed: setattr(inspection, "search", typed)),
    )
    heads = inspection.threads(history)
    traces = _trace_some(inspection, history, heads) if inspection.fact else {}
    kind_of = cache(lambda trace: standing(trace)[0])
    kinds = {thread: kind_of(trace) for thread, trace in traces.items()}
    names = sorted(heads, key=lambda thread: _ORDER.index(kinds.get(thread)))
    audits: dict[str, Audited] = {}
    if not inspection.fact:
        # A long thread is first shown, and only then audited.
        is_shown = inspection.focus.thread[:1] == (inspection.identity,)
        audits = audit_some(inspection.audits, history, heads, long_too=is_shown)
        names.sort(key=lambda t: audits[t].harm if t in audits else (False, False, 0), reverse=True)
    chosen = visitor.selection(THREADS).choice
    if chosen not in heads:
        chosen = next(
            (name for name in names if thread_handle(name) == chosen), next(iter(names), None)
        )
    is_tracing = bool(inspection.fact) and len(traces) < len(heads)

    summary = ngettext("{n} thread", "{n} threads", len(heads))
    if is_tracing:
        summary += " · " + _("traced so far: {n}", n=number(len(traces)))
    if len(names) > SHOWN:
        summary += " · " + _("the first {n} are listed", n=SHOWN)
    statuses = {name: _status(traces.get(name), audits.get(name)) for name in names[:SHOWN]}
    entries = (_entry(name, status, name == chosen) for name, status in statuses.items())
    draw(text("dim", summary, "div"), tag("div", "entries", entries))
    if inspection.fact or not heads:
        return chosen, "", is_tracing
    return chosen, audit_panel(THREADS, audits, len(heads)), len(audits) < len(heads)


def _trace_some(
    inspection: Inspection, history: History, heads: Mapping[str, str]
) -> dict[str, Trace]:
    """For a moment only: the page runs again for the rest, and stays usable meanwhile."""
    deadline = time.monotonic() + SLICE_SECONDS
    for key in heads.items():
        if key not in inspection.traces and time.monotonic() < deadline:
            try:
                inspection.traces[key] = trace_thread(history, key[0], inspection.fact)
            except TooLarge:
                inspection.traces[key] = Trace(status="unknown", has_gaps=True)
    return {key[0]: inspection.traces[key] for key in heads.items() if key in inspection.traces}


def _status(trace: Trace | None, audited: Audited | None) -> str:
    if trace:
        kind, label = standing(trace)
        return text(f"fact {kind}", label)
    return badge(audited) if audited else ""


def _entry(thread: str, status: str, is_chosen: bool) -> str:
    name, to = text("", thread[:NAME_CHARS], "b"), Selection(choice=thread_handle(thread))
    return link(THREADS, to, "entry", name, status, aria_pressed=str(is_chosen).lower())
