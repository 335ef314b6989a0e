"""Memory across threads, on the Threads page."""

from playwright.sync_api import expect

from tests.browser.actions import close_menu, column, enter, open_settings, press, say
from tests.workspace.columns.test_store import BLIND, NOTES, SHARED
from threadglass.agent.workspace.columns.links import encode_link
from threadglass.agent.workspace.columns.workbench import Column, Workbench


def test_a_user_is_remembered_under_a_user_id_until_deleted(visit, public):
    users = [("Anna", "anna-1"), ("Anna", "anna-2"), ("Boris", "boris-1")]
    columns = [Column(name=name, thread=id_, policy="code", code=NOTES) for name, id_ in users]
    page = visit(public, "/?share=" + encode_link(Workbench(columns=columns), {}, with_texts=True))
    anna, boris = column(page, "anna-1"), column(page, "boris-1")
    expect(anna.locator(".heading")).to_contain_text("user_id=anna")
    say(page, "anna-1", "My name is Anna.")
    say(page, "anna-1", "I live in Kazan.")
    expect(anna.locator('.store-write[data-change="edited"]')).to_contain_text("Kazan")
    expect(boris.locator(".store")).to_contain_text("Kazan")
    assert say(page, "anna-2", "What is my name?") == "Your name is Anna."
    assert "Anna" not in say(page, "boris-1", "What is my name?")

    anna.get_by_label("Earlier turn").click()
    expect(anna.locator(".store")).to_contain_text("Store, at that moment: 1 item")
    expect(anna.locator(".store")).not_to_contain_text("Kazan")

    enter(open_settings(page, "boris-1", "User").get_by_role("textbox", name="user_id"), "anna")
    close_menu(page)
    assert say(page, "boris-1", "Where do I live?") == "You live in Kazan."

    other = page.new_tab()
    other.goto(page.url.partition("?")[0] + "inspect")
    expect(other.locator(".store")).to_contain_text("Kazan")
    other.close()

    open_settings(page, "anna-1")
    expect(page.get_by_text("Another column has this user_id")).to_be_visible()
    press(page, "Delete user")
    expect(page.locator(".store")).to_have_count(0)


def test_run_and_delete_user_say_what_they_do_to_other_threads(visit, public):
    users = [("Anna", "anna-1", SHARED), ("Boris", "boris-1", SHARED), ("Vera", "vera-1", BLIND)]
    columns = [Column(name=name, thread=id_, policy="code", code=code) for name, id_, code in users]
    page = visit(public, "/?share=" + encode_link(Workbench(columns=columns), {}, with_texts=True))
    anna = column(page, "anna-1")
    say(page, "anna-1", "I live in Perm.")
    say(page, "boris-1", "My name is Boris.")
    anna.get_by_role("button", name="Run", exact=True).click()
    expect(anna).to_contain_text("Run also said the lines of boris-1 again")

    enter(open_settings(page, "boris-1", "User").get_by_role("textbox", name="user_id"), "anna")
    close_menu(page)
    say(page, "boris-1", "I like tea.")
    enter(column(page, "boris-1").get_by_role("textbox", name="thread_id"), "boris-2")
    column(page, "boris-2").wait_for()
    anna.get_by_role("button", name="Run", exact=True).click()
    expect(anna).to_contain_text("another thread built on: users.all/notes (boris-1)")
    expect(anna).not_to_contain_text("Run also said")

    say(page, "vera-1", "My name is Vera.")
    open_settings(page, "anna-1")
    expect(page.get_by_text("erased writes: users.all/notes (boris-1)")).to_be_visible()
    expect(page.get_by_text("other threads stay, with their messages: boris-1")).to_be_visible()
    press(page, "Delete user")
    expect(column(page, "vera-1")).to_contain_text("This value was erased")
