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


def thread_list(source: Inspection, history: History) -> tuple[str | None, bool]:
    """The chosen thread, and whether some threads are still to be traced."""
    st.text_input(
        _("Find a thread"),
        placeholder=_("Find a thread"),
        icon=":material/search:",
        label_visibility="collapsed",
        **bound("search", source.search, lambda typed: setattr(source, "search", typed)),
    )
    heads = source.threads(history)
    traces = _trace_some(source, history, heads) if source.fact else {}
    kind_of = cache(lambda trace: standing(trace)[0])
    kinds = {thread: kind_of(trace) for thread, trace in traces.items()}
    names = sorted(heads, key=lambda thread: _ORDER.index(kinds.get(thread)))
    chosen = visitor.selection(THREADS).choice
    if chosen not in heads:
        chosen = next((name for name in names if _handle(name) == chosen), next(iter(names), None))
    is_tracing = bool(source.fact) and len(traces) < len(heads)

    summary = ngettext("{n} thread", "{n} threads", len(heads))
    if is_tracing:
        summary += " · " + _("traced so far: {n}", n=number(len(traces)))
    if len(names) > SHOWN:
        summary += " · " + _("the first {n} are listed", n=SHOWN)
    entries = (_entry(name, traces.get(name), name == chosen) for name in names[:SHOWN])
    draw(text("dim", summary, "div"), tag("div", "entries", entries))
    return chosen, is_tracing


def _trace_some(source: Inspection, history: History, heads: Mapping[str, str]) -> dict[str, Trace]:
    """For a moment only: the page runs again for the rest, and stays usable meanwhile."""
    deadline = time.monotonic() + TRACE_SECONDS
    traces = {}
    for thread, head in heads.items():
        if (thread, head) not in source.traces and time.monotonic() < deadline:
            try:
                source.traces[thread, head] = trace_thread(history, thread, source.fact)
            except TooLarge:
                source.traces[thread, head] = Trace(status="unknown", has_gaps=True)
        if (thread, head) in source.traces:
            traces[thread] = source.traces[thread, head]
    return traces


def _handle(thread: str) -> str:
    """What a click sends back. A stranger's thread id can be of any length."""
    return thread if len(thread) <= _NAME_CHARS else str(hash(thread))


def _entry(thread: str, trace: Trace | None, is_chosen: bool) -> str:
    status = ""
    if trace:
        kind, label = standing(trace)
        status = text(f"fact {kind}", label)
    return link(
        THREADS,
        Selection(choice=_handle(thread)),
        "entry",
        text("", thread[:_NAME_CHARS], "b"),
        status,
        aria_pressed=str(is_chosen).lower(),
    )
