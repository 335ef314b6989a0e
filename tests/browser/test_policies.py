"""The first action on the home page, and the policies that edit, jump and pause."""

from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import choose, close_menu, column, enter, open_settings, press, say


def test_a_first_visit_can_step_to_the_next_loss(visit, public):
    page = visit(public)
    expect(page.locator(".st-key-play button")).to_be_enabled()
    press(page, "Step")
    expect(column(page, "anna-1").locator(".fact.lost")).to_have_count(2)
    expect(column(page, "boris-1").locator(".reply")).to_contain_text("2087")


def test_a_word_option_is_chosen_in_the_form_and_shows_as_an_edit(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    open_settings(page, "anna-1").get_by_text("pii", exact=True).click()
    choose(page, "Strategy", "mask")
    close_menu(page)
    expect(anna.locator(".heading")).to_contain_text("trim, 6 messages + pii, email, mask")
    say(page, "anna-1", "My email is anna@example.com.")
    expect(anna.locator('[data-change="edited"]')).to_contain_text("anna@****.com")


def test_a_pause_outlasts_a_reload_and_a_restart(visit, tmp_path):
    with Server(tmp_path) as server:
        page = visit(server)
        anna, boris = column(page, "anna-1"), column(page, "boris-1")
        choose(page, "Scenario", "Approve a tool call")
        press(page, "Play")
        expect(anna).to_contain_text('approve or reject: order_status({"order_id": "1042"})')
        enter(anna.locator("textarea"), "My name is Anna.")
        expect(anna).to_contain_text("waiting for Approve or Reject")
        page.reload()
        press(boris, "Reject")
        expect(boris.locator(".reply")).not_to_contain_text("days")
        expect(boris.locator(".chip", has_text="tools")).to_have_count(0)
        expect(boris.locator(".why")).to_contain_text("Rejected, and so not run: order_status")
        press(page, "Share")
        expect(page.get_by_text("What you approved or rejected is left out")).to_be_visible()
        server.kill()
        server.start()
        page.reload()
        press(anna, "Approve")
        expect(anna).to_contain_text("Turn 3 of 3")
        anna.get_by_role("button", name="Earlier turn").click()
        expect(anna.locator(".reply")).to_contain_text("days")
