from tests.released.pages import VISITOR, texts, visit
from threadglass.agent.classroom.exercises.catalog import save_code
from threadglass.agent.hosting import host


def test_where_code_is_off_the_page_says_so_and_still_shows_the_students_work(monkeypatch):
    save_code(host.visitor(VISITOR).lessons, "redact", "written", "# Mine")
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    app = visit("exercises", exercise="redact")
    assert "Code is turned off" in texts(app, "note")[0]
    assert app.code[0].value == "# Mine"


def test_an_unknown_exercise_opens_the_first():
    assert "newest five" in texts(visit("exercises", exercise="../nothing"), "task")[0]
