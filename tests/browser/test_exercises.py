"""Writing a hook on Exercises, and changing the one in the trimming lesson."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import press
from tests.browser.editor import code_box, marked_line, run_code, save_code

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

    save_code(page, HOOK.replace("5", "4"))
    expect(page.locator(".result")).to_contain_text("changed the code since")
    page.reload()
    expect(page.locator(".result")).to_have_text("iAn earlier version passed. This one has not.")
    expect(code_box(page)).to_have_value(HOOK.replace("5", "4"))
    press(page, "Back to the code that passed")
    expect(outcome).to_contain_text("Passed")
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
