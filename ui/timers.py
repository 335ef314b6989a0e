"""Parts of a page that redraw themselves, and two patches that make Streamlit's timers safe.

A fragment with `run_every` starts a timer in the browser, and each tick of it asks the server for a
run. The patches use private names of `AppSession`, so `requirements.txt` holds Streamlit to one
minor version.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

import streamlit as st
from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.runtime.app_session import AppSession, AppSessionState
from streamlit.runtime.scriptrunner import RerunData

from . import visitor

_REFRESH_SHARE_OF_CPU = 0.1
_LONGEST_REST_SECONDS = 2.0
_cpu_at_start = ContextVar("cpu_at_start", default=0.0)


@dataclass
class _LastRun:
    """What is known about the last run of the whole page."""

    reached_the_end: bool = False
    has_timers: bool = False


def every(seconds: float, draw: Callable[..., None], *arguments: object) -> None:
    """Call `draw` now, and again at that interval. Use this in place of `run_every`."""
    visitor.page_state(_LastRun).has_timers = True
    st.fragment(draw, run_every=seconds)(*arguments)


def keep_refreshing(seconds: float | None) -> None:
    """Run the whole page at that interval, for as long as the page keeps calling this."""
    if not seconds:
        return
    is_tick = False

    def rerun_on_tick() -> None:
        nonlocal is_tick
        if is_tick:
            st.rerun()
        is_tick = True  # The first call is part of the page's own run.

    # A page that is costly to draw waits longer, so that it cannot take the whole server.
    cost = time.thread_time() - _cpu_at_start.get()
    rest = min(cost / _REFRESH_SHARE_OF_CPU, _LONGEST_REST_SECONDS)
    every(max(seconds, rest), rerun_on_tick)


@contextmanager
def page_run() -> Iterator[None]:
    """Wrap a run of the whole page, to note its cost, its timers and whether it ends."""
    _cpu_at_start.set(time.thread_time())
    run = visitor.page_state(_LastRun)
    run.reached_the_end = run.has_timers = False
    yield
    run.reached_the_end = True


def may_rerun_a_part() -> bool:
    """Return whether a click may be answered by running one fragment and not the whole page.

    A click outside a fragment stops the browser's timers, and only a whole run starts them again.
    """
    run = visitor.page_state(_LastRun)
    return run.reached_the_end and not run.has_timers


@cache
def skip_untimely_ticks() -> None:
    """Patch Streamlit to ignore two kinds of tick. Nothing is lost, since the timer fires again.

    A tick that arrives during a run would start the next run with no rest between the two.
    A tick just after `st.switch_page` still names the old page, and would clear the new one.
    """
    request_rerun = AppSession.request_rerun

    def request_unless_untimely(session: AppSession, state: ClientState | None) -> None:
        if state and state.is_auto_rerun:
            is_running = session._scriptrunner is not None
            if is_running or state.page_script_hash != session.page_script_hash:
                return
        request_rerun(session, state)

    AppSession.request_rerun = request_unless_untimely  # type: ignore[assignment]


@cache
def send_each_run_whole() -> None:
    """Patch Streamlit to send all of a run's messages before it starts the next run.

    A run's messages wait in the event loop's queue. If a request arrives just as the run ends,
    Streamlit replaces the runner at once, and then ignores what the old runner had queued. The page
    would lose its last elements and its timers. So the new run joins the end of that queue.
    """
    create_scriptrunner = AppSession._create_scriptrunner

    def create_after_queued_messages(session: AppSession, rerun: RerunData) -> None:
        if session._scriptrunner is None:
            create_scriptrunner(session, rerun)
        else:
            session._event_loop.call_soon_threadsafe(start, session, rerun)

    def start(session: AppSession, rerun: RerunData) -> None:
        # Another request may have started a runner meanwhile, which can take this one too.
        if session._scriptrunner and session._scriptrunner.request_rerun(rerun):
            return
        if session._state != AppSessionState.SHUTDOWN_REQUESTED:
            create_scriptrunner(session, rerun)

    AppSession._create_scriptrunner = create_after_queued_messages  # type: ignore[assignment]
