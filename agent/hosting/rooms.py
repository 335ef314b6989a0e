"""What instructors and students can do in a room, and who may do it.

Each function takes the id of the visitor who asks. A room's code lets a visitor join as a student,
and only the visitor who opened the room can see or lead it.
"""

import json
import secrets
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

from .. import settings
from ..middleware.sql import Rows
from ..problems import Problem
from ..sandbox.source import MAX_CHARS
from .backends import backend
from .room_records import FORMAT, CoursePlace, Invitation, Room, Student

MAX_NAME_CHARS = 40
SEEN_SECONDS = 30
"""A student who stays in one place is recorded this often."""
AWAY_SECONDS = 120
"""A student who is silent this long is away. A hidden tab runs its timers only once a minute."""
# A code is read off a projector, so it avoids letters and digits that look alike.
_CODE_ALPHABET = "ACDEFHJKMNPRTUVWXY3479"
_CODE_LENGTH = 7
_MAX_BIGINT = 2**63 - 1
_SHARED_IN_ROOM = "threadglass_shared s JOIN threadglass_students USING (visitor) WHERE room = ?"


@dataclass(frozen=True, slots=True)
class Membership:
    room: Room
    student: Student | None
    """The visitor's record as a student, or `None` for the instructor."""

    @property
    def invitation(self) -> Invitation | None:
        """The room's last invitation, if this is a student who has not answered it."""
        invitation = self.room.invitation
        if invitation and self.student and invitation.number > self.student.answered:
            return invitation
        return None


@dataclass(frozen=True, slots=True)
class RoomOverview:
    """Everything that an instructor sees. Students are known by their numbers."""

    names: dict[int, str]
    places: Counter[CoursePlace]
    """How many students are at each place, without those who are away."""
    guesses: dict[str, Counter[str | None]]
    """The votes for each lesson's options. `None` counts those who opened it and did not guess."""
    passes: dict[str, list[int]]
    """The students who have passed each exercise."""
    hand_ins: dict[str, list[int]]
    """The students who have handed in each exercise."""
    invitation: Invitation | None


def membership(visitor: str) -> Membership | None:
    records = backend().rooms
    if joined := records.joined_by(visitor):
        return Membership(*joined)
    if led := records.room_with("instructor", visitor):
        return Membership(led, None)
    return None


def find(typed_code: str) -> Room:
    """Return the room with this code, which may be typed with spaces and in any letter case."""
    code = "".join(typed_code.split()).upper()
    is_code = len(code) == _CODE_LENGTH and all(char in _CODE_ALPHABET for char in code)
    if is_code and (room := backend().rooms.room_with("code", code)):
        return room
    raise Problem("There is no room with that code. It may be mistyped, closed or expired.")


# What a student does.


def join(visitor: str, code: str, name: str) -> None:
    """Add the visitor to the room as a student. A student of another room leaves that room."""
    printable = "".join(char if char.isprintable() else " " for char in name)
    name = " ".join(printable.split())
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise Problem("Enter a name of up to {limit} characters.", limit=MAX_NAME_CHARS)
    limit = settings.limits().room_students
    # If two students take the same free number, one is not added and goes round again. So the
    # limit holds without a lock, also across replicas.
    while True:
        room, current = find(code), membership(visitor)
        if current and current.room.code == room.code:
            return
        if current and not current.student:
            raise Problem(
                "Close your own room, {code}, before you join one.", code=current.room.code
            )
        taken = {student.number for student in backend().rooms.students(room.code)}
        free_number = next(number for number in count(1) if number not in taken)
        if free_number > limit:
            raise Problem("This room has its limit of {limit} students.", limit=limit)
        leave(visitor)
        dismiss_removal(visitor)
        statement = (
            "INSERT INTO threadglass_students SELECT ?, code, ?, ?, '', '', ?, 0"
            " FROM threadglass_rooms WHERE code = ? ON CONFLICT DO NOTHING"
        )
        _sql(statement, visitor, free_number, name, int(time.time()), room.code)


def leave(visitor: str) -> None:
    """Remove the student, with all that they have shared."""
    _sql("DELETE FROM threadglass_students WHERE visitor = ?", visitor)


def was_removed(visitor: str) -> bool:
    """Return whether an instructor has removed the visitor, who has not yet dismissed the news."""
    return bool(_sql("SELECT 1 FROM threadglass_removed WHERE visitor = ?", visitor))


def dismiss_removal(visitor: str) -> None:
    _sql("DELETE FROM threadglass_removed WHERE visitor = ?", visitor)


def report_place(visitor: str, student: Student, place: CoursePlace) -> None:
    if place != student.place or time.time() - student.seen_at >= SEEN_SECONDS:
        statement = (
            "UPDATE threadglass_students SET page = ?, topic = ?, seen = ? WHERE visitor = ?"
        )
        _sql(statement, place.page, place.topic, int(time.time()), visitor)


def report_guess(visitor: str, lesson: str, guess: str | None, *, is_revealed: bool) -> None:
    """Share a guess. Once the student has seen the lesson's answer, later guesses do not count."""
    _share(visitor, "guess", lesson, guess, is_final=is_revealed)


def report_pass(visitor: str, exercise: str) -> None:
    _share(visitor, "pass", exercise, True, is_final=True)


def hand_in(visitor: str, exercise: str, source: str, language: str = "en") -> None:
    """Share the student's code, in place of any that they handed in before."""
    if not source.strip() or len(source) > MAX_CHARS:
        raise Problem("Hand in code of up to {limit} characters.", limit=MAX_CHARS)
    if not backend().rooms.joined_by(visitor):
        raise Problem("You are no longer in a room, so nothing was handed in.")
    _share(visitor, "language", exercise, language, is_final=False)
    _share(visitor, "hand-in", exercise, source, is_final=False)


def _share(visitor: str, kind: str, topic: str, value: object, *, is_final: bool) -> None:
    """Store a value, unless the visitor is no student or their earlier value was final."""
    statement = (
        "INSERT INTO threadglass_shared SELECT visitor, ?, ?, ?, ? FROM threadglass_students"
        " WHERE visitor = ? ON CONFLICT (visitor, kind, topic) DO UPDATE"
        " SET data = excluded.data, is_final = excluded.is_final"
        " WHERE threadglass_shared.is_final = 0"
    )
    _sql(statement, kind, topic, json.dumps(value), int(is_final), visitor)


def own_hand_in(room: Room, student: Student, exercise: str) -> str | None:
    return backend().rooms.hand_in(room.code, student.number, exercise)


def answer(visitor: str, invitation: Invitation) -> None:
    """Note that the student has accepted or declined this invitation."""
    _sql(
        "UPDATE threadglass_students SET answered = ? WHERE visitor = ?", invitation.number, visitor
    )


# What an instructor does.


def open_room(visitor: str) -> Room:
    """Return the room that the visitor leads, and open one if there is none."""
    limits = settings.limits()
    backend().rooms.remove_expired()
    while (current := membership(visitor)) is None:  # A code that is already taken adds no room.
        if len(_sql("SELECT 1 FROM threadglass_rooms")) >= limits.rooms or not limits.room_hours:
            raise Problem("This server has no place for another room. Come back later.")
        code = "".join(secrets.choice(_CODE_ALPHABET) for _ in range(_CODE_LENGTH))
        expires = min(int(time.time()) + limits.room_hours * 3_600, _MAX_BIGINT)
        statement = "INSERT INTO threadglass_rooms VALUES (?, ?, ?, ?, 0, NULL)"
        _sql(f"{statement} ON CONFLICT DO NOTHING", code, FORMAT, visitor, expires)
    if current.student:
        raise Problem("Leave room {code} before you open your own.", code=current.room.code)
    return current.room


def close(visitor: str) -> None:
    """Remove the room that the visitor leads, with all that it holds."""
    _sql("DELETE FROM threadglass_rooms WHERE instructor = ?", visitor)


def remove_student(visitor: str, number: int, name: str) -> None:
    """Remove a student, with all that they have shared.

    The name must match too, since a newcomer may have been given the number of one who left.
    """
    student = "threadglass_students WHERE room = ? AND number = ? AND name = ?"
    values = (_led_room(visitor).code, number, name)
    statement = f"INSERT INTO threadglass_removed SELECT visitor, room FROM {student}"
    _sql(f"{statement} ON CONFLICT DO NOTHING", *values)
    _sql(f"DELETE FROM {student}", *values)


def invite(visitor: str, place: CoursePlace, step: int = 0) -> None:
    _sql(
        "UPDATE threadglass_rooms SET invitations = invitations + 1, invitation = ? WHERE code = ?",
        json.dumps({"page": place.page, "topic": place.topic, "step": step}),
        _led_room(visitor).code,
    )


def overview(visitor: str) -> RoomOverview:
    room = _led_room(visitor)
    students = backend().rooms.students(room.code)
    names = {student.number: student.name for student in students}
    places = Counter(each.place for each in students if time.time() - each.seen_at < AWAY_SECONDS)

    guesses: dict[str, Counter[str | None]] = defaultdict(Counter)
    votes = f"SELECT s.topic, data, count(*) FROM {_SHARED_IN_ROOM} AND kind = 'guess'"
    for lesson, guess, total in _sql(f"{votes} GROUP BY s.topic, data", room.code):
        guesses[lesson][json.loads(guess)] = total

    def who_shared(kind: str) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        statement = f"SELECT s.topic, number FROM {_SHARED_IN_ROOM} AND kind = ? ORDER BY number"
        for exercise, number in _sql(statement, room.code, kind):
            if number in names:  # A student may have joined since the names were read.
                numbers[exercise].append(number)
        return numbers

    passes, hand_ins = who_shared("pass"), who_shared("hand-in")
    return RoomOverview(names, places, guesses, passes, hand_ins, room.invitation)


def handed_in(visitor: str, exercise: str, number: int) -> str:
    """Return the code that the student with this number has handed in."""
    source = backend().rooms.hand_in(_led_room(visitor).code, number, exercise)
    if source is None:
        raise Problem("That student has left the room, and their code went with them.")
    return source


def hand_in_language(visitor: str, exercise: str, number: int) -> str | None:
    return backend().rooms.hand_in(_led_room(visitor).code, number, exercise, "language")


def is_handed_in(visitor: str, source: str) -> bool:
    """Return whether any student of the visitor's room has handed in exactly this code."""
    statement = f"SELECT 1 FROM {_SHARED_IN_ROOM} AND kind = 'hand-in' AND data = ?"
    return bool(_sql(statement, _led_room(visitor).code, json.dumps(source)))


def _led_room(visitor: str) -> Room:
    """Return the room that the visitor leads. Raise `Problem` for anybody but an instructor."""
    if room := backend().rooms.room_with("instructor", visitor):
        return room
    raise Problem("You have no open room. It may have been closed, or have expired.")


def _sql(statement: str, *values: object) -> Rows:
    return backend().rooms.sql(statement, values)
