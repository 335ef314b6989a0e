"""A searchable list of threads, each with the fate of the fact that is being traced."""

import time
from collections.abc import Mapping
from functools import cache

import streamlit as st

from agent.analysis.trace import Trace, trace_thread
from agent.history.keeper import TooLarge
from agent.history.reader import History

from .. import visitor
from ..explanations import standing
from ..language import _, ngettext, number
from ..markup import draw, link, tag, text
from ..visitor import Selection, bound
from .source import THREADS, Inspection

SHOWN = 50
_NAME_CHARS = 200
TRACE_SECONDS = 1.0
_ORDER = ("lost", "hidden", "warning", "summarized", "present", "unknown", None, "never_seen")


def thread_list(inspection: Inspection, history: History) -> tuple[str | None, bool]:
    """The chosen thread, and whether some threads are still to be traced."""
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
    chosen = visitor.selection(THREADS).choice
    if chosen not in heads:
        chosen = next((name for name in names if _handle(name) == chosen), next(iter(names), None))
    is_tracing = bool(inspection.fact) and len(traces) < len(heads)

    summary = ngettext("{n} thread", "{n} threads", len(heads))
    if is_tracing:
        summary += " · " + _("traced so far: {n}", n=number(len(traces)))
    if len(names) > SHOWN:
        summary += " · " + _("the first {n} are listed", n=SHOWN)
    entries = (_entry(name, traces.get(name), name == chosen) for name in names[:SHOWN])
    draw(text("dim", summary, "div"), tag("div", "entries", entries))
    return chosen, is_tracing


def _trace_some(
    inspection: Inspection, history: History, heads: Mapping[str, str]
) -> dict[str, Trace]:
    """For a moment only: the page runs again for the rest, and stays usable meanwhile."""
    deadline = time.monotonic() + TRACE_SECONDS
    for key in heads.items():
        if key not in inspection.traces and time.monotonic() < deadline:
            try:
                inspection.traces[key] = trace_thread(history, key[0], inspection.fact)
            except TooLarge:
                inspection.traces[key] = Trace(status="unknown", has_gaps=True)
    return {key[0]: inspection.traces[key] for key in heads.items() if key in inspection.traces}


def _handle(thread: str) -> str:
    """What a click sends back. A stranger's thread id can be of any length."""
    return thread if len(thread) <= _NAME_CHARS else str(hash(thread))


def _entry(thread: str, trace: Trace | None, is_chosen: bool) -> str:
    status = ""
    if trace:
        kind, label = standing(trace)
        status = text(f"fact {kind}", label)
    name, to = text("", thread[:_NAME_CHARS], "b"), Selection(choice=_handle(thread))
    return link(THREADS, to, "entry", name, status, aria_pressed=str(is_chosen).lower())
