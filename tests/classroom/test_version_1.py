"""A room, an exercise's work and a ticket, exactly as version 1 stored them, still open."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from threadglass.agent import settings
from threadglass.agent.classroom.exercises.catalog import SavedWork, exercises, load_work
from threadglass.agent.classroom.tickets.ticket import load_ticket
from threadglass.agent.hosting import host, room_records, rooms
from threadglass.agent.hosting.room_records import CoursePlace, Invitation

INSTRUCTOR, ANNA, BORIS = "1" * 32, "a" * 32, "b" * 32
WRITTEN_AT = 1_800_000_000
DOCUMENTS = {
    "exercise-redact-written": r'{"format":1,"code":"# Edited\n"}',
    "exercise-redact-passed": r'{"format":1,"code":"# Passed\n"}',
    "ticket": r'{"format":1,"request":"Where is my order?","reducer":false,"raw_documents":false,'
    r'"step":2,"own":{"field":"slova","reducer":true,"code":"# Edited\n"},'
    r'"own_code_run":"# Run\n"}',
}


def test_a_room_opens(monkeypatch):
    for module in (rooms, room_records):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: WRITTEN_AT))
    settings.data_dir().mkdir(parents=True, exist_ok=True)
    dump = Path(__file__).with_name("rooms_version_1.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(settings.data_dir() / "rooms.db")) as connection:
        connection.executescript(dump)

    trim = CoursePlace("lessons", "trim")
    assert rooms.overview(INSTRUCTOR) == rooms.RoomOverview(
        names={1: "Анна", 2: "Boris"},
        places={trim: 1, CoursePlace(): 1},
        guesses={"trim": {"4": 1, None: 1}},
        passes={"last-five": [1]},
        hand_ins={"last-five": [1]},
        invitation=Invitation(1, trim, step=2),
    )
    assert rooms.handed_in(INSTRUCTOR, "last-five", 1) == "# Анна\n"
    assert rooms.hand_in_language(INSTRUCTOR, "last-five", 1) == "ru"
    assert rooms.membership(ANNA).invitation == Invitation(1, trim, step=2)
    assert rooms.membership(BORIS).invitation is None


def test_an_exercises_work_and_a_ticket_open():
    workspace = host.visitor(ANNA).lessons
    for name, content in DOCUMENTS.items():
        workspace.memory().ledger.save_document(name, content)

    work = load_work(workspace, exercises("en")["redact"])
    assert work == SavedWork(code="# Edited\n", passed_code="# Passed\n")
    for language in ("en", "ru"):
        ticket = load_ticket(workspace, language)
        assert ticket.model_dump_json(exclude={"language"}) == DOCUMENTS["ticket"]
