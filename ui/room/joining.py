"""What a join link shows in place of its page. Nothing is shared until Join is pressed."""

import streamlit as st

from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.classroom.exercises.work import load_work
from threadglass.agent.hosting import rooms
from threadglass.agent.problems import Problem

from .. import visitor
from ..guard import guarded
from ..language import _
from ..markup import draw, draw_notices, note, tag, text
from . import member


def asks_to_join() -> bool:
    """Draws the question, if the address names a room that the visitor is not in."""
    typed = st.query_params.get("room")
    if typed is None:
        return False
    try:
        code, mine = rooms.find(typed).code, member.reread()
    except Problem as problem:
        with st.container(key="join", width=560):
            draw(note("error", problem))
            code_form()
            st.button(_("Go on without a room"), type="tertiary", on_click=_go_on)
        return True
    if mine and mine.room.code == code:
        _go_on()
        return False
    with st.container(key="join", width=560):
        draw(text("name", _("Join room {code}?", code=code), "h2"), what_is_shared())
        if mine and mine.student:
            said = _(
                "You will leave room {code}, which removes what you shared there.",
                code=mine.room.code,
            )
            draw(note("warning", said))
        with st.form("join-form", border=False):
            st.text_input(
                _("Your name, or a nickname"), key="join-name", max_chars=rooms.MAX_NAME_CHARS
            )
            draw_notices("join")
            with st.container(horizontal=True):
                join = guarded(_join, "join")
                st.form_submit_button(_("Join"), type="primary", on_click=join, args=(code,))
                st.form_submit_button(_("Go on without a room"), type="tertiary", on_click=_go_on)
    return True


def what_is_shared() -> str:
    shared = (
        _("Your name, and which exercises you have passed."),
        _(
            "The code that you hand in, with your name and language. The instructor can run it"
            " and keep a copy."
        ),
        _(
            "As counts, without your name: whether you are here, which lesson or exercise you have"
            " open, and what you guessed in each lesson."
        ),
    )
    private = _(
        "Your messages, threads, keys and other code are not shared, and other students see only"
        " what the instructor shows them. You can leave on the Room page, which removes you and"
        " all of this from the room."
    )
    return tag(
        "div",
        "shared",
        text("", _("The instructor sees:"), "b"),
        tag("ul", "", (text("", item, "li") for item in shared)),
        text("dim", private, "p"),
    )


def code_form() -> None:
    def ask() -> None:
        st.query_params["room"] = visitor.widget_value("room-code").strip() or "?"

    with (
        st.form("code-form", border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        st.text_input(_("Room code"), key="room-code", max_chars=20, width=200)
        st.form_submit_button(_("Find the room"), on_click=ask)


def _join(code: str) -> None:
    rooms.join(member.me(), code, visitor.widget_value("join-name"))
    for name, exercise in exercises("en").items():
        if load_work(visitor.current().lessons, exercise).passed_code is not None:
            rooms.report_pass(member.me(), name)
    member.note_entry()
    _go_on()


def _go_on() -> None:
    st.query_params.pop("room", None)
