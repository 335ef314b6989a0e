"""The room that this visitor is in, and what it adds to the Lessons and Exercises pages.

There a student reports their place, guesses and passes, and the instructor sees live counts. A
visitor in no room is looked up once, and then costs these pages nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import streamlit as st

from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.room_records import CoursePlace
from threadglass.agent.hosting.rooms import Membership, RoomOverview

from .. import visitor
from ..drawing import draw, draw_notices
from ..guard import guarded, showing_faults
from ..language import _
from ..lessons.lesson import Lesson, lessons
from ..markup import note, tag, text
from ..timers import every

LIVE_SECONDS = 2
"""The instructor's counts are redrawn this often."""


@dataclass
class _KnownRoom:
    """What this tab last read from the room, and what it has reported there."""

    membership: Membership | None = None
    was_removed: bool = False
    rooms_entered: int | None = None
    reported: dict[CoursePlace, object] = field(default_factory=dict)
    """A page is drawn far more often than a guess or a pass changes, so each is reported once."""


def visitor_id() -> str:
    found = visitor.session().visitor
    assert found is not None
    return found


def known_membership() -> Membership | None:
    """Return the membership as this tab last read it."""
    return visitor.page_state(_KnownRoom).membership


def was_removed() -> bool:
    return visitor.page_state(_KnownRoom).was_removed


def read_membership() -> Membership | None:
    """Read the membership from the database, and remember it."""
    member, known = rooms.membership(visitor_id()), visitor.page_state(_KnownRoom)
    known.membership = member
    known.was_removed = member is None and rooms.was_removed(visitor_id())
    visitor.session().room = member.room.code if member else None
    return member


def refresh_membership() -> Membership | None:
    """Read the membership again if the visitor is in a room, or may have entered one."""
    known = visitor.page_state(_KnownRoom)
    rooms_entered = visitor.current().rooms_entered
    if known.rooms_entered != rooms_entered:
        read_membership()
        known.rooms_entered = rooms_entered
        known.reported.clear()
    elif known.membership:
        read_membership()
    return known.membership


def note_room_entered() -> None:
    """Make each of the visitor's tabs read the membership at its next run."""
    visitor.current().rooms_entered += 1


def at_lesson(name: str, position: int, guess: str | None, *, is_revealed: bool) -> None:
    report = partial(rooms.report_guess, visitor_id(), name, guess, is_revealed=is_revealed)
    _at(CoursePlace("lessons", name), position, (guess, is_revealed), report)


def at_exercise(name: str, *, has_passed: bool) -> None:
    report = partial(rooms.report_pass, visitor_id(), name)
    _at(CoursePlace("exercises", name), 0, "passed" if has_passed else None, report)


def _at(place: CoursePlace, step: int, news: object, report: Callable[[], None]) -> None:
    """Report a student's place and any `news` that has changed, or draw the instructor's counts."""
    known = visitor.page_state(_KnownRoom)
    if known.membership is None:
        return
    if known.membership.student is None:
        with st.container(key="room-live"):
            every(LIVE_SECONDS, _live_counts, place, step)
        return
    with showing_faults():
        rooms.report_place(visitor_id(), known.membership.student, place)
        if news and news != known.reported.get(place):
            report()
            known.reported[place] = news


def hand_in_button(exercise: str, code: str) -> None:
    """For a student, draw the button that hands in this code."""
    member = known_membership()
    if member is None or member.student is None:
        return
    with (
        st.container(key="hand-in", horizontal=True, vertical_alignment="center"),
        showing_faults(),
    ):
        # A callback would get the `code` of the last run, without an edit that came with the click.
        if st.button(_("Hand in"), icon=":material/send:"):
            rooms.hand_in(visitor_id(), exercise, code, visitor.session().language)
        handed_in = rooms.own_hand_in(member.room, member.student, exercise)
        if handed_in == code:
            draw(note("success", _("Handed in.")))
        elif handed_in:
            draw(text("dim", _("The instructor has an earlier version.")))
        else:
            draw(text("dim", _("The instructor will see this code, with your name.")))


def _live_counts(place: CoursePlace, step: int) -> None:
    with showing_faults():
        overview = rooms.overview(visitor_id())
        if place.page == "lessons":
            draw(guess_tally(overview, lessons()[place.topic]))
        else:
            passed, handed = len(overview.passes[place.topic]), len(overview.hand_ins[place.topic])
            counts = _("Passed: {passed}. Handed in: {handed}.", passed=passed, handed=handed)
            draw(text("", counts))
        _invite_button(overview, place, step)
    if visitor.notices_to_show("invite"):
        draw_notices("invite")


def _invite_button(overview: RoomOverview, place: CoursePlace, step: int) -> None:
    last = overview.invitation
    is_sent = last is not None and last.place == place and last.step == step
    with st.container(key="invite-row", horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.button(
            _("Invite again") if is_sent else _("Invite everyone here"),
            key="invite",
            icon=":material/check:" if is_sent else ":material/campaign:",
            on_click=guarded(partial(rooms.invite, visitor_id(), place, step), "invite"),
        )
        here = _("Here: {n} of {all}", n=overview.places[place], all=len(overview.names))
        draw(text("dim", here))


def guess_tally(overview: RoomOverview, lesson: Lesson) -> str:
    """Return the HTML of the class's votes for each of the lesson's options."""
    votes = overview.guesses[lesson.scenario]
    guessed = sum(votes[option] for option in lesson.options)
    caption = _("Guessed before their reveal: {n} of {all}", n=guessed, all=len(overview.names))
    counts = [(label, votes[option]) for option, label in lesson.options.items()]
    return tag("div", "tally", text("dim", caption, "div"), count_bars(counts, guessed))


def count_bars(counts: Iterable[tuple[str, int]], total: int) -> str:
    """Return the HTML of a bar for each label, as long as its count's share of `total`."""
    bars = []
    for label, count in counts:
        style = f"--share: {count / max(total, 1):.0%}"
        bars.append(tag("div", "count", text("", label), text("", f"×{count}", "b"), style=style))
    return tag("div", "counts", bars)
