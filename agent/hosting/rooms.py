"""Rooms: who may open, join and see one. Every function takes the visitor who asks."""

import re
import secrets
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

from .. import settings
from ..problems import Problem
from ..sandbox.source import MAX_CHARS
from .backends import backend
from .room_records import Invitation, Kind, Place, Room, Student

MAX_NAME_CHARS = 40
SEEN_SECONDS = 30
"""How often a student who stays in one place is recorded."""
AWAY_SECONDS = 120
"""A browser runs a hidden tab's timers only once a minute."""
# Read off a projector, so without the letters and digits that look alike.
_SIGNS, _CODE_LENGTH = "ACDEFHJKMNPRTUVWXY3479", 7


@dataclass(frozen=True, slots=True)
class Membership:
    room: Room
    student: Student | None
    """`None` for the instructor."""

    @property
    def invitation(self) -> Invitation | None:
        """The one that this student has yet to answer."""
        sent = self.room.invitation
        return sent if sent and self.student and sent.number > self.student.answered else None


@dataclass(frozen=True, slots=True)
class Overview:
    """All that an instructor sees. Students are known by their numbers."""

    names: dict[int, str]
    places: Counter[Place]
    """Without those who are away."""
    guesses: dict[str, Counter[str | None]]
    """By lesson. `None` counts those who have opened it and not guessed."""
    passes: dict[str, list[int]]
    hand_ins: dict[str, list[int]]
    invitation: Invitation | None


def membership(visitor: str) -> Membership | None:
    records = backend().rooms
    if joined := records.joined_by(visitor):
        return Membership(*joined)
    return Membership(room, None) if (room := records.led_by(visitor)) else None


def find(typed: str) -> Room:
    code = "".join(typed.split()).upper()
    is_code = re.fullmatch(f"[{_SIGNS}]{{{_CODE_LENGTH}}}", code)
    if room := backend().rooms.room(code) if is_code else None:
        return room
    raise Problem("There is no room with that code. It may be mistyped, closed or expired.")


def open_room(visitor: str) -> Room:
    records, limits = backend().rooms, settings.limits()
    records.remove_expired()
    while not (mine := membership(visitor)):
        if records.count() >= limits.rooms or not limits.room_hours:
            raise Problem("This server has no place for another room. Come back later.")
        code = "".join(secrets.choice(_SIGNS) for _ in range(_CODE_LENGTH))
        records.add_room(code, visitor, limits.room_hours * 3_600)
    if mine.student:
        raise Problem("Leave room {code} before you open your own.", code=mine.room.code)
    return mine.room


def close(visitor: str) -> None:
    backend().rooms.remove_room(visitor)


def join(visitor: str, code: str, name: str) -> None:
    """A student of another room leaves that one."""
    name = " ".join("".join(c if c.isprintable() else " " for c in name).split())
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise Problem("Enter a name of up to {limit} characters.", limit=MAX_NAME_CHARS)
    records, limit = backend().rooms, settings.limits().room_students
    while True:
        room, mine = find(code), membership(visitor)
        if mine and mine.room.code == room.code:
            return
        if mine and not mine.student:
            raise Problem("Close your own room, {code}, before you join one.", code=mine.room.code)
        # Of two who take the same free number one tries again, so the limit holds across replicas.
        taken = {student.number for student in records.students(room.code)}
        number = next(number for number in count(1) if number not in taken)
        if number > limit:
            raise Problem("This room has its limit of {limit} students.", limit=limit)
        records.remove_student(visitor)
        records.add_student(room.code, visitor, number, name)


def leave(visitor: str) -> None:
    backend().rooms.remove_student(visitor)


def report_place(visitor: str, student: Student, place: Place) -> None:
    if place != student.place or time.time() - student.seen >= SEEN_SECONDS:
        backend().rooms.see(visitor, place)


def report_guess(visitor: str, lesson: str, guess: str | None, *, is_revealed: bool) -> None:
    """The guess at the first reveal stands, however often the lesson is played again."""
    backend().rooms.share(visitor, "guess", lesson, guess, is_final=is_revealed)


def report_pass(visitor: str, exercise: str) -> None:
    backend().rooms.share(visitor, "pass", exercise, True, is_final=True)


def hand_in(visitor: str, exercise: str, source: str, language: str = "en") -> None:
    if not source.strip() or len(source) > MAX_CHARS:
        raise Problem("Hand in code of up to {limit} characters.", limit=MAX_CHARS)
    if not backend().rooms.joined_by(visitor):
        raise Problem("You are no longer in a room, so nothing was handed in.")
    backend().rooms.share(visitor, "language", exercise, language, is_final=False)
    backend().rooms.share(visitor, "hand-in", exercise, source, is_final=False)


def own_hand_in(mine: Membership, exercise: str) -> str | None:
    if mine.student is None:
        return None
    return backend().rooms.hand_in(mine.room.code, mine.student.number, exercise)


def invite(visitor: str, place: Place, step: int = 0) -> None:
    _led_by(visitor)
    backend().rooms.invite(visitor, place, step)


def answer(visitor: str, invitation: Invitation) -> None:
    backend().rooms.answer(visitor, invitation)


def overview(visitor: str) -> Overview:
    records, room = backend().rooms, _led_by(visitor)
    students, since = records.students(room.code), time.time() - AWAY_SECONDS
    names = {student.number: student.name for student in students}
    places = Counter(student.place for student in students if student.seen > since)
    guesses = defaultdict[str, Counter[str | None]](Counter)
    for lesson, guess, votes in records.guesses(room.code):
        guesses[lesson][guess] = votes

    def by_exercise(kind: Kind) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        for exercise, number in records.shared(room.code, kind):
            if number in names:  # Or they joined between two of these statements.
                numbers[exercise].append(number)
        return numbers

    passes, hand_ins = by_exercise("pass"), by_exercise("hand-in")
    return Overview(names, places, guesses, passes, hand_ins, room.invitation)


def handed_in(visitor: str, exercise: str, number: int) -> str:
    source = backend().rooms.hand_in(_led_by(visitor).code, number, exercise)
    if source is None:
        raise Problem("That student has left the room, and their code went with them.")
    return source


def hand_in_language(visitor: str, exercise: str, number: int) -> str | None:
    return backend().rooms.hand_in(_led_by(visitor).code, number, exercise, "language")


def is_handed_in(visitor: str, source: str) -> bool:
    return backend().rooms.has_hand_in(_led_by(visitor).code, source)


def _led_by(visitor: str) -> Room:
    if room := backend().rooms.led_by(visitor):
        return room
    raise Problem("You have no open room. It may have been closed, or have expired.")
