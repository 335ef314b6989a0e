"""Two tabs have the same editor open."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import press, set_policy, settled
from tests.browser.editor import code_box, other_versions, run_code, save_code

PAGES = {
    "threads": "/",
    "lessons": "/lessons?lesson=trim",
    "exercises": "/exercises",
    "state": "/state",
    "compare": "/compare",
}


def show_editor(page, name):
    if name == "compare":
        policies = page.locator(".st-key-policies input")
        policies.fill("trim+code")
        policies.press("Tab")
        expect(code_box(page)).to_be_visible()
        page.keyboard.press("Escape")
    elif name == "threads":
        set_policy(page, "anna-1", "code")


def at_rest(page):
    """Wait until no comparison is running, since its end redraws the editor."""
    settled(page)
    expect(page.locator(".st-key-cancel button")).to_have_count(0, timeout=120_000)
    settled(page)


def two_tabs(visit, server, name):
    first = visit(server, PAGES[name])
    show_editor(first, name)
    starter = code_box(first).input_value()
    at_rest(first)
    second = first.new_tab()
    second.goto(server.origin + PAGES[name])
    if name == "compare":
        show_editor(second, name)
    expect(code_box(second)).to_have_value(starter)
    at_rest(second)
    return first, second, starter


@pytest.mark.parametrize("name", PAGES)
def test_neither_tabs_code_is_lost(visit, public, name):
    first, second, starter = two_tabs(visit, public, name)
    newer, theirs, mine = (f"{starter}# {word}" for word in ("Newer", "Theirs", "Mine"))
    save_code(first, newer)
    run_code(second)
    expect(code_box(second)).to_have_value(newer)
    expect(second.get_by_text("Another tab has saved newer code")).to_be_visible()
    expect(other_versions(second)).to_have_count(0)

    at_rest(second)
    save_code(first, theirs)
    run_code(second, mine)
    expect(other_versions(second)).to_have_text([theirs])
    second.close()
    first.evaluate("sessionStorage.clear()")
    first.reload()
    expect(code_box(first)).to_have_value(mine)
    expect(other_versions(first)).to_have_text([theirs])
    press(first, "Swap them")
    expect(code_box(first)).to_have_value(theirs)
    expect(other_versions(first)).to_have_text([mine])
    press(first, "Discard it")
    expect(other_versions(first)).to_have_count(0)


def test_a_button_that_replaces_the_code_keeps_what_another_tab_saved(visit, public):
    first, second, starter = two_tabs(visit, public, "state")
    save_code(first, f"{starter}# Newer")
    press(second, "Back to the starter code")
    expect(other_versions(second)).to_have_text([f"{starter}# Newer"])
    expect(code_box(second)).to_have_value(starter)


def test_code_for_a_column_that_another_tab_removed_is_shown(visit, public):
    first, second, _ = two_tabs(visit, public, "lessons")
    press(first, "Next lesson")
    expect(code_box(first)).to_have_count(0)
    run_code(second, "if mine:\n    pass")
    shown = second.locator(".note", has_text="this code was not saved")
    expect(shown).to_be_visible()
    assert "if mine:\n    pass" in shown.inner_text()
