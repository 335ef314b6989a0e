"""The frame around every page. It paints before anything imports LangChain."""

import time
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit import config

from . import bridge, visitor
from .guard import showing_faults
from .language import LANGUAGES, _
from .markup import draw, tag, text
from .switching import page_file
from .timers import every, noting_timers, send_each_run_whole, skip_untimely_ticks

_HERE = Path(__file__).parent
_STYLE = "".join(
    path.read_text(encoding="utf-8")
    for path in (_HERE / "style.css", *sorted(_HERE.glob("*/style.css")))
)
_REFRESH_SHARE = 0.1
_LONGEST_REST_SECONDS = 2.0
_inside = ContextVar("inside", default=False)
_cpu_at_start = ContextVar("cpu_at_start", default=0.0)


def enter() -> None:
    """Every page's first call: a deep link to a cold server runs a page without `app.py`."""
    if not _inside.get():
        run()
        st.stop()


def run() -> None:
    """It must end without `st.stop`, which throws away a message that arrived during the run."""
    token = _inside.set(True)
    _cpu_at_start.set(time.thread_time())
    try:
        with noting_timers():
            _run()
    finally:
        _inside.reset(token)


def keep_refreshing(seconds: float | None) -> None:
    """Run the page again and again while something works in the background."""
    if seconds:
        # A page that is costly to draw waits longer, so that it cannot take the whole server.
        rest = (time.thread_time() - _cpu_at_start.get()) / _REFRESH_SHARE
        every(max(seconds, min(rest, _LONGEST_REST_SECONDS)), _tick, [])


def _tick(runs: list[None]) -> None:
    runs.append(None)
    if len(runs) > 1:
        st.rerun()


def _run() -> None:
    # Community Cloud turns this on over config.toml, and a fast rerun can stop a script before its
    # callbacks have taken what was typed.
    config.set_option("runner.fastReruns", False)
    skip_untimely_ticks()
    send_each_run_whole()
    st.set_page_config(layout="wide", page_icon=_HERE / "logo.svg")
    _read_address()
    described = _pages()
    pages = [
        st.Page(page_file(name), title=title, default=name == "threads")
        for name, (title, _purpose) in described.items()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · Threadglass")
    st.logo(_HERE / "logo.svg")
    st.html(f"<style>{_STYLE}</style>")
    with (frame := st.container(key="frame")):
        st.segmented_control(
            _("Language"),
            LANGUAGES,
            format_func=str.upper,
            required=True,
            label_visibility="collapsed",
            **visitor.bound_choice("language", visitor.session().language, _choose_language),
        )
        bridge_slot = st.container(key="bridge-slot")
    purpose, room = described[page.url_path or "threads"][1], visitor.session().room
    intro = None if visitor.session().projector else st.html(_intro(purpose))
    stored = "" if visitor.session().visitor else bridge.stored_id()
    with showing_faults():
        try:
            if stored is not None:
                _admit(stored)
        finally:
            with bridge_slot:
                bridge.mount()
        if stored is None:
            draw(text("", _("Loading…"), "p"), classes="splash")
            return
        from .room import joining, student

        with frame:  # So that entering or leaving a room moves none of the page's widgets.
            student.follow_room(page.url_path)
        if intro and visitor.session().room != room:
            intro.html(_intro(purpose))
        if not joining.asks_to_join():
            page.run()


def _intro(purpose: str) -> str:
    name = tag("b", "product", "Threadglass", role="heading", aria_level=1)
    room = visitor.session().room
    in_room = text("in-room", _("Room {code}", code=room)) if room else ""
    return tag("div", "tg intro", name, text("purpose", purpose), in_room)


def _pages() -> dict[str, tuple[str, str]]:
    """By file name: the title, and what the page is for."""
    return {
        "threads": (
            _("Threads"),
            _("See what an agent remembers, and which middleware made it forget."),
        ),
        "inspect": (
            _("Inspect"),
            _("Find the step that lost a fact, in your threads or in any LangGraph database."),
        ),
        "compare": (
            _("Compare"),
            _("Replay conversations under several memory policies, and see what each one loses."),
        ),
        "lessons": (
            _("Lessons"),
            _("Learn how an agent's memory works: guess what will happen, then watch it run."),
        ),
        "exercises": (
            _("Exercises"),
            _("Write your own hook, and have it checked on conversations that you have not seen."),
        ),
        "state": (
            _("State"),
            _("Follow a support ticket through a graph, and see how each node changes its state."),
        ),
        "room": (
            _("Room"),
            _("Teach a group: see their guesses and solutions as they come."),
        ),
    }


def _read_address() -> None:
    session = visitor.session()
    asked: Any = st.query_params.get("lang", "").lower()
    if asked in LANGUAGES:
        session.language, session.chose_language = asked, True
    elif session.chose_language:
        st.query_params["lang"] = session.language  # Navigation has cleared it.
    else:
        session.language = "ru" if (st.context.locale or "").lower().startswith("ru") else "en"
    session.projector = st.query_params.get("projector") == "1"


def _choose_language(language: str) -> None:
    st.query_params["lang"] = language


def _admit(stored: str) -> None:
    from threadglass.agent.middleware import tokens

    tokens.load_vocabulary()
    from threadglass.agent.hosting.visitor import is_visitor_id, new_visitor_id

    session = visitor.session()
    if session.visitor is None:
        session.returning = is_visitor_id(stored)
        session.visitor = stored if session.returning else new_visitor_id()
    event = visitor.current().take_event()
    session.returning = True
    if event:
        events = {
            "wiped": _(
                "Your earlier threads are no longer on this server: they expired, or its disk was"
                " wiped. You are starting afresh."
            ),
            "restored": _(
                "Your workspace file was damaged. Every answered turn has been restored from its"
                " backup."
            ),
            "damaged": _(
                "Your workspace file and its backup were damaged. The file has been set aside"
                " on the server, and you are starting afresh."
            ),
        }
        visitor.tell("warning", events[event])
