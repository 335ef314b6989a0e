"""Opening a lesson at a position, with its hook, without code, and from an older link."""

import pytest

from tests.released.pages import VISITOR, press, shown, texts, visit
from threadglass.agent.hosting import host
from threadglass.agent.workspace.columns.links import encode_link
from threadglass.agent.workspace.columns.workbench import Workbench, editing, load_workbench


def workbench():
    return load_workbench(host.visitor(VISITOR).lessons)


def change(**fields):
    with editing(host.visitor(VISITOR).lessons) as edited:
        edited.change(edited.columns[0].key, **fields)


@pytest.mark.parametrize(
    ("step", "played"),
    [("2", "2/4"), ("99", "4/4"), ("-1", "0/4"), ("²", "0/4"), ("9" * 5000, "0/4")],
)
def test_a_link_opens_a_position(step, played):
    app = visit("lessons", lesson="trim", step=step)
    assert shown(app)["played"] == [played]
    assert "step" not in app.query_params


def test_a_link_moves_the_open_lesson_and_keeps_what_was_typed_and_written():
    app = visit("lessons", lesson="trim", step="1")
    change(code=(code := workbench().columns[0].code + "# Mine\n"))
    app.chat_input[0].set_value("I like tea.").run()
    assert shown(visit("lessons", lesson="trim", step="3"))["columns"]["anna-1"]["turn"] == [
        "Turn 4 of 4"
    ]
    back = visit("lessons", lesson="trim", step="2")
    assert shown(back)["columns"]["anna-1"]["turn"] == ["Turn 2 of 2"]
    kept = host.visitor(VISITOR).lessons.memory().ledger.turns("anna-2")
    assert "I like tea." in [turn.text for turn in kept]
    assert workbench().columns[0].code == code


@pytest.mark.parametrize("way", ["Next lesson", "Run the lesson's hook", "link"])
def test_a_changed_hook_waits_in_its_lesson(way):
    app = visit("lessons", lesson="trim", step="4")
    assert "Run my earlier hook" not in [button.label for button in app.button]
    hook = workbench().columns[0].code
    change(code=hook + "# Mine\n")
    if way == "link":
        visit("lessons", share=encode_link(Workbench.named("isolation", "en"), {}))
    else:
        press(app.run(), way)
    app = visit("lessons", lesson="trim")
    assert (workbench().columns[0].code, workbench().set_aside) == (hook, [])
    press(app, "Run my earlier hook")
    assert [column.code for column in workbench().columns] == [hook + "# Mine\n"]


def test_code_in_a_lesson_without_a_hook_is_set_aside():
    app = visit("lessons", lesson="isolation")
    change(policy="code", code="# Mine")
    press(app, "Next lesson")
    assert "Discard, with the code" in [button.label for button in app.button]
    press(app, "Bring back")
    assert workbench().columns[-1].code == "# Mine"


def test_a_link_with_a_hook_says_when_code_is_off(monkeypatch):
    shared = Workbench.named("trim", "en")
    shared.columns[0].code += "# Mine\n"
    link = encode_link(shared, {}, with_texts=True)
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    app = visit("lessons", share=link)
    assert any("turned off on this server" in said for said in texts(app, "note"))
    assert workbench().set_aside == []


@pytest.mark.parametrize("was_on", [False, True])
def test_the_trimming_lesson_works_where_code_is_off(was_on, monkeypatch):
    if was_on:
        visit("lessons", lesson="trim", step="3")
    monkeypatch.setenv("THREADGLASS_CODE", "0")
    app = visit("lessons") if was_on else visit("lessons", lesson="trim", step="3")
    press(app, "Step")
    assert texts(app, "verdict") == ["4"]
    assert texts(app, "moral")
    assert "TrimMiddleware(messages=6)" in app.code[0].value


def test_a_link_from_before_the_hook_keeps_its_verdict_and_offers_the_hook():
    older = Workbench.named("trim", "en")
    older.columns[0].policy, older.position = "trim:messages=6", 4
    app = visit("lessons", share=encode_link(older, {}))
    for policy in ("trim:messages=6", "code"):
        assert workbench().columns[0].policy == policy
        assert texts(app, "verdict") == ["4"]
        assert texts(app, "moral")
        if policy != "code":
            press(app, "Run the lesson's hook")
