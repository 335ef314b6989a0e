from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from threadglass.agent import settings
from threadglass.agent.hosting import host, room_records, rooms
from threadglass.agent.hosting.backends import backend
from threadglass.agent.hosting.room_records import CoursePlace
from threadglass.agent.hosting.visitor import new_visitor_id
from threadglass.agent.problems import Problem

TRIM = CoursePlace("lessons", "trim")


@pytest.fixture
def clock(monkeypatch):
    fake = SimpleNamespace(now=1_800_000_000)
    fake.time = lambda: fake.now
    for module in (rooms, room_records):
        monkeypatch.setattr(module, "time", fake)
    return fake


@pytest.fixture
def room(any_host, clock):
    return new_room()


def new_room():
    instructor = new_visitor_id()
    return SimpleNamespace(instructor=instructor, code=rooms.open_room(instructor).code)


def student(room, name="Anna"):
    rooms.join(visitor := new_visitor_id(), room.code, name)
    return visitor


def be_at(visitor, place):
    rooms.report_place(visitor, rooms.membership(visitor).student, place)


def sharing_student(room):
    visitor = student(room, "Periwinkle")
    rooms.report_guess(visitor, "trim", "Periwinkle's guess", is_revealed=True)
    rooms.report_pass(visitor, "last-n")
    rooms.hand_in(visitor, "last-n", "# Periwinkle's code")
    assert stored().count("Periwinkle") == 3
    return visitor


def stored():
    if not settings.database_url():
        return (settings.data_dir() / "rooms.db").read_bytes().decode("latin-1")
    tables = ("threadglass_students", "threadglass_shared")
    return repr([backend().rooms.sql(f"SELECT * FROM {table}") for table in tables])


def test_the_instructor_sees_places_guesses_passes_and_hand_ins_of_this_room_only(room):
    anna, boris, namesake = student(room), student(room, "Boris"), student(room)
    sharing_student(new_room())
    for visitor, guess in ((anna, "4"), (boris, "6"), (namesake, "4")):
        be_at(visitor, TRIM)
        rooms.report_guess(visitor, "trim", guess, is_revealed=False)
    be_at(boris, CoursePlace("exercises", "last-n"))
    rooms.report_pass(boris, "last-n")
    rooms.hand_in(namesake, "last-n", "first")
    rooms.hand_in(namesake, "last-n", "second \0 \ud800 100% ?")

    seen = rooms.overview(room.instructor)
    assert seen.names == {1: "Anna", 2: "Boris", 3: "Anna"}
    assert seen.places == {TRIM: 2, CoursePlace("exercises", "last-n"): 1}
    assert seen.guesses == {"trim": {"4": 2, "6": 1}}
    assert (seen.passes, seen.hand_ins) == ({"last-n": [2]}, {"last-n": [3]})
    assert rooms.handed_in(room.instructor, "last-n", 3) == "second \0 \ud800 100% ?"
    with pytest.raises(Problem, match="has left"):
        rooms.handed_in(room.instructor, "last-n", 1)
    assert not any(visitor in repr(seen) for visitor in (anna, boris, namesake))


def test_a_guess_can_change_until_the_reveal_and_not_after(room):
    anna, late = student(room), student(room)
    for guess, is_revealed in (("2", False), ("6", False), ("6", True), ("4", False), ("4", True)):
        rooms.report_guess(anna, "trim", guess, is_revealed=is_revealed)
    rooms.report_guess(late, "trim", None, is_revealed=True)
    rooms.report_guess(late, "trim", "4", is_revealed=False)
    assert rooms.overview(room.instructor).guesses == {"trim": {"6": 1, None: 1}}


def test_a_student_who_is_not_heard_from_counts_as_away(room, clock):
    here, gone = student(room), student(room)
    be_at(here, TRIM), be_at(gone, TRIM)
    clock.now += rooms.AWAY_SECONDS
    be_at(here, TRIM)
    seen = rooms.overview(room.instructor)
    assert (seen.places, len(seen.names)) == ({TRIM: 1}, 2)


def test_an_invitation_waits_until_that_very_one_is_answered(room):
    anna = student(room)
    assert rooms.membership(anna).invitation is None
    rooms.invite(room.instructor, TRIM, 2)
    first = rooms.membership(anna).invitation
    assert (first.place, first.step) == (TRIM, 2)
    rooms.invite(room.instructor, TRIM, 3)
    rooms.answer(anna, first)
    rooms.answer(anna, second := rooms.membership(anna).invitation)
    assert rooms.membership(anna).invitation is None
    assert rooms.membership(student(room)).invitation == second


def test_the_code_gives_none_of_the_instructors_rights(room):
    anna = sharing_student(room)
    for visitor in (anna, new_visitor_id(), room.code):
        for act in (
            rooms.overview,
            lambda asker: rooms.invite(asker, TRIM),
            lambda asker: rooms.handed_in(asker, "last-n", 1),
        ):
            with pytest.raises(Problem, match="no open room"):
                act(visitor)
        rooms.close(visitor)
    assert rooms.membership(anna).room.code == room.code
    assert rooms.membership(anna).invitation is None


@pytest.mark.parametrize("end", ["leave", "move", "close", "expire"])
def test_what_a_student_shared_is_erased(room, clock, end):
    visitor = sharing_student(room)
    if end == "leave":
        rooms.leave(visitor)
    elif end == "move":
        rooms.join(visitor, new_room().code, "Anna")
    elif end == "close":
        rooms.close(room.instructor)
    else:
        clock.now += 24 * 3_600 - 1
        assert rooms.find(room.code)
        clock.now += 1
        assert rooms.membership(visitor) is rooms.membership(room.instructor) is None
        with pytest.raises(Problem, match="no room with that code"):
            rooms.find(room.code)
        host.sweep()
    if end != "move":  # Another tab, which has not heard yet.
        rooms.report_guess(visitor, "cost", "Periwinkle", is_revealed=False)
        with pytest.raises(Problem, match="nothing was handed in"):
            rooms.hand_in(visitor, "last-n", "Periwinkle")
    assert "Periwinkle" not in stored()


def test_bad_input_is_refused_and_changes_nothing(room, monkeypatch):
    anna, other = sharing_student(room), new_room()
    before = rooms.overview(room.instructor)
    monkeypatch.setenv("THREADGLASS_MAX_ROOM_STUDENTS", "1")
    monkeypatch.setenv("THREADGLASS_MAX_ROOMS", "2")
    student(other)
    for cause, act, *arguments in (
        ("no room with that code", rooms.join, anna, "\0", "Anna"),
        ("no room with that code", rooms.join, anna, "AAAAAAA", "Anna"),
        ("Enter a name", rooms.join, anna, other.code, " \0\u202e"),
        ("Enter a name", rooms.join, anna, other.code, "a" * 41),
        ("limit of 1 students", rooms.join, anna, other.code, "Anna"),
        ("Close your own room", rooms.join, room.instructor, other.code, "Anna"),
        ("Leave room", rooms.open_room, anna),
        ("no place for another room", rooms.open_room, new_visitor_id()),
        ("Hand in code", rooms.hand_in, anna, "last-n", " "),
        ("Hand in code", rooms.hand_in, anna, "last-n", "#" * 10_001),
    ):
        with pytest.raises(Problem, match=cause):
            act(*arguments)
    rooms.join(anna, f" {room.code.lower()} ", "Again")
    assert rooms.open_room(room.instructor).code == room.code
    assert rooms.overview(room.instructor) == before


def test_students_who_join_at_once_fill_the_room_exactly(room, monkeypatch):
    monkeypatch.setenv("THREADGLASS_MAX_ROOM_STUDENTS", "10")

    def join(name):
        with suppress(Problem):
            return student(room, name) and name

    with ThreadPoolExecutor(16) as pool:
        admitted = list(filter(None, pool.map(join, map(str, range(16)))))
    assert len(admitted) == 10
    assert sorted(rooms.overview(room.instructor).names.values()) == sorted(admitted)


def test_a_room_of_a_newer_format_is_refused(any_host, monkeypatch):
    with monkeypatch.context() as newer:
        for module in (rooms, room_records):
            newer.setattr(module, "FORMAT", 2)
        room = new_room()
    with pytest.raises(Problem, match="A newer Threadglass"):
        student(room)


def test_looking_for_a_room_stores_nothing(sqlite_host):
    assert rooms.membership(new_visitor_id()) is None
    host.sweep()
    assert not (settings.data_dir() / "rooms.db").exists()


def test_only_the_instructor_removes_a_student_and_only_the_one_who_was_chosen(room):
    anna, periwinkle = student(room), sharing_student(room)
    with pytest.raises(Problem, match="no open room"):
        rooms.remove_student(anna, 2, "Periwinkle")
    rooms.remove_student(new_room().instructor, 2, "Periwinkle")
    rooms.remove_student(room.instructor, 2, "Somebody who had this number")
    assert rooms.overview(room.instructor).names == {1: "Anna", 2: "Periwinkle"}

    rooms.remove_student(room.instructor, 2, "Periwinkle")
    assert rooms.membership(periwinkle) is None
    assert "Periwinkle" not in stored()
    assert (rooms.was_removed(anna), rooms.was_removed(periwinkle)) == (False, True)


def test_the_news_of_a_removal_ends_with_a_new_join_or_with_the_room(room):
    anna, boris = student(room), student(room, "Boris")
    rooms.remove_student(room.instructor, 1, "Anna")
    rooms.remove_student(room.instructor, 2, "Boris")
    rooms.join(anna, room.code, "Anna")
    assert (rooms.was_removed(anna), rooms.was_removed(boris)) == (False, True)
    rooms.close(room.instructor)
    assert not rooms.was_removed(boris)
