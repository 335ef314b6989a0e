"""Writing a hook on Exercises, and changing the one in the trimming lesson."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import press
from tests.browser.editor import code_box, marked_line, run_code, save_code
from threadglass.agent.classroom.exercises.catalog import exercises

HOOK = """\
from langchain.agents.middleware import before_model
from langchain.messages import RemoveMessage

@before_model
def trim(state, runtime):
    print("<b>saw</b>", len(state["messages"]))
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-5]]}
"""
# Its check outlasts the page's own wait, so a timer has to bring the result. It waits by the clock,
# since a count of loops would pass the sandbox's time limit on a slow machine.
SLOW = "import time\n" + HOOK.replace(
    "    print", "    end = time.time() + 0.2\n    while time.time() < end: pass\n    print"
)


def test_a_student_fails_reads_why_and_passes(visit, public):
    page = visit(public, "/exercises?exercise=keep-name")
    outcome, chip = page.locator(".outcome"), page.locator('.chip[aria-pressed="true"]')
    press(page, "Check")
    expect(outcome).to_contain_text("not sent the user's name")
    expect(chip).to_contain_text("keep_name")
    expect(page.locator('[data-change="removed"] mark').first).to_be_in_viewport()
    expect(page.locator(".editor .run")).to_be_in_viewport()
    page.get_by_role("button", name="Earlier turn").click()
    expect(page.locator(".pager")).to_contain_text("Turn 3 of 4")

    press(page, "1. Keep the last five")
    run_code(page, HOOK.replace("[:-5]", "[9]"))
    expect(outcome).to_contain_text("Line 7 of your code: IndexError")
    expect(marked_line(page)).to_have_text("7")
    expect(page.locator(".printed pre")).to_have_text("<b>saw</b> 1")
    run_code(page, HOOK)
    expect(outcome).to_contain_text("Passed")
    expect(outcome.locator(".tokens")).to_contain_text("since this task fixes what is sent")
    figures = outcome.locator(".tokens").inner_text()

    save_code(page, HOOK.replace("5", "4"))
    expect(page.locator(".result")).to_contain_text("changed the code since")
    page.reload()
    expect(page.locator(".result")).to_have_text("iAn earlier version passed. This one has not.")
    expect(code_box(page)).to_have_value(HOOK.replace("5", "4"))
    press(page, "Back to the code that passed")
    expect(outcome).to_contain_text("Passed")
    expect(outcome.locator(".tokens")).to_have_text(figures)
    student = page.evaluate("localStorage['threadglass.visitor']")
    with closing(sqlite3.connect(public.data / "workspaces" / student / "workspace.db")) as stored:
        assert stored.execute("SELECT * FROM threadglass_turns").fetchall() == []


def test_a_slow_checks_pass_reaches_another_exercises_page_and_outlives_a_restart(visit, tmp_path):
    with Server(tmp_path) as server:
        page = visit(server, "/exercises", viewport={"width": 390, "height": 800})
        run_code(page, SLOW)
        press(page, "5. Redact a number")
        passed = page.locator(".st-key-open-last-five").get_by_text("check_circle")
        expect(passed).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.goto("about:blank")
        server.kill()
        server.start()
        page.goto(f"{server.origin}/exercises?exercise=last-five")
        expect(page.locator(".outcome")).to_contain_text("Passed")
        expect(code_box(page)).to_have_value(SLOW)


def test_the_lessons_hook_is_changed_beside_its_steps(visit, public):
    page = visit(public, "/lessons?lesson=trim&step=4")
    expect(page.locator(".verdict")).to_have_text("4")
    run_code(page, code_box(page).input_value().replace("LIMIT = 6", "LIMIT = 8"))
    expect(page.locator(".verdict")).to_have_text("Never")
    for part in (".verdict", ".exchange", ".editor"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    expect(page.get_by_test_id("stCode")).to_contain_text("LIMIT = 8")


@pytest.mark.parametrize("size", [(1280, 720), (390, 780)])
def test_each_outcome_comes_into_view_and_the_store_is_shown_thread_by_thread(visit, public, size):
    viewport = {"width": size[0], "height": size[1]}
    page = visit(public, "/exercises?exercise=remember-user", viewport=viewport)
    outcome, best = page.locator(".outcome"), exercises("en")["remember-user"].best
    for code, words in [
        (None, "which this user said in dan-1"),
        (best + "\n" * 60 + "(", "SyntaxError"),
        (best, "Passed"),
    ]:
        run_code(page, code)
        expect(outcome).to_contain_text(words)
        expect(outcome).to_be_in_viewport(ratio=0.99)

    page.locator(".threads .chip", has_text="dan-2").click()
    before, after = (page.locator(".store-change .items").nth(side) for side in (0, 1))
    expect(before.locator(".cell")).to_have_count(9)
    expect(after.locator(".cell")).to_have_count(11)
    expect(page.locator(".store-write")).to_contain_text("my bike is")
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
