"""The Room page: opening, joining and leaving a room, and the instructor's live view of it."""

import time
from functools import partial

import segno
import streamlit as st

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import exercises
from threadglass.agent.hosting import rooms
from threadglass.agent.hosting.room_records import Room, Student
from threadglass.agent.hosting.rooms import RoomOverview
from threadglass.agent.workspace.columns import layout, playback
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.scenarios.files import MAX_NAME_CHARS

from .. import visitor
from ..drawing import draw, draw_notices
from ..guard import guarded, showing_faults
from ..language import _
from ..lessons.lesson import lessons
from ..markup import note, tag, text
from ..shell import switch_page
from ..threads.columns import MAX_IN_A_ROW
from ..threads.controls import HOME, tell_kept
from ..timers import every
from . import presence
from .presence import visitor_id
from .student import code_form, place_names, what_is_shared


def room_page() -> None:
    member = presence.read_membership()
    draw_notices("page")
    if member is None:
        _open_or_join()
    elif member.student:
        _student_view(member.room, member.student)
    else:
        side, main = st.columns([1, 3], gap="medium")
        with side:
            _link_and_controls(member.room)
        with main:
            every(presence.LIVE_SECONDS, _live_view)


def _open_or_join() -> None:
    def open_room() -> None:
        rooms.open_room(visitor_id())
        presence.note_room_entered()

    for_instructor, for_student = st.columns(2, border=True)
    with for_instructor:
        about = _(
            "You get a link and a QR code. Students join with no account, and you see where they"
            " are, what they guess and what they hand in. Only this browser can lead the room."
        )
        draw(_heading(_("For the instructor")), text("", about, "p"))
        if settings.is_local():
            warning = _("In local mode only this computer can join. Host the app for a class.")
            draw(note("warning", warning))
        else:
            limits = _(
                "A room holds up to {n} students, and lasts {hours} h.",
                n=settings.limits().room_students,
                hours=settings.limits().room_hours,
            )
            draw(text("dim", limits))
        st.button(_("Open a room"), type="primary", on_click=guarded(open_room))
    with for_student:
        about = _("Open the instructor's link, or enter its code. You see what is shared first.")
        draw(_heading(_("For a student")), text("", about, "p"))
        code_form()


def _student_view(room: Room, student: Student) -> None:
    def leave() -> None:
        rooms.leave(visitor_id())
        presence.read_membership()
        visitor.tell("success", _("You have left, and what you shared is removed from the room."))

    with st.container(width=560):
        label = _student_label(student.number, student.name)
        known_as = text("known-as", _("The instructor sees you as {name}.", name=label), "p")
        draw(_heading(_("Room {code}", code=room.code)), known_as, what_is_shared())
        draw(text("dim", _time_left(room)))
        st.button(_("Leave the room"), icon=":material/logout:", on_click=guarded(leave))


def _link_and_controls(room: Room) -> None:
    def close() -> None:
        rooms.close(visitor_id())
        presence.read_membership()

    app_url = (st.context.url or "").removesuffix("/room")
    link = f"{app_url}/?room={room.code}"
    picture = segno.make_qr(link).png_data_uri(scale=1, border=4)
    qr_code = tag("img", "qr", src=picture, alt=_("QR code of the link"))
    draw(text("room-code", room.code, "div"), qr_code)
    st.code(link, language=None, wrap_lines=True)
    advice = _("Invite everyone from a lesson or an exercise.")
    every(60, lambda: draw(text("dim", f"{_time_left(room)} {advice}")))
    with st.popover(_("Close the room")):
        effect = _("Students keep their own work. The room's names, guesses and hand-ins go.")
        draw(text("", effect))
        st.button(_("Close it"), type="primary", on_click=guarded(close))


def _live_view() -> None:
    with showing_faults():
        overview = rooms.overview(visitor_id())
        left, right = st.columns(2, gap="medium")
        with left:
            heading = _heading(_("Students: {n}", n=len(overview.names)))
            draw(heading, _students_by_place(overview), classes="whereabouts")
            if overview.names:
                _removal_form(overview)
            draw(_heading(_("Guesses")), _guesses(overview), classes="guesses")
        with right:
            draw(_heading(_("Hand-ins")))
            _hand_in_chooser(overview)
            draw(_heading(_("Exercises")), _results_table(overview))


def _students_by_place(overview: RoomOverview) -> str:
    counts = [(name, overview.places[place]) for place, name in place_names().items()]
    at_named_places = sum(count for _name, count in counts)
    everybody, present = len(overview.names), overview.places.total()
    counts.append((_("On other pages"), present - at_named_places))
    counts.append((_("Away"), everybody - present))
    return presence.count_bars([(name, count) for name, count in counts if count], everybody)


def _guesses(overview: RoomOverview) -> list[str]:
    parts = []
    for number, lesson in enumerate(lessons().values(), 1):
        votes = overview.guesses[lesson.scenario]
        if any(votes[option] for option in lesson.options):
            parts.append(text("", f"{number}. {lesson.question}", "b"))
            parts.append(presence.guess_tally(overview, lesson))
    return parts or [text("dim", _("Nobody has guessed yet."))]


def _results_table(overview: RoomOverview) -> str:
    """Return a table with a row for each student and a column for each exercise."""
    catalog = exercises(visitor.session().language)

    def row(heading: str, cells: list[str]) -> str:
        return tag("tr", "", text("", heading, "th"), cells)

    def cell(student: int, exercise: str) -> str:
        passed = "✓" if student in overview.passes[exercise] else ""
        handed_in = "✉" if student in overview.hand_ins[exercise] else ""
        return tag("td", "", text("passed success", passed), text("handed", handed_in))

    rows = [
        row("", [text("", number, "th") for number in range(1, len(catalog) + 1)]),
        row(_("Have passed"), [text("", len(overview.passes[name]), "td") for name in catalog]),
    ]
    for student in overview.names:
        cells = [cell(student, name) for name in catalog]
        rows.append(row(_student_label(student, overview.names[student]), cells))
    titles = " · ".join(f"{n}\xa0{each.title}" for n, each in enumerate(catalog.values(), 1))
    legend = text("dim", titles, "div") + text("dim", _("✓ has passed, ✉ has handed in"), "div")
    return legend + tag("table", "results", rows)


def _hand_in_chooser(overview: RoomOverview) -> None:
    language = visitor.session().language
    catalog = exercises(language)
    with_hand_ins = [name for name in catalog if overview.hand_ins[name]]
    if not with_hand_ins:
        draw(text("dim", _("Nothing has been handed in yet.")))
        return
    exercise = st.selectbox(
        _("Exercise"),
        with_hand_ins,
        format_func=lambda name: catalog[name].title,
        key=f"handed-{language}",
    )
    by_label = {_student_label(n, overview.names[n]): n for n in overview.hand_ins[exercise]}
    labels = st.multiselect(
        _("Up to four students"),
        by_label,
        key=f"chosen-{exercise}",
        wrap=True,
        placeholder=_("Choose whose code to see"),
    )
    # Streamlit's `max_selections` would do this, but its message is always in English.
    if len(labels) > MAX_IN_A_ROW:
        draw(note("warning", _("Four fit side by side. Remove the others.")))
        return
    students = [by_label[label] for label in labels]

    can_open = bool(students) and settings.may_run_code()
    if catalog[exercise].spans_threads and len(students) > 1:
        draw(note("info", _("This exercise plays several threads, so open one hand-in at a time.")))
        can_open = False
    if st.button(_("Open side by side"), type="primary", disabled=not can_open):
        has_opened = guarded(_open_hand_ins, "hand-ins")(overview, exercise, students)
        if has_opened:
            switch_page("threads")
    draw_notices("hand-ins")
    if students:
        with st.container(height=300, gap="xsmall"):
            for student in students:
                draw(text("", _student_label(student, overview.names[student]), "b"))
                st.code(rooms.handed_in(visitor_id(), exercise, student), wrap_lines=True)


def _open_hand_ins(overview: RoomOverview, exercise: str, students: list[int]) -> None:
    """Lay out the students' hand-ins as the columns of the Threads page."""
    columns = [each for n in students for each in _hand_in_columns(overview, exercise, n)]
    # Unchanged hand-ins can be opened again. If set aside, they would crowd out the user's columns.
    old = HOME.workbench()
    old_are_hand_ins = old is not None and all(
        column.code and rooms.is_handed_in(visitor_id(), column.code) for column in old.columns
    )
    session = visitor.session()
    workbench = Workbench(columns=columns, language=session.language)
    tell_kept(layout.lay_out(HOME.workspace, workbench, only_typed=old_are_hand_ins))
    if session.model.is_offline:  # Students' code spends a key only when the instructor says so.
        playback.play(HOME.workspace, session.model)


def _hand_in_columns(overview: RoomOverview, exercise: str, student: int) -> list[Column]:
    """Return a column for each thread of the exercise's sample, with the student's code."""
    code = rooms.handed_in(visitor_id(), exercise, student)
    # The lines are in the student's language, since their hook may look for its words.
    language = rooms.hand_in_language(visitor_id(), exercise, student)
    task = exercises("ru" if language == "ru" else "en")[exercise]
    hand_in = f"hand-in-{student}"
    columns, earlier_rounds = [], 0
    for conversation in task.sample:
        column = Column(
            name=_student_label(student, overview.names[student])[:MAX_NAME_CHARS],
            thread=f"{hand_in}-{conversation.thread}" if task.spans_threads else hand_in,
            user_id=conversation.user,
            store=hand_in,
            policy="code",
            code=code,
            watch=task.watch,
            # A thread is silent until the one before it has ended.
            lines=[""] * earlier_rounds + list(conversation.lines),
        )
        columns.append(column)
        earlier_rounds = len(column.lines)
    return columns


def _removal_form(overview: RoomOverview) -> None:
    # The options are labels, so a choice ends with its student, and cannot pass to a newcomer.
    by_label = {_student_label(*student): student for student in overview.names.items()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = st.selectbox(
            _("Remove a student"),
            by_label,
            index=None,
            key="to-remove",
            placeholder=_("Choose whom"),
        )
        if label:
            remove = partial(rooms.remove_student, visitor_id(), *by_label[label])
            st.button(_("Remove"), on_click=guarded(remove))
    if label:
        draw(text("dim", _("Their guesses, passes and hand-ins go too. They keep their own work.")))


def _student_label(number: int, name: str) -> str:
    """Return the student's number and name, since two students may have one name."""
    return f"{number}. {name}"


def _heading(words: str) -> str:
    return text("name", words, "h2")


def _time_left(room: Room) -> str:
    seconds = max(int(room.expires - time.time()), 0)
    hours, minutes = divmod(seconds // 60, 60)
    return _("It expires in {hours} h {minutes} min.", hours=hours, minutes=minutes)
