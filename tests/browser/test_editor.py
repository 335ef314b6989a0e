from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.server import ROOT, Server
from tests.browser.editor import (
    code_box,
    marked_line,
    other_versions,
    run_code,
    save_code,
    type_code,
)

STARTER = "def first(state):\n    return None\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory, warm_tab):
    script = Path(__file__).with_name("editor_app.py")
    options = {"PYTHONPATH": str(ROOT), "STREAMLIT_RUNNER_FAST_RERUNS": "false"}
    with Server(tmp_path_factory.mktemp("editor"), script=script, **options) as server:
        yield server
        assert not server.has_loaded_pandas


@pytest.fixture
def open_editors(visit, server, request):
    def open_page(query=""):
        page = visit(server, f"/?test={request.node.name}{query}")
        return page, page.locator(".st-key-left"), page.locator(".st-key-right")

    return open_page


def expect_on_server(editor, what, text):
    expect(editor.locator(f'[class*="st-key-"][class*="-{what}"]').last).to_have_text(ascii(text))


def test_keys_indent_undo_run_and_leave(open_editors):
    page, left, right = open_editors()
    box = right.get_by_role("textbox", name="Python code")
    box.fill("")
    page.keyboard.type("if a:\nb = '<img src=x>'\nc")
    typed = "if a:\n    b = '<img src=x>'\n    c"
    expect(box).to_have_value(typed)
    expect(right.locator("pre .string")).to_have_text("'<img src=x>'")
    page.keyboard.press("Shift+Tab")
    expect(box).to_have_value("if a:\n    b = '<img src=x>'\nc")
    page.keyboard.press("Control+z")
    expect(box).to_have_value(typed)
    page.keyboard.press("Control+a")
    page.keyboard.press("Tab")
    page.keyboard.press("Control+Enter")
    expect_on_server(right, "ran", "    " + typed.replace("\n", "\n    "))
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(right.get_by_role("button", name="Reset")).to_be_focused()
    expect(code_box(left)).to_have_value(STARTER)


def test_the_caret_stays_in_view_and_over_its_letters(open_editors):
    page, left, _ = open_editors()
    type_code(left, "")
    page.keyboard.type("\n" * 30 + "x" * 60)
    scroller = left.locator(".scroller")
    assert scroller.evaluate("e => e.scrollWidth - e.clientWidth") == 0
    assert scroller.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 20
    assert code_box(left).evaluate("e => [e.scrollLeft, e.scrollTop]") == [0, 0]
    assert scroller.bounding_box()["width"] <= 290


def test_long_lines_wrap_where_their_coloured_copy_does(open_editors):
    _, left, _ = open_editors()
    lines = ["x" * 70, "", "\tif a in ('b c', d):  # " + "слово " * 12, '"""a', 'b"""' + " " * 60]
    type_code(left, "\n".join([*lines * 8, "last"]))
    assert code_box(left).evaluate("e => e.scrollHeight - e.clientHeight") == 0
    last_line, number = left.locator("pre div").last, left.locator(".numbers div").last
    expect(number).to_have_text("41")
    assert number.bounding_box()["y"] == last_line.bounding_box()["y"]
    last_line.click(force=True, position={"x": 7, "y": 5})
    assert code_box(left).evaluate("e => e.value.slice(e.selectionStart)") == "last"


def test_an_error_is_marked_until_the_text_is_edited(open_editors):
    _, left, _ = open_editors()
    run_code(left, "a\nfault\nb")
    expect(marked_line(left)).to_have_text("2")
    save_code(left, "\na\nfault\nb")
    expect_on_server(left, "code", "\na\nfault\nb")
    expect(marked_line(left)).to_have_count(0)
    run_code(left)
    expect(marked_line(left)).to_have_text("2")


def test_a_draft_outlasts_a_refusal_its_editor_and_a_reload(open_editors):
    page, left, right = open_editors()
    save_code(left, "refused")
    expect(code_box(left)).to_have_value("refused")
    page.get_by_text("Hide").click()
    expect(left).to_have_count(0)
    page.get_by_text("Hide").click()
    expect(code_box(left)).to_have_value("refused")
    type_code(right, "half = ")
    page.reload()
    expect(code_box(left)).to_have_value("refused")
    expect(code_box(right)).to_have_value("half = ")
    expect_on_server(right, "code", "half = ")
    expect_on_server(left, "code", STARTER)


def test_a_busy_page_loses_no_letter_and_no_reset(open_editors):
    page, left, _ = open_editors("&busy=1")
    type_code(left, "")
    for word in ("one ", "two ", "three "):
        page.keyboard.type(word, delay=60)
        page.keyboard.press("Control+Enter")
    page.keyboard.type("four", delay=60)
    expect_on_server(left, "ran", "one two three ")
    expect(code_box(left)).to_have_value("one two three four")
    for _ in range(3):
        type_code(left, "mine")
        left.get_by_role("button", name="Reset").click()
        expect(code_box(left)).to_have_value(STARTER)
    code_box(left).press("Control+z")
    expect(code_box(left)).to_have_value("mine")
    expect_on_server(left, "code", "mine")
    expect(other_versions(left)).to_have_count(0)


def test_a_button_brings_back_what_a_reset_replaced(open_editors):
    page, left, _ = open_editors()
    undo = left.get_by_role("button", name="Bring back the earlier code")
    save_code(left, "mine")
    expect(undo).to_have_count(0)
    left.get_by_role("button", name="Reset").click()
    expect(code_box(left)).to_have_value(STARTER)
    page.reload()
    undo.click()
    expect_on_server(left, "code", "mine")
    expect(code_box(left)).to_have_value("mine")
    undo.click()
    expect_on_server(left, "code", STARTER)
    type_code(left, "other")
    expect(undo).to_have_count(0)


def test_a_late_text_from_the_server_does_not_replace_what_is_being_typed(open_editors, server):
    _, left, _ = open_editors()
    left.get_by_role("button", name="Slow change").click()
    type_code(left, "mine")
    (server.data / "finish-slow-change").touch()
    expect_on_server(left, "code", "from the server")
    code_box(left).blur()
    expect_on_server(left, "code", "mine")
    expect(other_versions(left)).to_have_text(["from the server"])


def test_a_draft_that_is_reloaded_after_another_tab_saved_loses_neither(open_editors):
    page, left, _ = open_editors()
    expect(code_box(left)).to_have_value(STARTER)
    other = page.new_tab()
    other.goto(page.url)
    save_code(other.locator(".st-key-left"), "theirs")
    expect_on_server(other.locator(".st-key-left"), "code", "theirs")
    type_code(left, "mine")
    page.reload()
    expect_on_server(left, "code", "mine")
    expect(other_versions(left)).to_have_text(["theirs"])
