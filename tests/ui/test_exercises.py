import threading

import streamlit as st

from tests.classroom.solutions import RIGHT, program
from tests.released.pages import VISITOR, press, texts, visit
from threadglass.agent.classroom.exercises.catalog import exercises, load_work, save_code
from threadglass.agent.hosting import host
from threadglass.ui.exercises import page


def test_where_code_is_off_the_page_says_so_and_still_shows_the_students_work(monkeypatch):
    save_code(host.visitor(VISITOR).lessons, "redact", "written", "# Mine")
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    app = visit("exercises", exercise="redact")
    assert "Code is turned off" in texts(app, "note")[0]
    assert app.code[0].value == "# Mine"


def test_an_unknown_exercise_opens_the_first():
    assert "newest five" in texts(visit("exercises", exercise="../nothing"), "task")[0]


def test_a_pass_is_saved_although_the_student_moved_on_during_its_check(monkeypatch):
    solution = program(next(iter(RIGHT["last-five"].values())))
    released, real_check = threading.Event(), page.check

    def held_check(*arguments):
        assert released.wait(60)
        return real_check(*arguments)

    def editor_as_button(stored, code, *, on_run, run_label, **options):
        """`AppTest` cannot drive the real editor, which is JavaScript."""
        st.button(run_label, on_click=on_run, args=[solution])
        return code

    monkeypatch.setattr(page, "check", held_check)
    monkeypatch.setattr(page, "code_editor", editor_as_button)
    app = visit("exercises", exercise="last-five")
    press(app, "Check")
    assert texts(app, "outcome") == ["Checking…"]
    app.button(key="open-redact").click().run()
    assert texts(app, "outcome") == []

    released.set()
    app.session_state["session"].pages[page._ExercisesTab].latest.future.result(60)
    work = load_work(host.visitor(VISITOR).lessons, exercises("en")["last-five"])
    assert work.passed_code == solution
