"""A column's own hooks, and its system prompt."""

from playwright.sync_api import expect

from tests.browser.actions import (
    close_menu,
    column,
    go_to,
    open_settings,
    press,
    say,
    set_policy,
    settled,
    use_provider,
)
from tests.browser.editor import code_box, marked_line, run_code, type_code
from tests.models.fake_provider import FakeProvider
from threadglass.agent.policies.code import STARTER


def test_a_hook_is_written_run_mended_and_shared(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    set_policy(page, "anna-1", "code")
    expect(code_box(anna)).to_have_value(STARTER)
    run_code(anna, STARTER.replace("old = ", "old = = "))
    expect(anna.get_by_role("alert")).to_contain_text("Line 7 of your code: SyntaxError")
    expect(marked_line(anna)).to_have_text("7")
    run_code(anna, STARTER.replace("m.id", "m.number").replace("Removing", "<b>Removing"))
    expect(anna.get_by_role("alert").first).to_contain_text("Line 9 of your code: AttributeError")
    expect(marked_line(anna)).to_have_text("9")
    expect(anna.locator(".printed")).to_contain_text("<b>Removing")
    code = STARTER.replace("keep_last_five", "mine")
    run_code(anna, code)
    page.reload()
    expect(code_box(anna)).to_have_value(code)
    expect(anna.locator('.chip[aria-pressed="true"]')).to_contain_text("mine")
    expect(anna.locator('[data-change="removed"]').first).to_be_visible()
    expect(anna.locator(".printed")).to_contain_text("Removing")
    press(page, "Share")
    expect(page.get_by_text("Your code and system prompts are left out")).to_be_visible()
    page.get_by_text("Put my code and system prompts in the link").click()
    expect(page.get_by_text("Your code and system prompts are left out")).to_be_hidden()
    link = page.get_by_test_id("stPopoverBody").locator("code").inner_text()
    other = visit(public, "/?" + link.partition("?")[2])
    expect(code_box(column(other, "anna-1"))).to_have_value(code)


def test_a_column_has_its_own_system_prompt(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    open_settings(page, "anna-1", "User").get_by_label("System prompt").fill(
        "Answer like a pirate."
    )
    close_menu(page)
    expect(anna).to_contain_text("This turn ran under other code or another system prompt.")
    say(page, "anna-1", "Hello")
    anna.locator(".chip", has_text="model").click()
    press(anna, "Sent to model")
    expect(anna.locator(".step")).to_contain_text("Answer like a pirate.")


def test_an_edit_is_saved_on_the_way_to_another_page(visit, public):
    page = visit(public)
    set_policy(page, "anna-1", "code")
    type_code(column(page, "anna-1"), STARTER + "# Edited")
    go_to(page, "Inspect")
    expect(page.locator(".timeline").first).to_be_visible()
    # Without the tab's own draft, only the server can bring it back.
    page.evaluate("sessionStorage.clear()")
    page.reload()
    go_to(page, "Threads")
    expect(code_box(column(page, "anna-1"))).to_have_value(STARTER + "# Edited")


def test_a_turn_opens_at_a_hook_that_only_printed(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    set_policy(page, "anna-1", "code")
    run_code(anna, STARTER.replace("-5", "-50"))
    expect(anna.locator(".printed pre")).to_have_text("Removing 0")


def test_a_click_that_would_leave_a_refused_text_behind_shows_the_refusal_instead(visit, public):
    page = visit(public, "/lessons?lesson=trim")
    type_code(page, "#" * 10_001)
    press(page, "Next lesson")
    expect(page.get_by_role("alert")).to_contain_text("the limit is")
    settled(page)
    expect(code_box(page)).to_have_value("#" * 10_001)
    press(page, "Next lesson")
    expect(code_box(page)).to_have_count(0)


def test_a_run_that_fails_on_a_real_model_loses_no_answer(visit, local):
    with FakeProvider(answer=lambda _: "A paid answer.") as provider:
        page = visit(local)
        anna = column(page, "anna-1")
        use_provider(page, provider.url)
        say(page, "anna-1", "Hello")
        set_policy(page, "anna-1", "code")
        provider.fail("500", "500")
        run_code(anna)
        expect(anna).to_contain_text("The earlier run is kept in thread anna-1-old-1")

        page.reload()
        press(anna, "Bring it back")
        expect(anna.locator(".reply")).to_contain_text("A paid answer.")
        expect(anna).not_to_contain_text("The earlier run")
        run_code(anna)
        expect(anna.get_by_role("alert")).to_contain_text("is never stored")
        expect(anna.locator(".reply")).to_contain_text("A paid answer.")
