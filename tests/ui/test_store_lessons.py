"""The lessons on the Store, as a student changes their hook and their settings."""

import pytest

from tests.released.pages import VISITOR, press, texts, visit
from threadglass.agent.hosting import host
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import replay
from threadglass.agent.workspace.columns.links import encode_link
from threadglass.agent.workspace.columns.workbench import editing, load_workbench


def workspace():
    return host.visitor(VISITOR).lessons


def run_changed(old, new):
    with editing(workspace()) as workbench:
        for column in workbench.columns:
            assert old in column.code
            workbench.change(column.key, code=column.code.replace(old, new))
    first, *others = [column.key for column in workbench.columns]
    replay.run_again(workspace(), first, ModelChoice(), others=others)
    workspace().settle()
    return visit("lessons")


def page_text(app):
    return "".join(element.proto.body for element in app.get("html"))


@pytest.mark.parametrize(
    ("lesson", "old", "new", "verdict"),
    [
        ("store", "runtime.context.user_id", '"all"', "Anna and Boris"),
        ("store", "runtime.store.put", "print", "Nobody"),
        ("store", "A question is no fact.", "Mine.", "Only Anna"),
        ("one-namespace", '("users",)', '("users", runtime.context.user_id)', "Only Anna"),
        ("overwritten-profile", "[said.text]", "known(runtime) + [said.text]", "Both"),
        ("overwritten-profile", "[said.text]", "known(runtime) or [said.text]", "Only the name"),
    ],
)
def test_a_changed_hook_gets_its_own_answer_and_no_moral(lesson, old, new, verdict):
    assert texts(visit("lessons", lesson=lesson, step="9"), "moral")
    app = run_changed(old, new)
    assert texts(app, "verdict") == [verdict]
    assert not texts(app, "moral")
    assert "out of the Store" not in page_text(app)


def test_a_change_to_the_shared_hook_names_every_thread():
    visit("lessons", lesson="store", step="9")
    app = run_changed("A question is no fact.", "Mine.")
    assert "system prompt of anna-1, anna-2, boris-1 was changed." in page_text(app)


def test_a_fact_that_the_store_lost_is_not_put_down_to_the_rules_alone():
    app = visit("lessons", lesson="overwritten-profile", step="9")
    reasons = texts(app, "why")
    assert reasons
    assert all("from the Store only what a hook sends" in reason for reason in reasons)


def test_a_hook_that_overwrites_is_told_which_write_lost_the_fact():
    visit("lessons", lesson="store", step="9")
    app = run_changed("*known(runtime), ", "")
    assert texts(app, "no-verdict") == ["This run bears out none of the options"]
    assert "A write in turn 2 of anna-1 took “Anna” out of the Store." in page_text(app)


def test_the_switches_lead_between_the_lessons_and_keep_the_students_hook():
    visit("lessons", lesson="store", step="9")
    app = run_changed("A question is no fact.", "Mine.")
    for key, is_on, verdict in [
        ("mistake", True, "Anna and Boris"),
        ("variant-overwritten-profile", True, "Only the order"),
        ("variant-overwritten-profile", False, "Only Anna"),
    ]:
        app.toggle(key=key).set_value(is_on).run()
        assert texts(app, "verdict") == [verdict]
        assert texts(app, "moral")
    assert load_workbench(workspace()).set_aside == []
    press(app, "Run my earlier hook")
    assert all("# Mine." in column.code for column in load_workbench(workspace()).columns)
    press(app, "Run the lesson's hook")
    assert texts(app, "moral")


def test_boris_with_annas_user_id_gets_no_verdict():
    app = visit("lessons", lesson="store")
    with editing(workspace()) as workbench:
        workbench.change(workbench.columns[-1].key, user_id="anna")
    app = visit("lessons", lesson="store", step="9")
    assert texts(app, "no-verdict") == ["No verdict for this run"]
    assert "A changed user_id" in page_text(app)


def test_a_link_plays_the_mistake_in_another_language():
    visit("lessons", lesson="one-namespace", step="9")
    app = visit("lessons", share=encode_link(load_workbench(workspace()), {}), lang="ru")
    assert texts(app, "verdict") == ["Анне и Борису"]
    assert texts(app, "moral")


@pytest.mark.parametrize(
    ("lesson", "verdict"),
    [("store", "Nobody"), ("one-namespace", "Nobody"), ("overwritten-profile", "Neither")],
)
def test_where_code_is_off_the_lesson_says_so_and_shows_the_hook(lesson, verdict, monkeypatch):
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    app = visit("lessons", lesson=lesson, step="9")
    assert texts(app, "verdict") == [verdict]
    assert not texts(app, "moral")
    assert not app.toggle
    assert any("runs no code" in said for said in texts(app, "note"))
    assert "runtime.store.put" in app.code[0].value


@pytest.mark.parametrize("step", ["2", "4"])
def test_a_run_after_a_failed_one_says_the_lines_in_the_lessons_order(step):
    visit("lessons", lesson="store", step=step)
    assert not texts(run_changed("said.text]", "sad.text]"), "verdict")
    run_changed("sad.text]", "said.text]")
    app = visit("lessons", lesson="store", step="4")
    assert texts(app, "verdict") == ["Only Anna"]
    assert texts(app, "moral")
