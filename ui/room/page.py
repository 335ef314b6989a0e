"""The Room page: the way in, a student's way out, and the instructor's live view."""

import time
from collections.abc import Iterator

import segno
import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.room_records import Room

from .. import visitor
from ..guard import guarded, showing_faults
from ..language import _
from ..lessons.lesson import lessons
from ..markup import draw, draw_notices, note, tag, text
from ..timers import every
from . import member
from .hand_ins import hand_ins, student_name
from .joining import code_form, what_is_shared
from .places import place_names
from .presence import LIVE_SECONDS
from .tally import bars, tally


def room_page() -> None:
    mine = member.reread()
    draw_notices("page")
    if mine is None:
        _ways_in()
    elif mine.student:
        with st.container(width=560):
            draw(_heading(_("Room {code}", code=mine.room.code)), what_is_shared())
            draw(text("dim", _time_left(mine.room)))
            st.button(_("Leave the room"), icon=":material/logout:", on_click=guarded(_leave))
    else:
        door, live = st.columns([1, 3], gap="medium")
        with door:
            _door(mine.room)
        with live:
            every(LIVE_SECONDS, _live)


def _ways_in() -> None:
    teach, learn = st.columns(2, border=True)
    with teach:
        about = _(
            "You get a link and a QR code. Students join with no account, and you see where they"
            " are, what they guess and what they hand in. Only this browser can lead the room."
        )
        draw(_heading(_("For the instructor")), text("", about, "p"))
        if settings.is_local():
            said = _("In local mode only this computer can join. Host the app for a class.")
            draw(note("warning", said))
        else:
            limits = settings.limits()
            said = _(
                "A room holds up to {n} students, and lasts {hours} h.",
                n=limits.room_students,
                hours=limits.room_hours,
            )
            draw(text("dim", said))
        st.button(_("Open a room"), type="primary", on_click=guarded(_open))
    with learn:
        about = _("Open the instructor's link, or enter its code. You see what is shared first.")
        draw(_heading(_("For a student")), text("", about, "p"))
        code_form()


def _door(room: Room) -> None:
    link = f"{(st.context.url or '').removesuffix('/room')}/?room={room.code}"
    picture = segno.make_qr(link).png_data_uri(scale=1, border=4)
    qr = tag("img", "qr", src=picture, alt=_("QR code of the link"))
    draw(text("room-code", room.code, "div"), qr)
    st.code(link, language=None, wrap_lines=True)
    advice = _("Invite everyone from a lesson or an exercise.")
    every(60, lambda: draw(text("dim", f"{_time_left(room)} {advice}")))
    with st.popover(_("Close the room")):
        draw(
            text("", _("Students keep their own work. The room's names, guesses and hand-ins go."))
        )
        st.button(_("Close it"), type="primary", on_click=guarded(_close))


def _live() -> None:
    with showing_faults():
        seen = rooms.overview(member.me())
        left, right = st.columns(2, gap="medium")
        with left:
            draw(_whereabouts(seen), classes="whereabouts")
            draw(_heading(_("Guesses")), _guesses(seen), classes="guesses")
        with right:
            draw(_heading(_("Hand-ins")))
            hand_ins(seen)
            draw(_heading(_("Exercises")), _results(seen))


def _whereabouts(seen: rooms.Overview) -> Iterator[str]:
    everybody, names = len(seen.names), place_names()
    counts = [(name, seen.places[place]) for place, name in names.items()]
    counts.append((_("On other pages"), seen.places.total() - sum(n for _name, n in counts)))
    counts.append((_("Away"), everybody - seen.places.total()))
    yield _heading(_("Students: {n}", n=everybody))
    yield bars(((name, count) for name, count in counts if count), everybody)


def _guesses(seen: rooms.Overview) -> list[str]:
    guessed = [
        text("", f"{n}. {lesson.question}", "b") + tally(seen, lesson)
        for n, lesson in enumerate(lessons().values(), 1)
        if any(seen.guesses[lesson.scenario][option] for option in lesson.options)
    ]
    return guessed or [text("dim", _("Nobody has guessed yet."))]


def _results(seen: rooms.Overview) -> str:
    catalog = exercises(visitor.session().language)

    def row(first: str, cells: Iterator[str]) -> str:
        return tag("tr", "", text("", first, "th"), cells)

    def cell(student: int, name: str) -> str:
        passed = text("passed success", "✓" * (student in seen.passes[name]))
        return tag("td", "", passed, text("handed", "✉" * (student in seen.hand_ins[name])))

    rows = [
        row("", (text("", n, "th") for n in range(1, len(catalog) + 1))),
        row(_("Have passed"), (text("", len(seen.passes[name]), "td") for name in catalog)),
        *(row(student_name(seen, n), (cell(n, name) for name in catalog)) for n in seen.names),
    ]
    titles = " · ".join(f"{n}\xa0{each.title}" for n, each in enumerate(catalog.values(), 1))
    legend = text("dim", titles, "div") + text("dim", _("✓ has passed, ✉ has handed in"), "div")
    return legend + tag("table", "results", rows)


def _heading(words: str) -> str:
    return text("name", words, "h2")


def _time_left(room: Room) -> str:
    hours, minutes = divmod(max(int(room.expires - time.time()), 0) // 60, 60)
    return _("It expires in {hours} h {minutes} min.", hours=hours, minutes=minutes)


def _open() -> None:
    rooms.open_room(member.me())
    member.note_entry()


def _close() -> None:
    rooms.close(member.me())
    member.reread()


def _leave() -> None:
    rooms.leave(member.me())
    member.reread()
    visitor.tell("success", _("You have left, and what you shared is removed from the room."))
