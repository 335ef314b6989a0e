import pytest
from playwright.sync_api import expect

from harness.server import CLOUD_PATH, Server
from tests.browser.actions import (
    close_menu,
    column,
    enter,
    go_to,
    press,
    say,
    set_policy,
    settled,
    use_provider,
)
from tests.models.fake_provider import FakeProvider

# Made by release 709e6c9: lesson 7, played, showing the second step of turn 3.
RELEASED_LINK = (
    "eNotjtEKwjAMRf8lzxU2FZGCD37HGBK2OgNrMpqWKWP_bio-3hvOPdngKSliBt86UClpCOAhJ4rgYEaeCk61CWx5EaVM"
    "wuDPDgbhHN75sRKPshp_vDZNU_u5RFbw3QaMscJ3ZjQ8v1LA0TJaPrS_wZmGz1_oY1A1m94udpJEE5nJFnUR-687ubbf"
    "-_0LQ645jA"
)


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
        assert not server.has_loaded_pandas


def test_a_lesson_is_guessed_played_left_and_opened_in_the_workbench(visit, public):
    page = visit(public, "/lessons?lesson=trim")
    page.get_by_text("Never", exact=True).click()
    settled(page)
    go_to(page, "State")
    go_to(page, "Lessons")
    press(page, "Step")
    say(page, "anna-1", "I like tea.")
    press(page, "Play")
    expect(page.locator(".verdict")).to_have_text("4 — your guess was “Never”")
    expect(page.get_by_test_id("stCode")).to_contain_text("middleware=[trim]")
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


def follow_link(visit, server, page):
    press(page, "Share")
    link = page.get_by_test_id("stCode").filter(has_text="share=").inner_text().strip()
    assert link.startswith(server.origin)
    assert CLOUD_PATH not in link
    return visit(server, link.removeprefix(server.origin))


def test_a_released_link_opens_and_a_new_one_finds_its_turn_past_a_typed_line(visit, public):
    page = visit(public, f"/lessons?share={RELEASED_LINK}")
    anna = column(page, "anna-1")
    expect(anna).to_contain_text("Turn 3 of 4")
    expect(anna.locator(".chip[aria-pressed=true]")).to_have_text("Trim")
    expect(page.locator(".verdict")).to_have_text("4")

    press(page, "Reset")
    press(page, "Step")
    say(page, "anna-1", "I like tea.")
    press(page, "Step")
    press(page, "Step")
    anna.get_by_role("button", name="Earlier turn").click()
    expect(anna).to_contain_text("Turn 3 of 4")
    anna.get_by_role("button", name="Returned").click()
    student = follow_link(visit, public, page)
    expect(page.get_by_text("What you typed in anna-1 is left out")).to_be_visible()
    expect(student.locator(".question")).to_contain_text("My order is 1042.")
    expect(student.locator(".tab[aria-pressed=true]")).to_have_text("Returned")


def test_a_link_says_that_it_replays_a_moved_column(visit, public):
    page = visit(public, "/lessons?lesson=new-thread")
    press(page, "Step")
    press(page, "Step")
    press(page, "Share")
    expect(page.get_by_test_id("stPopoverBody").locator(".note")).to_have_count(0)
    close_menu(page)
    enter(column(page, "anna-2").get_by_label("thread_id"), "anna-1")
    expect(page.locator(".no-verdict")).to_be_visible()
    student = follow_link(visit, public, page)
    expect(page.get_by_text("anna-1 was not played from the start")).to_be_visible()
    expect(student.locator(".no-verdict")).to_be_visible()


def test_a_conversation_is_saved_and_loaded_as_a_scenario(visit, public, tmp_path):
    page = visit(public)
    say(page, "anna-1", 'She said "hi" to me.')
    press(page, "Share")
    with page.expect_download() as started:
        press(page, "Save as a scenario")
    assert started.value.suggested_filename == "trim-or-summarize-scenario.toml"
    saved = started.value.path()

    other = visit(public)
    press(other, "Share")
    faulty = tmp_path / "faulty.toml"
    faulty.write_text(saved.read_text().replace("trim:", "trum:"))
    other.locator("input[type=file]").set_input_files(faulty)
    expect(other.get_by_role("alert")).to_contain_text("users[1].policy")
    other.locator("input[type=file]").set_input_files(saved)
    expect(other.get_by_text("Loaded.")).to_be_visible()
    again = tmp_path / "again.toml"
    again.write_bytes(saved.read_bytes())
    other.locator("input[type=file]").set_input_files(again)
    expect(other.get_by_text("It replaces the file that you loaded before")).to_be_visible()
    close_menu(other)
    press(other, "Play")
    expect(column(other, "anna-1").locator(".question")).to_contain_text('She said "hi" to me.')


def test_the_ticket_card_step_by_step_and_with_each_switch(visit, public):
    page = visit(public, "/state")
    enter(page.get_by_label("Request"), "The app crashes when I log in.")
    settled(page)
    press(page, "Step")
    expect(page.locator(".vertex[aria-current]")).to_have_text("classifier")
    expect(page.locator('[data-field="category"]')).to_have_text(["", *["tech support"] * 2])
    press(page, "Step")
    notes = page.locator('[data-field="notes"]').last.locator("> div")
    expect(notes).to_have_count(2)
    page.get_by_text("Reducer on notes").click()
    expect(notes).to_have_count(1)
    press(page, "Play")
    expect(page.locator('[data-field="verdict"]').last).to_have_text("ok")
    page.get_by_text("Raw data in documents").click()
    expect(page.locator('[data-field="verdict"]').last).to_have_text("redraft")
    press(page, "Projector")
    page.locator(".chip").last.click()
    expect(page.locator(".edge.next")).to_contain_text("no tries left")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Request")).to_be_visible()


def test_the_ticket_outlives_a_reload_and_a_refused_request_stays_in_its_box(visit, public):
    page = visit(public, "/state")
    request = page.get_by_label("Request")
    enter(request, "The app crashes when I log in.")
    settled(page)
    press(page, "Step")
    page.get_by_text("Reducer on notes").click()
    expect(page.get_by_text("notes field has no reducer")).to_be_visible()
    enter(request, "x" * 50_000)
    settled(page)
    press(page, "Step")
    expect(page.get_by_role("alert")).to_contain_text("the limit is")
    expect(request).to_have_value("x" * 50_000)
    page.reload()
    expect(request).to_have_value("The app crashes when I log in.")
    expect(page.get_by_text("notes field has no reducer")).to_be_visible()
    expect(page.locator(".vertex[aria-current]")).to_have_text("drafter")


def test_a_ticket_whose_model_hangs_or_fails_says_so(visit, local):
    with FakeProvider(answer=lambda _: "ok") as provider:
        page = visit(local, "/state")
        use_provider(page, provider.url, key=None)
        expect(page.locator(".vertex[aria-current]")).to_have_text("START")
        expect(page.locator(".chip").last).to_have_text("checker")
        provider.fail("timeout", "401")
        page.get_by_text("Reducer on notes").click()
        expect(page.get_by_text("Waiting for openai:gpt-6-luna")).to_be_visible()
        press(page, "Stop")
        expect(page.get_by_role("alert")).to_contain_text("stopped")
        press(page, "Retry")
        expect(page.get_by_role("alert")).to_contain_text("rejected the API key")
        page.locator(".chip").first.click()
        settled(page)
        expect(page.get_by_role("alert")).to_contain_text("rejected the API key")
        press(page, "Retry")
        expect(page.locator(".chip").last).to_have_text("checker")


def test_streamlits_own_words_follow_the_language(visit, public):
    page = visit(public, "/?lang=ru")
    press(page, "Поделиться")
    picker = page.get_by_test_id("stFileUploaderDropzone")
    expect(picker).to_contain_text("Выбрать файл")
    expect(picker).to_contain_text("Файл до 2 МБ")
    close_menu(page)
    go_to(page, "Состояние")
    page.locator(".st-key-request input").press_sequentially("Да")
    expect(page.get_by_test_id("InputInstructions")).to_have_text("Enter — применить")
    page.get_by_text("EN", exact=True).click()
    go_to(page, "Threads")
    press(page, "Share")
    expect(picker).to_contain_text("2MB per file")


def test_an_old_name_is_seen_coming_back(visit, public):
    page = visit(public, "/lessons?lesson=recall")
    press(page, "Play")
    expect(page.locator(".verdict")).to_have_text("Yes")
    anna = column(page, "anna-3")
    expect(anna).to_contain_text("Anna:recalled")
    expect(anna.locator('[data-change="added"]')).to_contain_text("> User: My name is Anna")
    expect(anna.locator('[data-change="added"] mark').first).to_be_in_viewport()
    expect(anna.locator('[data-change="removed"]')).to_contain_text("not sent")
