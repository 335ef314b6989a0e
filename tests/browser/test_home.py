import pytest
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import (
    close_menu,
    column,
    enter,
    go_to,
    open_settings,
    press,
    say,
    set_policy,
    settled,
)


def rows(user, change):
    return user.locator(f'[data-change="{change}"]')


def test_a_first_visit_shows_a_name_trimmed_and_a_name_summarized(visit, public):
    page = visit(public)
    anna, boris = column(page, "anna-1"), column(page, "boris-1")
    expect(rows(anna, "removed").first).to_contain_text("My name is Anna.")
    expect(rows(anna, "kept")).to_have_count(5)
    expect(anna.locator(".fact.lost")).to_contain_text("lost in turn 4 · Trim")
    expect(anna.locator(".reply")).to_contain_text("don't know")
    expect(rows(boris, "added").locator(".summary")).to_contain_text("Boris")
    expect(boris.locator(".reply")).to_contain_text("Your name is Boris.")
    expect(page.get_by_text("not an LLM")).to_be_visible()
    expect(boris.locator("textarea")).to_be_in_viewport(ratio=1)


def test_any_step_can_be_opened_with_what_it_returned_and_what_was_sent(visit, public):
    page = visit(public)
    anna, boris = column(page, "anna-1"), column(page, "boris-1")
    anna.get_by_role("button", name="Returned").click()
    expect(anna.locator(".list")).to_contain_text("RemoveMessage(id=REMOVE_ALL_MESSAGES)")
    anna.get_by_role("button", name="Earlier turn").click()
    expect(anna).to_contain_text("Turn 3 of 4")
    anna.locator(".chip", has_text="Trim").click()
    expect(rows(anna, "kept")).to_have_count(5)
    expect(rows(anna, "added")).to_have_count(0)
    anna.locator(".chip", has_text="model").click()
    anna.get_by_role("button", name="Sent to model").click()
    expect(anna.locator(".cell.system")).to_contain_text("Keep answers short")
    boris.get_by_role("button", name="Sent to summarizer").click()
    expect(boris.locator(".cell.data").last).to_contain_text("My order is 2087.")
    press(page, "First loss")
    expect(rows(anna, "removed").first).to_contain_text("My name is Anna.")


def test_a_request_editor_shows_as_a_difference_from_what_is_stored(visit, public):
    page = visit(public)
    set_policy(page, "anna-1", "clear-tools:keep=0")
    say(page, "anna-1", "Where is order 1042?")
    expect(rows(column(page, "anna-1"), "edited")).to_contain_text("[cleared]")


def test_the_policy_form_builds_a_chain_and_names_a_fault(visit, public):
    page = visit(public)
    form = open_settings(page, "anna-1")
    spec = form.get_by_role("textbox", name="Policy spec")
    form.get_by_text("summarize", exact=True).click()
    expect(spec).to_have_value("trim:messages=6+summarize:tokens=4000,keep=10")
    expect(form).to_contain_text("LangChain's default is 4000")
    press(form, "Up")
    enter(form.get_by_label("Keep", exact=True), "2")
    expect(spec).to_have_value("summarize:tokens=4000,keep=2+trim:messages=6")
    enter(spec, "/etc/policy.py:mine")
    expect(page.get_by_role("alert")).to_contain_text("local mode")
    expect(spec).to_have_value("summarize:tokens=4000,keep=2+trim:messages=6")


def test_users_are_added_renamed_joined_reset_and_deleted(visit, public):
    page = visit(public)
    press(page, "User")
    enter(open_settings(page, "vera-1", "User").get_by_label("Name"), "Zoe")
    close_menu(page)
    enter(page.locator(".st-key-everyone textarea"), "My cat is called Tom.")
    expect(page.locator(".exchange", has_text="Tom")).to_have_count(3)

    enter(column(page, "vera-1").get_by_label("thread_id"), "anna-1 ")
    expect(column(page, "vera-1")).to_contain_text("cannot start or end with a space")
    enter(column(page, "vera-1").get_by_label("thread_id"), "anna-1")
    assert "Tom" in say(page, "anna-1--2", "What is my cat called?")
    expect(column(page, "anna-1").locator(".question")).to_contain_text("Zoe")

    open_settings(page, "anna-1--2")
    press(page, "Delete user")
    expect(column(page, "anna-1--2")).to_have_count(0)
    expect(column(page, "anna-1")).to_contain_text("Turn 6 of 6")
    open_settings(page, "anna-1")
    press(page, "Reset thread")
    expect(column(page, "anna-1")).to_contain_text("Nothing is stored")


def test_reset_step_and_play(visit, public):
    page = visit(public)
    press(page, "Reset")
    expect(page.get_by_text("Nothing is stored")).to_have_count(2)
    press(page, "Step")
    expect(page.get_by_text("Turn 1 of 1")).to_have_count(2)
    press(page, "Play")
    expect(column(page, "boris-1").locator(".reply")).to_contain_text("Your name is Boris.")
    expect(page.locator(".st-key-play")).to_contain_text("Play")


def test_what_if_forks_into_a_new_column(visit, public):
    page = visit(public)
    press(open_settings(page, "anna-1", "What if"), "Fork and replay")
    expect(column(page, "anna-2").locator(".reply")).to_contain_text("Your name is Anna.")
    expect(column(page, "anna-1").locator(".reply")).to_contain_text("don't know")


def test_users_text_stays_text(visit, public):
    typed = "<script>x()</script> <img src=//127.0.0.1:9/> ![x](http://127.0.0.1:9/) $5 and $10"
    name = "**b** :red[x] ![x](//127.0.0.1:9/)"
    page = visit(public)
    say(page, "anna-1", typed)
    enter(open_settings(page, "anna-1", "User").get_by_label("Name"), name)
    close_menu(page)
    expect(column(page, "anna-1").locator(".name")).to_have_text(name)
    enter(column(page, "boris-1").get_by_label("thread_id"), name)
    settled(page)
    enter(page.locator(".st-key-everyone textarea"), typed)
    expect(page.locator(".question", has_text=typed)).to_have_count(2)
    go_to(page, "Inspect")
    page.locator(".entry", has_text=name).click()
    expect(page.locator(".entry[aria-pressed=true]")).to_have_text(name)
    expect(page.locator(".list")).to_contain_text(typed)


def test_a_workspace_is_private_and_outlives_a_reload_and_a_restart(visit, tmp_path):
    with Server(tmp_path) as server:
        mine, theirs = visit(server), visit(server)
        say(mine, "anna-1", "My code word is periwinkle.")
        assert "don't know" in say(theirs, "anna-1", "What is my code word?")
        visitor = mine.evaluate("localStorage['threadglass.visitor']")
        assert len(visitor) == 32
        assert visitor not in mine.url
        server.kill()
        server.start()
        mine.reload()
        assert "periwinkle" in say(mine, "anna-1", "What is my code word?")


@pytest.mark.parametrize("path", ["/", "/inspect", "/compare", "/lessons", "/state"])
def test_a_russian_phone_in_the_dark_needs_no_sideways_scrolling(visit, public, path):
    phone = {"width": 390, "height": 844}
    page = visit(public, path, viewport=phone, locale="ru-RU", color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("lang", "ru")
    expect(page.locator(".column, .cards, .timeline, .scores").first).to_be_visible()
    settled(page)
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_the_chosen_language_replays_the_scenario_and_follows_navigation(visit, public):
    page = visit(public)
    expect(column(page, "anna-1")).to_be_visible()
    page.get_by_text("RU", exact=True).click()
    expect(column(page, "boris-1").locator(".reply")).to_contain_text("Вас зовут Борис.")
    go_to(page, "Уроки")
    expect(page.tab).to_have_url(f"{public.origin}/lessons?lang=ru")
