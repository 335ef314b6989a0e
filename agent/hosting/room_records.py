"""The tables of rooms, of their students and of what each student has shared, and reading them.

The same statements run on SQLite and on Postgres. `rooms.py` checks rights and makes the changes.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..middleware.sql import Rows, Sql
from ..problems import Problem
from .host_records import HostFile

FORMAT = 1
# With the cascades, leaving a room and closing one each take a single, atomic statement.
ROOM_TABLES = (
    "threadglass_rooms (code TEXT PRIMARY KEY, format INTEGER, instructor TEXT UNIQUE,"
    " expires BIGINT, invitations INTEGER, invitation TEXT)",
    "threadglass_students (visitor TEXT PRIMARY KEY,"
    " room TEXT REFERENCES threadglass_rooms ON DELETE CASCADE, number INTEGER, name TEXT,"
    " page TEXT, topic TEXT, seen BIGINT, answered INTEGER, UNIQUE (room, number))",
    "threadglass_shared (visitor TEXT REFERENCES threadglass_students ON DELETE CASCADE,"
    " kind TEXT, topic TEXT, data TEXT, is_final INTEGER, PRIMARY KEY (visitor, kind, topic))",
    "threadglass_removed (visitor TEXT PRIMARY KEY,"
    " room TEXT REFERENCES threadglass_rooms ON DELETE CASCADE)",
)
_ROOM_COLUMNS = "code, format, expires, invitations, invitation"
_STUDENT_COLUMNS = "number, name, page, topic, seen, answered"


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


@dataclass(frozen=True, slots=True)
class RoomRecords:
    sql: Sql

    @classmethod
    def in_folder(cls, folder: Path) -> "RoomRecords":
        path = folder / "rooms.db"
        run = HostFile(path, ROOM_TABLES).sql

        def sql(statement: str, values: Sequence[Any] = ()) -> Rows:
            # Every visitor is looked up here, but only opening a room should create the file.
            if path.exists() or statement.startswith("INSERT"):
                return run(statement, values)
            return []

        return cls(sql)

    def room_with(self, column: Literal["code", "instructor"], value: str) -> Room | None:
        rows = self.sql(
            f"SELECT {_ROOM_COLUMNS} FROM threadglass_rooms WHERE {column} = ? AND expires > ?",
            (value, int(time.time())),
        )
        return _room(*rows[0]) if rows else None

    def joined_by(self, visitor: str) -> tuple[Room, Student] | None:
        rows = self.sql(
            f"SELECT {_ROOM_COLUMNS}, {_STUDENT_COLUMNS} FROM threadglass_students"
            " JOIN threadglass_rooms ON code = room WHERE visitor = ? AND expires > ?",
            (visitor, int(time.time())),
        )
        return (_room(*rows[0][:5]), _student(*rows[0][5:])) if rows else None

    def remove_expired(self) -> None:
        self.sql("DELETE FROM threadglass_rooms WHERE expires <= ?", (int(time.time()),))

    def students(self, code: str) -> list[Student]:
        rows = self.sql(
            f"SELECT {_STUDENT_COLUMNS} FROM threadglass_students WHERE room = ? ORDER BY number",
            (code,),
        )
        return [_student(*row) for row in rows]

    def hand_in(self, code: str, number: int, exercise: str, kind: str = "hand-in") -> str | None:
        """Return a student's handed-in code, or with the kind "language", its language."""
        rows = self.sql(
            "SELECT data FROM threadglass_shared s JOIN threadglass_students USING (visitor)"
            " WHERE room = ? AND number = ? AND kind = ? AND s.topic = ?",
            (code, number, kind, exercise),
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
