"""What a student has on every page: word from the room, which floats so that nothing moves."""

from functools import partial

import streamlit as st

from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.room_records import Invitation, Place

from ..guard import guarded, showing_faults
from ..language import _
from ..markup import draw, note, text
from ..switching import switch_page
from ..timers import every
from . import member
from .places import place_names

POLL_SECONDS = 5


def follow_room(page: str) -> None:
    with st.container(key="room-news"), showing_faults():
        if (mine := member.refresh()) and mine.student:
            if page not in ("lessons", "exercises"):
                rooms.report_place(member.me(), mine.student, Place())
            every(POLL_SECONDS, _poll, [])


def _poll(runs: list[None]) -> None:
    """It never reruns the page, which could be taking a student's typing."""
    runs.append(None)
    with showing_faults():
        mine = member.membership()
        if mine and len(runs) > 1 and (mine := member.reread()) and mine.student:
            rooms.report_place(member.me(), mine.student, mine.student.place)
        if not mine:
            draw(
                note("info", _("You are no longer in the room. Your own work is kept.")),
                classes="gone",
            )
        elif mine.invitation:
            _invitation(mine.invitation)


def _invitation(invitation: Invitation) -> None:
    place = invitation.place
    where = place_names().get(place, place.topic)
    if invitation.step:
        where = _("{lesson}, step {n}", lesson=where, n=invitation.step)
    answer = guarded(partial(rooms.answer, member.me(), invitation))
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        draw(text("dim", _("The instructor invites you to"), "div"), text("", where, "b"))
        # With the number in the key, a late click cannot answer the next invitation.
        goes = st.button(_("Go there"), key=f"accept-{invitation.number}", type="primary")
        key = f"decline-{invitation.number}"
        st.button(_("Not now"), key=key, type="tertiary", on_click=answer)
    if goes:
        answer()
        lesson = {"lesson": place.topic, "step": str(invitation.step)}
        query = lesson if place.page == "lessons" else {"exercise": place.topic}
        switch_page(place.page, **query)
