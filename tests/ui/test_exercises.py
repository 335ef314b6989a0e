import threading

import streamlit as st

from tests.classroom.solutions import RIGHT, WRONG, program
from tests.released.pages import VISITOR, press, texts, visit
from threadglass.agent.classroom.exercises.catalog import SavedWork, exercises, load_work, save_code
from threadglass.agent.hosting import host
from threadglass.agent.workspace.turns.documents import write_code
from threadglass.ui.exercises import page


def test_where_code_is_off_the_page_says_so_and_still_shows_the_students_work(monkeypatch):
    save_code(host.visitor(VISITOR).lessons, "redact", "# Mine")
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


def test_an_earlier_releases_pass_opens_and_ends_only_when_that_code_fails(monkeypatch):
    lucky = program(WRONG["keep-name"]["starts with the words"][0])
    workspace, exercise = host.visitor(VISITOR).lessons, exercises("en")["keep-name"]
    for version in ("written", "passed"):
        write_code(workspace, f"exercise-keep-name-{version}", lucky)

    def editor_as_buttons(stored, code, *, on_run, **options):
        st.button("Check another", on_click=on_run, args=[exercise.starter])
        st.button("Check", on_click=on_run, args=[code])
        return code

    monkeypatch.setattr(page, "code_editor", editor_as_buttons)
    app = visit("exercises", exercise="keep-name")
    assert "Passed" in texts(app, "outcome")[0]
    for label, passed_code in [("Check another", lucky), ("Check", None)]:
        press(app, label)
        app.session_state["session"].pages[page._ExercisesTab].latest.future.result(60)
        assert load_work(workspace, exercise) == SavedWork(lucky, passed_code)
