"""What must be in view on a laptop and on a phone, and legible in either theme."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    close_menu,
    column,
    enter,
    go_to,
    open_settings,
    press,
    say,
    settled,
    use_provider,
)
from tests.browser.editor import marked_line, run_code
from tests.models.fake_provider import FakeProvider
from tests.ui.test_lessons import worded

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
both_languages = pytest.mark.parametrize("language", ["en", "ru"])

_FAINT_TEXTS = Path(__file__).with_name("contrast.js").read_text(encoding="utf-8")
# A point shows something else if the element is off the screen, clipped or covered there.
_IS_IN_VIEW = """(element) => {
  const box = element.getBoundingClientRect();
  return [box.top + 2, box.bottom - 2].every((y) =>
    element.contains(element.getRootNode().elementFromPoint(box.left + box.width / 2, y)));
}"""


def script(last_line):
    """Return a long script whose line 54 is the given one, in a hook."""
    comment = "# This comment is a good deal longer than an editor on a phone or in a column.\n"
    hook = f"@before_model\ndef hook(state, runtime):\n    {last_line}\n"
    return (
        f"from langchain.agents.middleware import before_model\n{comment * 50}{hook}{comment * 30}"
    )


def assert_in_view(*locators):
    for locator in locators:
        expect(locator).to_be_in_viewport(ratio=0.98)
        assert locator.evaluate(_IS_IN_VIEW), locator


def assert_not_scrolled(page):
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollTop") == 0


def choose_policy(page, thread, spec, language):
    form = open_settings(page, thread, worded("Policy", language))
    enter(form.get_by_role("textbox", name=worded("Policy spec", language)), spec)
    settled(page)
    page.keyboard.press("Escape")
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
    settled(page)


def assert_errors_come_into_view(scope):
    for last_line, error in (("return }", "SyntaxError"), ("return state['nope']", "KeyError")):
        run_code(scope, script(last_line))
        expect(marked_line(scope)).to_have_text("54")
        alert = scope.get_by_role("alert").filter(has_text=error).first
        assert_in_view(alert, marked_line(scope), scope.locator(".editor .run"))


@both_languages
@pytest.mark.parametrize("threads", [["anna-1"], ["anna-1", "boris-1"]], ids=["beside", "above"])
def test_the_editor_on_threads_and_its_errors_are_in_view(visit, public, language, threads):
    page = visit(public, f"/?lang={language}")
    for thread in threads:
        choose_policy(page, thread, "code", language)
    anna = column(page, "anna-1")
    parts = (".scroller", ".editor .run", ".reply", ".stChatInput")
    assert_in_view(*(anna.locator(part) for part in parts))
    assert anna.locator(".step").bounding_box()["width"] > 300
    assert_errors_come_into_view(anna)
    assert_in_view(anna.locator('[class*="st-key-retry-"]'))
    assert_not_scrolled(page)


def test_on_a_phone_the_editor_wraps_and_code_can_be_copied(visit, public):
    page = visit(public, **PHONE)
    choose_policy(page, "anna-1", "code", "en")
    anna = column(page, "anna-1")
    assert_errors_come_into_view(anna)
    assert anna.locator(".editor textarea").evaluate("box => box.scrollWidth") < 390

    page = visit(public, "/state", **PHONE)
    page.locator(".to-code").tap()
    copy = page.locator(".stCode button").first
    assert_in_view(copy)
    assert copy.evaluate("button => button.checkVisibility({ opacityProperty: true })")


@both_languages
def test_a_long_quotation_leaves_the_message_boxes_in_view(visit, public, language):
    page = visit(public, f"/?lang={language}")
    choose_policy(page, "anna-1", "recall:messages=2", language)
    say(page, "anna-1", "My parcel is " + "very big and heavy and blue, " * 12 + "and late.")
    say(page, "anna-1", "I live in Kazan.")
    say(page, "anna-1", "What about my parcel? " + "Tell me all that you know. " * 5)
    anna = column(page, "anna-1")
    expect(anna.locator(".list")).to_contain_text("very big")
    boxes = page.get_by_test_id("stChatInput").all()
    assert_in_view(anna.locator(".exchange"), *boxes)
    assert_not_scrolled(page)


@pytest.mark.parametrize("path", ["/", "/lessons?lesson=trim&step=5"])
def test_retry_is_in_view_after_stop(visit, local, path):
    with FakeProvider() as provider:
        page = visit(local, path)
        expect(page.locator(".reply").first).to_be_visible()
        use_provider(page, provider.url, key=None)
        provider.fail("timeout")
        user = page.locator('[class*="st-key-thread-"]').first
        enter(user.get_by_test_id("stChatInputTextArea"), "Are you there?")
        # The column changes its height as the turn starts, and a click on a moving button scrolls.
        expect(user.locator(".pager")).to_contain_text("Turn 5")
        expect(user.locator(".chip", has_text=re.compile("trim", re.IGNORECASE))).to_be_visible()
        page.get_by_test_id("stMain").evaluate("main => main.scrollTo(0, 0)")
        stop = user.locator('[class*="st-key-stop-"] button')
        assert_in_view(stop)
        stop.click()
        assert_in_view(user.locator('[class*="st-key-retry-"]'), user.get_by_role("alert"))
        assert_not_scrolled(page)


@both_languages
def test_what_ifs_boxes_show_their_whole_numbers(visit, public, language):
    page = visit(public, f"/?lang={language}")
    form = open_settings(page, "anna-1", worded("What if", language))
    budget = form.get_by_label(worded("Budget", language), exact=True)
    expect(budget).to_have_value("1500")
    assert_in_view(budget)
    assert budget.evaluate("box => box.scrollWidth <= box.clientWidth")


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_all_text_has_enough_contrast(visit, public, theme):
    def assert_legible():
        settled(page)
        assert page.evaluate(_FAINT_TEXTS) == []

    page = visit(public, color_scheme=theme)
    page.locator(".st-key-step button").hover()
    assert_legible()
    for tab in ("User", "What if"):
        open_settings(page, "anna-1", tab)
        assert_legible()
        close_menu(page)
    choose_policy(page, "anna-1", "code", "en")
    run_code(column(page, "anna-1"), script("return state['nope'], None, 1"))
    expect(page.locator(".unsent").first).to_be_visible()
    assert_legible()
    pages = {"Inspect": ".event", "Compare": ".scores", "Exercises": ".editor", "Room": ".intro"}
    for name, drawn in pages.items():
        go_to(page, name)
        expect(page.locator(drawn).first).to_be_attached()
        assert_legible()
    for name, result in (("Lessons", ".reply"), ("State", ".returned")):
        go_to(page, name)
        press(page, "Step")
        expect(page.locator(result).first).to_be_visible()
        assert_legible()
