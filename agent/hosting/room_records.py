"""The tables of rooms, of their students, and of what each student has shared.

The same statements run on SQLite and on Postgres. This module checks no rights: `rooms.py` does.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..middleware.sql import Rows, Sql
from ..problems import Problem
from .host_file import host_file

FORMAT = 1
_MAX_BIGINT = 2**63 - 1
# With the cascades, leaving a room and closing one each take a single, atomic statement.
ROOM_TABLES = (
    "threadglass_rooms (code TEXT PRIMARY KEY, format INTEGER, instructor TEXT UNIQUE,"
    " expires BIGINT, invitations INTEGER, invitation TEXT)",
    "threadglass_students (visitor TEXT PRIMARY KEY,"
    " room TEXT REFERENCES threadglass_rooms ON DELETE CASCADE, number INTEGER, name TEXT,"
    " page TEXT, topic TEXT, seen BIGINT, answered INTEGER, UNIQUE (room, number))",
    "threadglass_shared (visitor TEXT REFERENCES threadglass_students ON DELETE CASCADE,"
    " kind TEXT, topic TEXT, data TEXT, is_final INTEGER, PRIMARY KEY (visitor, kind, topic))",
)
_ROOM_COLUMNS = "code, format, expires, invitations, invitation"
_STUDENT_COLUMNS = "number, name, page, topic, seen, answered"
_SHARED_BY_STUDENTS = "threadglass_shared s JOIN threadglass_students USING (visitor)"

SharedKind = Literal["guess", "pass", "hand-in", "language"]
"""What a student shares about a lesson or an exercise. The language is that of the hand-in."""


@dataclass(frozen=True, slots=True)
class CoursePlace:
    """A lesson or an exercise. A place with no page stands for every other page."""

    page: Literal["lessons", "exercises", ""] = ""
    topic: str = ""
    """The name of the lesson or of the exercise."""


@dataclass(frozen=True, slots=True)
class Invitation:
    number: int
    """A room numbers its invitations from 1, and keeps only the last."""
    place: CoursePlace
    step: int
    """How many steps of a lesson to play."""


@dataclass(frozen=True, slots=True)
class Room:
    code: str
    expires: int
    invitation: Invitation | None


@dataclass(frozen=True, slots=True)
class Student:
    """A student's record. It leaves out the visitor id, which would open their workspace."""

    number: int
    name: str
    place: CoursePlace
    seen_at: int
    answered: int
    """The number of the last invitation that the student accepted or declined."""


class RoomRecords:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    @classmethod
    def in_folder(cls, folder: Path) -> "RoomRecords":
        path = folder / "rooms.db"
        run = host_file(path, ROOM_TABLES)

        def sql(statement: str, values: Sequence[Any] = ()) -> Rows:
            # Every visitor is looked up here, but only opening a room should create the file.
            if path.exists() or statement.startswith("INSERT"):
                return run(statement, values)
            return []

        return cls(sql)

    def room(self, code: str) -> Room | None:
        statement = f"SELECT {_ROOM_COLUMNS} FROM threadglass_rooms WHERE code = ? AND expires > ?"
        rows = self._sql(statement, (code, _now()))
        return _room(*rows[0]) if rows else None

    def led_by(self, visitor: str) -> Room | None:
        rows = self._sql(
            f"SELECT {_ROOM_COLUMNS} FROM threadglass_rooms WHERE instructor = ? AND expires > ?",
            (visitor, _now()),
        )
        return _room(*rows[0]) if rows else None

    def joined_by(self, visitor: str) -> tuple[Room, Student] | None:
        rows = self._sql(
            f"SELECT {_ROOM_COLUMNS}, {_STUDENT_COLUMNS} FROM threadglass_students"
            " JOIN threadglass_rooms ON code = room WHERE visitor = ? AND expires > ?",
            (visitor, _now()),
        )
        if not rows:
            return None
        return _room(*rows[0][:5]), _student(*rows[0][5:])

    def count(self) -> int:
        return len(self._sql("SELECT 1 FROM threadglass_rooms"))

    def add_room(self, code: str, instructor: str, seconds: int) -> None:
        """Add a room. Do nothing if the code is taken, or if the instructor has a room."""
        self._sql(
            "INSERT INTO threadglass_rooms VALUES (?, ?, ?, ?, 0, NULL) ON CONFLICT DO NOTHING",
            (code, FORMAT, instructor, min(_now() + seconds, _MAX_BIGINT)),
        )

    def remove_room(self, instructor: str) -> None:
        self._sql("DELETE FROM threadglass_rooms WHERE instructor = ?", (instructor,))

    def remove_expired(self) -> None:
        self._sql("DELETE FROM threadglass_rooms WHERE expires <= ?", (_now(),))

    def invite(self, instructor: str, place: CoursePlace, step: int) -> None:
        self._sql(
            "UPDATE threadglass_rooms SET invitations = invitations + 1, invitation = ?"
            " WHERE instructor = ?",
            (json.dumps({"page": place.page, "topic": place.topic, "step": step}), instructor),
        )

    def students(self, code: str) -> list[Student]:
        rows = self._sql(
            f"SELECT {_STUDENT_COLUMNS} FROM threadglass_students WHERE room = ? ORDER BY number",
            (code,),
        )
        return [_student(*row) for row in rows]

    def add_student(self, code: str, visitor: str, number: int, name: str) -> None:
        """Add a student. Do nothing if the number is taken, or if the room is gone."""
        self._sql(
            "INSERT INTO threadglass_students SELECT ?, code, ?, ?, '', '', ?, 0"
            " FROM threadglass_rooms WHERE code = ? ON CONFLICT DO NOTHING",
            (visitor, number, name, _now(), code),
        )

    def remove_student(self, visitor: str) -> None:
        self._sql("DELETE FROM threadglass_students WHERE visitor = ?", (visitor,))

    def set_place(self, visitor: str, place: CoursePlace) -> None:
        self._sql(
            "UPDATE threadglass_students SET page = ?, topic = ?, seen = ? WHERE visitor = ?",
            (place.page, place.topic, _now(), visitor),
        )

    def set_answered(self, visitor: str, invitation: Invitation) -> None:
        statement = "UPDATE threadglass_students SET answered = ? WHERE visitor = ?"
        self._sql(statement, (invitation.number, visitor))

    def share(
        self, visitor: str, kind: SharedKind, topic: str, value: object, *, is_final: bool
    ) -> None:
        """Store a value, unless the visitor is no student or their earlier value was final."""
        self._sql(
            "INSERT INTO threadglass_shared SELECT visitor, ?, ?, ?, ? FROM threadglass_students"
            " WHERE visitor = ? ON CONFLICT (visitor, kind, topic) DO UPDATE"
            " SET data = excluded.data, is_final = excluded.is_final"
            " WHERE threadglass_shared.is_final = 0",
            (kind, topic, json.dumps(value), int(is_final), visitor),
        )

    def who_shared(self, code: str, kind: SharedKind) -> list[tuple[str, int]]:
        """Return the topic and the student's number of each shared value of this kind."""
        return self._sql(
            f"SELECT s.topic, number FROM {_SHARED_BY_STUDENTS}"
            " WHERE room = ? AND kind = ? ORDER BY number",
            (code, kind),
        )

    def guesses(self, code: str) -> list[tuple[str, str | None, int]]:
        """Return rows of a lesson, one of its options, and how many students chose that option."""
        rows = self._sql(
            f"SELECT s.topic, data, count(*) FROM {_SHARED_BY_STUDENTS}"
            " WHERE room = ? AND kind = 'guess' GROUP BY s.topic, data",
            (code,),
        )
        return [(lesson, json.loads(data), count) for lesson, data, count in rows]

    def hand_in(self, code: str, number: int, exercise: str) -> str | None:
        return self._shared_text(code, number, "hand-in", exercise)

    def hand_in_language(self, code: str, number: int, exercise: str) -> str | None:
        return self._shared_text(code, number, "language", exercise)

    def has_hand_in(self, code: str, source: str) -> bool:
        rows = self._sql(
            f"SELECT 1 FROM {_SHARED_BY_STUDENTS} WHERE room = ? AND kind = 'hand-in' AND data = ?",
            (code, json.dumps(source)),
        )
        return bool(rows)

    def _shared_text(self, code: str, number: int, kind: SharedKind, topic: str) -> str | None:
        rows = self._sql(
            f"SELECT data FROM {_SHARED_BY_STUDENTS}"
            " WHERE room = ? AND number = ? AND kind = ? AND s.topic = ?",
            (code, number, kind, topic),
        )
        return json.loads(rows[0][0]) if rows else None


def _room(code: str, version: int, expires: int, invitations: int, invitation: str | None) -> Room:
    if version > FORMAT:
        raise Problem("A newer Threadglass opened this room. Upgrade to use it.")
    if invitation is None:
        return Room(code, expires, None)
    fields = json.loads(invitation)
    place = CoursePlace(fields["page"], fields["topic"])
    return Room(code, expires, Invitation(invitations, place, fields["step"]))


def _student(number: int, name: str, page: Any, topic: str, seen: int, answered: int) -> Student:
    return Student(number, name, CoursePlace(page, topic), seen, answered)


def _now() -> int:
    return int(time.time())


from .room_records import CoursePlace as Place  # noqa: E402, F401  # MOVED
