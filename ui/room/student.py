"""What a room shows a student on any page: the form for joining, and the instructor's invitations.

Nothing is shared until the student presses Join, and nothing moves until they accept an invitation.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

import streamlit as st

from threadglass.agent.classroom.exercises.catalog import exercises, load_work
from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.room_records import CoursePlace, Invitation
from threadglass.agent.hosting.rooms import Membership
from threadglass.agent.problems import Problem

from .. import visitor
from ..drawing import draw, draw_notices
from ..guard import guarded, showing_faults
from ..language import _
from ..lessons.lesson import lessons, title
from ..markup import note, tag, text
from ..shell import switch_page
from ..timers import every
from . import presence

POLL_SECONDS = 5


def asks_to_join() -> bool:
    """If the address names a room that the visitor is not in, draw the form for joining it.

    Return whether the form was drawn. It takes the place of the page.
    """
    typed_code = st.query_params.get("room")
    if typed_code is None:
        return False
    try:
        code = rooms.find(typed_code).code
        member = presence.read_membership()
    except Problem as problem:
        with st.container(key="join", width=560):
            draw(note("error", problem))
            code_form()
            st.button(_("Go on without a room"), type="tertiary", on_click=_drop_code_from_address)
        return True
    if member and member.room.code == code:
        _drop_code_from_address()
        return False
    with st.container(key="join", width=560):
        _join_form(code, member)
    return True


def _join_form(code: str, member: Membership | None) -> None:
    draw(text("name", _("Join room {code}?", code=code), "h2"), what_is_shared())
    if member and member.student:
        warning = _(
            "You will leave room {code}, which removes what you shared there.",
            code=member.room.code,
        )
        draw(note("warning", warning))
    with st.form("join-form", border=False):
        label = _("Your name, or a nickname")
        st.text_input(label, key="join-name", max_chars=rooms.MAX_NAME_CHARS)
        draw_notices("join")
        with st.container(horizontal=True):
            join = guarded(partial(_join, code), "join")
            st.form_submit_button(_("Join"), type="primary", on_click=join)
            st.form_submit_button(
                _("Go on without a room"), type="tertiary", on_click=_drop_code_from_address
            )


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
    heading = text("", _("The instructor sees:"), "b")
    items = tag("ul", "", (text("", item, "li") for item in shared))
    return tag("div", "shared", heading, items, text("dim", private, "p"))


def code_form() -> None:
    """Draw a box for a room's code. A typed code goes into the address, as a link's code is."""

    def put_code_in_address() -> None:
        # An empty box is answered as a wrong code is.
        st.query_params["room"] = visitor.widget_value("room-code").strip() or "?"

    with (
        st.form("code-form", border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        st.text_input(_("Room code"), key="room-code", max_chars=20, width=200)
        st.form_submit_button(_("Find the room"), on_click=put_code_in_address)


def _join(code: str) -> None:
    rooms.join(presence.visitor_id(), code, visitor.widget_value("join-name"))
    # Exercises that were passed before joining count too.
    for name, exercise in exercises("en").items():
        if load_work(visitor.current().lessons, exercise).passed_code is not None:
            rooms.report_pass(presence.visitor_id(), name)
    presence.note_room_entered()
    _drop_code_from_address()


def _drop_code_from_address() -> None:
    st.query_params.pop("room", None)


def follow_room(page: str) -> None:
    """Keep a student's page in touch with the room. News floats, so that no widget moves."""
    with st.container(key="room-news"), showing_faults():
        member = presence.refresh_membership()
        if member and member.student:
            if page not in ("lessons", "exercises"):  # Those two report their own place.
                rooms.report_place(presence.visitor_id(), member.student, CoursePlace())
            every(POLL_SECONDS, _poll, count())
        elif presence.was_removed():
            _show_removal()


def _poll(ticks: Iterator[int]) -> None:
    """Draw the room's news. This never reruns the page, in which the student may be typing."""
    with showing_faults():
        member = presence.known_membership()
        # The first tick is part of the page's run, which has just read the membership.
        if member and next(ticks) > 0:
            member = presence.read_membership()
            if member and member.student:
                # Reporting the same place again keeps the student from counting as away.
                rooms.report_place(presence.visitor_id(), member.student, member.student.place)
        if presence.was_removed():
            _show_removal()
        elif member is None:
            news = note("info", _("You are no longer in the room. Your own work is kept."))
            draw(news, classes="gone")
        elif member.invitation:
            _show_invitation(member.invitation)


def _show_removal() -> None:
    news = _("The instructor has removed you from the room. Your own work is kept.")
    draw(note("warning", news), classes="gone")
    if st.button(_("Got it"), key="dismiss-removal"):
        rooms.dismiss_removal(presence.visitor_id())
        presence.read_membership()
        st.rerun()


def _show_invitation(invitation: Invitation) -> None:
    place = invitation.place
    where = place_names().get(place, place.topic)
    if invitation.step:
        where = _("{lesson}, step {n}", lesson=where, n=invitation.step)
    answer = guarded(partial(rooms.answer, presence.visitor_id(), invitation))
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        draw(text("dim", _("The instructor invites you to"), "div"), text("", where, "b"))
        # With the number in the keys, a late click cannot answer the next invitation.
        accepts = st.button(_("Go there"), key=f"accept-{invitation.number}", type="primary")
        decline_key = f"decline-{invitation.number}"
        st.button(_("Not now"), key=decline_key, type="tertiary", on_click=answer)
    if accepts:
        answer()
        if place.page == "lessons":
            switch_page("lessons", lesson=place.topic, step=str(invitation.step))
        else:
            switch_page("exercises", exercise=place.topic)


def place_names() -> dict[CoursePlace, str]:
    """Return the numbered title of each lesson and exercise, in the visitor's language."""
    language = visitor.session().language
    names = {}
    for n, name in enumerate(lessons(), 1):
        label = _("Lesson {n}: {title}", n=n, title=title(name, language))
        names[CoursePlace("lessons", name)] = label
    for n, exercise in enumerate(exercises(language).values(), 1):
        label = _("Exercise {n}: {title}", n=n, title=exercise.title)
        names[CoursePlace("exercises", exercise.name)] = label
    return names
