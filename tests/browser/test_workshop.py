import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    close_menu,
    column,
    download,
    enter,
    press,
    say,
    set_policy,
    settled,
)
from tests.browser.harness import Server


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("/", ".reply"),
        ("/inspect", ".timeline"),
        ("/compare", ".scores"),
        ("/lessons", ".lesson"),
        ("/state", ".cards"),
    ],
)
def test_each_page_opens_as_the_first_request_to_a_cold_server(visit, tmp_path, path, content):
    with Server(tmp_path) as server:
        page = visit(server, f"{path}?lang=ru")
        expect(page.locator(content).first).to_be_visible()
        expect(page.get_by_test_id("stTopNavLink").filter(has_text="Уроки").first).to_be_visible()


def test_a_lesson_is_guessed_played_left_and_opened_in_the_workbench(visit, public):
    page = visit(public, "/lessons?lesson=trim")
    page.get_by_text("Never", exact=True).click()
    press(page, "Step")
    say(page, "anna-1", "I like tea.")
    press(page, "Play")
    expect(page.locator(".verdict")).to_have_text("4 — your guess was “Never”")
    expect(page.get_by_test_id("stCode")).to_contain_text("TrimMiddleware(messages=6)")
    press(page, "Open in Threads")
    expect(page.locator(".st-key-add-user")).to_be_visible()
    expect(column(page, "anna-1")).to_contain_text("Turn 5 of 5")
    expect(column(page, "boris-1")).to_have_count(0)


def test_a_mistake_fails_and_its_switch_mends_it(visit, public):
    page = visit(public, "/lessons?lesson=blind-cut")
    press(page, "Play")
    expect(page.locator(".cell.flagged").first).to_contain_text("order_id")
    expect(page.get_by_role("alert").first).to_contain_text("a tool result has no call")
    page.get_by_text("Make the mistake").click()
    expect(page.locator(".reveal")).to_contain_text("Every request had a valid history.")
    expect(page.locator(".cell.flagged")).to_have_count(0)


def test_a_link_reproduces_the_bench_without_what_was_typed(visit, public):
    page = visit(public)
    set_policy(page, "anna-1", "trim:messages=4")
    press(page, "Reset")
    for _ in range(3):
        press(page, "Step")
    say(page, "boris-1", "My secret is periwinkle.")
    column(page, "anna-1").get_by_role("button", name="Earlier turn").click()
    press(page, "Share")
    link = page.get_by_test_id("stCode").inner_text().strip()
    assert page.evaluate("localStorage['threadglass.visitor']") not in link

    student = visit(public, link.removeprefix(public.origin), locale="ru-RU")
    expect(column(student, "anna-1")).to_contain_text("trim, 4 messages")
    expect(column(student, "anna-1")).to_contain_text("Turn 2 of 3")
    expect(column(student, "boris-1")).to_contain_text("Turn 3 of 3")
    assert "share=" not in student.url

    damaged = visit(public, link.removeprefix(public.origin)[:-9])
    expect(damaged.get_by_role("alert")).to_contain_text("link is damaged")
    expect(column(damaged, "anna-1")).to_contain_text("Turn 4 of 4")


def test_a_conversation_is_saved_and_loaded_as_a_scenario(visit, public, tmp_path):
    page = visit(public)
    say(page, "anna-1", 'She said "hi" to me.')
    press(page, "Share")
    saved = download(page, "Save as a scenario")

    other = visit(public)
    press(other, "Share")
    faulty = tmp_path / "faulty.toml"
    faulty.write_text(saved.read_text().replace("trim:", "trum:"))
    other.locator("input[type=file]").set_input_files(faulty)
    expect(other.get_by_role("alert")).to_contain_text("users[1].policy")
    other.locator("input[type=file]").set_input_files(saved)
    expect(other.get_by_text("Loaded.")).to_be_visible()
    close_menu(other)
    press(other, "Play")
    expect(column(other, "anna-1").locator(".question")).to_contain_text('She said "hi" to me.')


def test_the_projector_has_large_type_and_steps_by_keyboard(visit, public):
    page = visit(public)
    press(page, "Share")
    press(page, "Projector")
    expect(page.locator("textarea, input")).to_have_count(0)
    size = page.locator(".cell").first.evaluate("cell => getComputedStyle(cell).fontSize")
    assert float(size.removesuffix("px")) >= 18
    for key, shown in (
        ("Home", "Nothing is stored"),
        ("ArrowRight", "Turn 1 of 1"),
        ("PageDown", "Turn 2 of 2"),
        ("ArrowLeft", "Turn 1 of 2"),
        ("Space", "Turn 2 of 2"),
    ):
        page.keyboard.press(key)
        expect(column(page, "anna-1")).to_contain_text(shown)
        settled(page)
    page.keyboard.press("Escape")
    expect(page.locator("textarea")).to_have_count(3)


def test_the_ticket_card_step_by_step_and_with_each_switch(visit, public):
    page = visit(public, "/state")
    enter(page.get_by_label("Request"), "The app crashes when I log in.")
    settled(page)
    press(page, "Step")
    expect(page.locator(".vertex[aria-current]")).to_have_text("classifier")
    expect(page.locator('[data-field="kategoriya"]')).to_have_text(["", *["tech support"] * 2])
    press(page, "Step")
    notes = page.locator('[data-field="zametki"]').last.locator("> div")
    expect(notes).to_have_count(2)
    page.get_by_text("Reducer on zametki").click()
    expect(notes).to_have_count(1)
    press(page, "Play")
    expect(page.locator('[data-field="verdict"]').last).to_have_text("ok")
    page.get_by_text("Raw data in dokumenty").click()
    expect(page.locator('[data-field="verdict"]').last).to_have_text("dorabotat")
    press(page, "Projector")
    page.locator(".chip").last.click()
    expect(page.locator(".edge.next")).to_contain_text("no tries left")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Request")).to_be_visible()
