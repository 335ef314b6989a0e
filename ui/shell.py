"""The frame around every page, with the menu of pages.

The frame paints before anything imports LangChain, which takes seconds on a new server. So the
modules that need LangChain are imported inside functions here.
"""

from contextvars import ContextVar
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit import config
from streamlit.navigation.page import StreamlitPage

from threadglass.agent import settings

from . import bridge, timers, visitor, waiting_line
from .drawing import Html, draw
from .guard import showing_faults
from .language import LANGUAGES, _
from .markup import tag, text

_HERE = Path(__file__).parent
_SHEETS = [_HERE / "style.css", *sorted(_HERE.glob("*/style.css"))]
_CSS = "".join(path.read_text(encoding="utf-8") for path in _SHEETS)
_STYLE = Html(f"<style>{_CSS}</style>")
_PAGES = _HERE.parent / "pages"
_TEACHING_PAGES = ("lessons", "exercises", "state", "room")
_is_inside = ContextVar("is_inside", default=False)


def enter() -> None:
    """Run the page inside the frame, unless it is there already. Every page calls this first.

    When a link to one page is a new server's first request, Streamlit runs it without `app.py`.
    """
    if not _is_inside.get():
        run()
        st.stop()


def run() -> None:
    """Draw the frame, and the page that the visitor has asked for.

    Neither may call `st.stop`, which would discard a message that arrived during the run.
    """
    # Community Cloud turns this on over config.toml, and a fast rerun can stop a script before its
    # callbacks have taken what was typed.
    config.set_option("runner.fastReruns", False)
    timers.skip_untimely_ticks()
    timers.send_each_run_whole()
    waiting_line.line_up_runs()
    token = _is_inside.set(True)
    try:
        with timers.page_run():
            _draw()
    finally:
        _is_inside.reset(token)


def switch_page(name: str, **query: str) -> None:
    st.switch_page(_PAGES / f"{name}.py", query_params=query)


def _page_menu() -> tuple[StreamlitPage, str]:
    """Draw the menu. Return the page that the visitor has asked for, and what that page is for."""
    titles_and_purposes = {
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
        "room": (_("Room"), _("Teach a group: see their guesses and solutions as they come.")),
    }
    hidden = _TEACHING_PAGES if settings.own_agent() else ()
    pages = [
        st.Page(
            _PAGES / f"{name}.py",
            title=title,
            default=name == "threads",
            visibility="hidden" if name in hidden else "visible",
        )
        for name, (title, _purpose) in titles_and_purposes.items()
    ]
    page = st.navigation(pages, position="top")
    _title, purpose = titles_and_purposes[page.url_path or "threads"]
    return page, purpose


def _draw() -> None:
    session = visitor.session()
    st.set_page_config(layout="wide", page_icon=_HERE / "logo.svg")
    _read_address()
    page, purpose = _page_menu()
    st.set_page_config(page_title=f"{page.title} · Threadglass")
    st.logo(_HERE / "logo.svg")
    st.html(_STYLE)
    frame = st.container(key="frame")
    with frame:
        _language_switch()
        bridge_slot = st.container(key="bridge-slot")
    room_in_intro = session.room
    intro = None if session.projector else st.html(_intro(purpose))

    with showing_faults():
        try:
            is_admitted = _admit()
        finally:
            # The bridge stores the visitor's id, so it comes after `_admit`, even if that fails.
            with bridge_slot:
                bridge.mount()
        if not is_admitted:
            draw(text("", _("Loading…"), "p"), classes="splash")
            return

        from .room import student

        with frame:  # Drawn here, entering or leaving a room moves none of the page's widgets.
            student.follow_room(page.url_path)
        if intro and session.room != room_in_intro:
            intro.html(_intro(purpose))
        if not student.asks_to_join():
            page.run()


def _read_address() -> None:
    """Take the language and the projector's mode from the query string."""
    session = visitor.session()
    asked: Any = st.query_params.get("lang", "").lower()
    if asked in LANGUAGES:
        session.language, session.chose_language = asked, True
    elif session.chose_language:
        st.query_params["lang"] = session.language  # Going to another page has cleared it.
    else:
        locale = (st.context.locale or "").lower()
        session.language = "ru" if locale.startswith("ru") else "en"
    session.projector = st.query_params.get("projector") == "1"


def _language_switch() -> None:
    def choose(language: str) -> None:
        st.query_params["lang"] = language

    st.segmented_control(
        _("Language"),
        LANGUAGES,
        format_func=str.upper,
        required=True,
        label_visibility="collapsed",
        **visitor.bound_choice("language", visitor.session().language, choose),
    )


def _intro(purpose: str) -> str:
    name = tag("b", "product", "Threadglass", role="heading", aria_level=1)
    room = visitor.session().room
    in_room = text("in-room", _("Room {code}", code=room)) if room else ""
    return tag("div", "tg intro", name, text("purpose", purpose), in_room)


def _admit() -> bool:
    """Open the visitor's workspace. Return False if the browser has yet to say who they are."""
    session = visitor.session()
    stored_id = session.visitor or bridge.stored_id()
    if stored_id is None:
        return False

    from threadglass.agent.middleware import tokens

    tokens.load_vocabulary()  # It loads in the background, beside the slow import below.
    from threadglass.agent.hosting.visitor import is_visitor_id, new_visitor_id

    if session.visitor is None:
        session.has_workspace = is_visitor_id(stored_id)
        session.visitor = stored_id if session.has_workspace else new_visitor_id()
    event = visitor.current().take_event()
    session.has_workspace = True
    if event == "wiped":
        warning = _(
            "Your earlier threads are no longer on this server: they expired, or its disk was"
            " wiped. You are starting afresh."
        )
        visitor.tell("warning", warning)
    elif event == "damaged":
        warning = _(
            "Your workspace file was damaged. It has been set aside on the server, and you are"
            " starting afresh."
        )
        visitor.tell("warning", warning)
    return True
