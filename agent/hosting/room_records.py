"""Rooms, their students, and what each student has shared."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from ..middleware.sql import Rows, Sql
from ..problems import Problem
from .host_file import host_file

FORMAT = 1
# The cascades make leaving and closing one statement each, which nothing can come between.
ROOM_TABLES = (
    "threadglass_rooms (code TEXT PRIMARY KEY, format INTEGER, instructor TEXT UNIQUE,"
    " expires BIGINT, invitations INTEGER, invitation TEXT)",
    "threadglass_students (visitor TEXT PRIMARY KEY,"
    " room TEXT REFERENCES threadglass_rooms ON DELETE CASCADE, number INTEGER, name TEXT,"
    " page TEXT, topic TEXT, seen BIGINT, answered INTEGER, UNIQUE (room, number))",
    "threadglass_shared (visitor TEXT REFERENCES threadglass_students ON DELETE CASCADE,"
    " kind TEXT, topic TEXT, data TEXT, is_final INTEGER, PRIMARY KEY (visitor, kind, topic))",
)
_ROOM = "code, format, expires, invitations, invitation"
_STUDENT = "number, name, page, topic, seen, answered"
_SHARED = "threadglass_shared s JOIN threadglass_students USING (visitor)"

Kind = Literal["guess", "pass", "hand-in", "language"]


@dataclass(frozen=True, slots=True)
class Place:
    """A lesson or an exercise. With no page, it is anywhere else."""

    page: Literal["lessons", "exercises", ""] = ""
    topic: str = ""


@dataclass(frozen=True, slots=True)
class Invitation:
    number: int
    place: Place
    step: int


@dataclass(frozen=True, slots=True)
class Room:
    code: str
    expires: int
    invitation: Invitation | None


@dataclass(frozen=True, slots=True)
class Student:
    """It has no visitor id, which is the key to the student's workspace."""

    number: int
    name: str
    place: Place
    seen: int
    answered: int
    """The number of the last invitation that they accepted or declined."""


class RoomRecords:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    @classmethod
    def in_folder(cls, folder: Path) -> "RoomRecords":
        path = folder / "rooms.db"
        run = host_file(path, ROOM_TABLES)

        def sql(statement: str, values: Sequence[Any] = ()) -> Rows:
            """Only the first room makes the file."""
            return run(statement, values) if statement.startswith("INSERT") or path.exists() else []

        return cls(sql)

    def room(self, code: str) -> Room | None:
        statement = f"SELECT {_ROOM} FROM threadglass_rooms WHERE code = ? AND expires > ?"
        return next((_room(*row) for row in self._sql(statement, (code, _now()))), None)

    def led_by(self, visitor: str) -> Room | None:
        statement = f"SELECT {_ROOM} FROM threadglass_rooms WHERE instructor = ? AND expires > ?"
        return next((_room(*row) for row in self._sql(statement, (visitor, _now()))), None)

    def joined_by(self, visitor: str) -> tuple[Room, Student] | None:
        rows = self._sql(
            f"SELECT {_ROOM}, {_STUDENT} FROM threadglass_students"
            " JOIN threadglass_rooms ON code = room WHERE visitor = ? AND expires > ?",
            (visitor, _now()),
        )
        return next(((_room(*row[:5]), _student(*row[5:])) for row in rows), None)

    def count(self) -> int:
        return len(self._sql("SELECT 1 FROM threadglass_rooms"))

    def add_room(self, code: str, instructor: str, seconds: int) -> None:
        """Nothing happens if the code is taken, or the instructor has a room."""
        self._sql(
            "INSERT INTO threadglass_rooms VALUES (?, ?, ?, ?, 0, NULL) ON CONFLICT DO NOTHING",
            (code, FORMAT, instructor, min(_now() + seconds, 2**63 - 1)),
        )

    def remove_room(self, instructor: str) -> None:
        self._sql("DELETE FROM threadglass_rooms WHERE instructor = ?", (instructor,))

    def remove_expired(self) -> None:
        self._sql("DELETE FROM threadglass_rooms WHERE expires <= ?", (_now(),))

    def invite(self, instructor: str, place: Place, step: int) -> None:
        self._sql(
            "UPDATE threadglass_rooms SET invitations = invitations + 1, invitation = ?"
            " WHERE instructor = ?",
            (json.dumps(asdict(place) | {"step": step}), instructor),
        )

    def students(self, code: str) -> list[Student]:
        statement = f"SELECT {_STUDENT} FROM threadglass_students WHERE room = ? ORDER BY number"
        return [_student(*row) for row in self._sql(statement, (code,))]

    def add_student(self, code: str, visitor: str, number: int, name: str) -> None:
        """Nothing happens if the number is taken, or the room is gone."""
        self._sql(
            "INSERT INTO threadglass_students SELECT ?, code, ?, ?, '', '', ?, 0"
            " FROM threadglass_rooms WHERE code = ? ON CONFLICT DO NOTHING",
            (visitor, number, name, _now(), code),
        )

    def remove_student(self, visitor: str) -> None:
        self._sql("DELETE FROM threadglass_students WHERE visitor = ?", (visitor,))

    def see(self, visitor: str, place: Place) -> None:
        self._sql(
            "UPDATE threadglass_students SET page = ?, topic = ?, seen = ? WHERE visitor = ?",
            (place.page, place.topic, _now(), visitor),
        )

    def answer(self, visitor: str, invitation: Invitation) -> None:
        statement = "UPDATE threadglass_students SET answered = ? WHERE visitor = ?"
        self._sql(statement, (invitation.number, visitor))

    def share(self, visitor: str, kind: Kind, topic: str, value: object, *, is_final: bool) -> None:
        """It replaces an earlier value that was not final. Only a student's is stored."""
        self._sql(
            "INSERT INTO threadglass_shared SELECT visitor, ?, ?, ?, ? FROM threadglass_students"
            " WHERE visitor = ? ON CONFLICT (visitor, kind, topic) DO UPDATE"
            " SET data = excluded.data, is_final = excluded.is_final"
            " WHERE threadglass_shared.is_final = 0",
            (kind, topic, json.dumps(value), int(is_final), visitor),
        )

    def shared(self, code: str, kind: Kind) -> list[tuple[str, int]]:
        """Each topic and student's number, without the value."""
        statement = f"SELECT s.topic, number FROM {_SHARED} WHERE room = ? AND kind = ?"
        return self._sql(statement + " ORDER BY number", (code, kind))

    def guesses(self, code: str) -> list[tuple[str, str | None, int]]:
        """Each lesson, option and how many chose it."""
        rows = self._sql(
            f"SELECT s.topic, data, count(*) FROM {_SHARED} WHERE room = ? AND kind = 'guess'"
            " GROUP BY s.topic, data",
            (code,),
        )
        return [(lesson, json.loads(data), count) for lesson, data, count in rows]

    def hand_in(self, code: str, number: int, exercise: str, kind: Kind = "hand-in") -> str | None:
        rows = self._sql(
            f"SELECT data FROM {_SHARED}"
            " WHERE room = ? AND number = ? AND kind = ? AND s.topic = ?",
            (code, number, kind, exercise),
        )
        return next((json.loads(data) for (data,) in rows), None)

    def has_hand_in(self, code: str, source: str) -> bool:
        statement = f"SELECT 1 FROM {_SHARED} WHERE room = ? AND kind = 'hand-in' AND data = ?"
        return bool(self._sql(statement, (code, json.dumps(source))))


def _room(code: str, version: int, expires: int, invitations: int, invitation: str | None) -> Room:
    if version > FORMAT:
        raise Problem("A newer Threadglass opened this room. Upgrade to use it.")
    if invitation is None:
        return Room(code, expires, None)
    to = json.loads(invitation)
    return Room(code, expires, Invitation(invitations, Place(to["page"], to["topic"]), to["step"]))


def _student(number: int, name: str, page: Any, topic: str, seen: int, answered: int) -> Student:
    return Student(number, name, Place(page, topic), seen, answered)


def _now() -> int:
    return int(time.time())
