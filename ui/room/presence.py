"""What the Lessons and Exercises pages call. For a visitor in no room, each does nothing."""

from functools import partial

import streamlit as st

from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.room_records import Place

from .. import visitor
from ..guard import guarded, showing_faults
from ..language import _
from ..lessons.lesson import lessons
from ..markup import draw, draw_notices, note, text
from ..timers import every
from . import member
from .tally import tally

LIVE_SECONDS = 2


def at_lesson(scenario: str, position: int, guess: str | None, is_revealed: bool) -> None:
    """Report a student's place and guess. For the instructor, draw the tally and the invitation."""
    if _arrive(Place("lessons", scenario), position):
        report = partial(rooms.report_guess, member.me(), scenario, guess, is_revealed=is_revealed)
        with showing_faults():
            member.report_changed(f"guess/{scenario}", (guess, is_revealed), report)


def at_exercise(name: str, passed: bool) -> None:
    """Report a student's place and pass. For the instructor, draw the count and the invitation."""
    if _arrive(Place("exercises", name), 0) and passed:
        report = partial(rooms.report_pass, member.me(), name)
        with showing_faults():
            member.report_changed(f"pass/{name}", True, report)


def hand_in(name: str, code: str) -> None:
    """Draw a student's button that hands in this code."""
    mine = member.membership()
    if not (mine and mine.student):
        return
    with (
        st.container(key="hand-in", horizontal=True, vertical_alignment="center"),
        showing_faults(),
    ):
        # Not in a callback, whose `code` would lack an edit that came with the click.
        if st.button(_("Hand in"), icon=":material/send:"):
            rooms.hand_in(member.me(), name, code, visitor.session().language)
        handed = rooms.own_hand_in(mine, name)
        if handed == code:
            draw(note("success", _("Handed in.")))
        elif handed:
            draw(text("dim", _("The instructor has an earlier version.")))
        else:
            draw(text("dim", _("The instructor will see this code, with your name.")))


def _arrive(place: Place, step: int) -> bool:
    """Says whether it is a student who has."""
    mine = member.membership()
    if mine and mine.student:
        with showing_faults():
            rooms.report_place(member.me(), mine.student, place)
    elif mine:
        with st.container(key="room-live"):
            every(LIVE_SECONDS, _teach, place, step)
    return bool(mine and mine.student)


def _teach(place: Place, step: int) -> None:
    with showing_faults():
        seen = rooms.overview(member.me())
        if place.page == "lessons":
            draw(tally(seen, lessons()[place.topic]))
        else:
            passed, handed = len(seen.passes[place.topic]), len(seen.hand_ins[place.topic])
            draw(
                text("", _("Passed: {passed}. Handed in: {handed}.", passed=passed, handed=handed))
            )
        sent = seen.invitation
        is_sent = sent and (sent.place, sent.step) == (place, step)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.button(
                _("Invite again") if is_sent else _("Invite everyone here"),
                key="invite",
                icon=":material/check:" if is_sent else ":material/campaign:",
                on_click=guarded(partial(rooms.invite, member.me(), place, step), "invite"),
            )
            draw(text("dim", _("Here: {n} of {all}", n=seen.places[place], all=len(seen.names))))
    if visitor.notices_to_show("invite"):
        draw_notices("invite")
