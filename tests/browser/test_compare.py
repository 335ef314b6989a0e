import csv
import json
import re

import pytest
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import (
    choose,
    close_menu,
    download,
    enter,
    go_to,
    press,
    say,
    settled,
    upload,
    use_provider,
)
from tests.compare.shop import SHOP_FILE
from tests.policies.chats import assistant, lookup, small_talk, user
from tests.workspace.database.backends import provider  # noqa: F401
from threadglass.agent.middleware.messages import to_openai

RECALL = "recall:tokens=8000"
PASTED = "User: My locker is 4471.\nAssistant: Noted.\n" + "User: Go on.\nAssistant: Yes.\n" * 5


def row(page, policy):
    return page.locator("tr", has=page.locator(f'[data-policy^="{policy}"]'))


def compare_pasted(page):
    page.get_by_text("Paste", exact=True).click()
    page.locator("textarea").fill(PASTED)
    page.locator(".st-key-compare button").click()


@pytest.mark.parametrize("language", ["en", "ru"])
def test_the_first_view_has_a_cheaper_best_policy_and_its_picture(visit, public, language):
    page = visit(public, f"/compare?lang={language}", viewport={"width": 1280, "height": 720})
    expect(page.locator(".finding")).to_contain_text(RECALL)
    expect(page.locator("tr.chosen td").last).to_contain_text(re.compile(r"×0[.,][678]"))
    expect(row(page, "trim:tokens=2000,keep_tokens=1000")).to_be_visible()
    chosen, uncut = (
        page.locator(".pictures .stacks").nth(0),
        page.locator(".pictures .stacks").nth(1),
    )
    expect(uncut).to_be_in_viewport(ratio=0.99)
    # Both policies send the same third call, so on one scale its results are equally tall.
    heights = [
        chart.locator(".stack")
        .nth(5)
        .locator('[data-part="tool_results"]')
        .bounding_box()["height"]
        for chart in (chosen, uncut)
    ]
    assert heights[0] == pytest.approx(heights[1], abs=0.5)


def test_a_bar_opens_its_parts_and_a_break_its_first_difference(visit, public):
    page = visit(public, "/compare")
    opened, charts = page.locator(".open-call"), page.locator(".pictures .call-chart")
    charts.last.locator(".stack").last.click()
    expect(opened.locator(".tool-names").first).to_contain_text("cancel_booking")
    expect(opened.locator(".shares")).to_be_in_viewport()
    expect(charts.last.locator(".break")).to_have_count(0)
    charts.first.locator(".break").first.click()
    expect(opened).to_contain_text("recall changed the request at message 2.")
    expect(opened.locator('[data-change="removed"]')).to_contain_text("we signed this morning")
    expect(page.locator('.stack[aria-pressed="true"]')).to_have_count(1)
    row(page, "trim:tokens").click()
    expect(charts.first.locator(".breaker").first).to_have_text("trim")
    expect(opened).to_have_count(0)
    expect(page.locator(".entry").first).to_be_in_viewport()
    charts.first.locator(".stack").first.click()
    expect(page.locator(".entry")).to_have_count(0)
    press(page, "Close the call")
    expect(page.locator(".entry").first).to_be_visible()


def test_the_choice_follows_the_provider_and_the_language(visit, public):
    page = visit(public, "/compare")
    finding = page.locator(".finding")
    expect(finding).to_contain_text("not an LLM")
    expect(page.locator(".frontier-chart .point", has_text="summarize")).to_be_visible()
    enter(page.get_by_label("Context budget", exact=True), "12000")
    expect(row(page, "none")).to_contain_text("over budget")
    enter(page.get_by_label("Context budget", exact=True), "")
    press(page, "Prices")
    choose(page, "Provider", "Anthropic claude-haiku-5-5")
    expect(finding).to_contain_text("no cache")
    expect(row(page, RECALL).locator(".badge")).to_have_text("Best")
    choose(page, "Prompt cache", "cache up to the system prompt and the last message")
    expect(finding).to_contain_text("cache up to the system prompt")
    choose(page, "Provider", "Google gemini-3.8-flash")
    expect(finding).to_contain_text("any shared prefix")
    expect(page.get_by_label("Input", exact=True)).to_have_value("1.5")
    page.reload()
    expect(finding).to_contain_text("gemini-3.8-flash, 2026-10-16")
    expect(page.get_by_label("Context budget", exact=True)).to_have_value("")
    page.get_by_text("RU", exact=True).click()
    expect(finding).to_contain_text("Лучший выбор")
    row(page, "trim:messages").click()
    expect(page.locator(".entry").first).to_contain_text(re.compile("[а-я]{4}"))
    expect(page.locator('[data-change="removed"]').first).to_contain_text(re.compile("[а-я]{6}"))


def test_remove_deletes_an_upload_and_its_results(visit, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    (tmp_path / "chat.txt").write_text(PASTED)
    with Server(tmp_path / "data", TMPDIR=str(temporary)) as server:
        page = visit(server, "/compare")
        page.get_by_text("Upload", exact=True).click()
        page.locator("input[type=file]").set_input_files(tmp_path / "chat.txt")
        expect(page.locator(".kept-file")).to_contain_text("chat.txt")
        page.locator(".st-key-compare button").click()
        expect(page.get_by_role("button", name="Watch these values")).to_be_visible()
        assert list(temporary.glob("threadglass-*/*"))

        press(page, "Remove")
        expect(page.locator(".finding")).to_contain_text("not an LLM")
        settled(page)
        assert not list(temporary.glob("threadglass-*/*"))


def test_a_budget_that_leaves_only_losers_is_named_as_the_cause(visit, public):
    page = visit(public, "/compare")
    compare_pasted(page)
    press(page, "Watch these values")
    largest = row(page, "trim:messages").locator('[data-head="Largest call"] div')
    enter(page.get_by_label("Context budget", exact=True), largest.inner_text().lstrip("≈~ "))
    expect(page.locator(".finding")).to_contain_text("probed. Only those within the budget count.")


def test_an_uploads_choice_and_first_loss_are_on_the_screen_together(visit, public):
    page = visit(public, "/compare")
    upload(page, SHOP_FILE)
    press(page, "Compare policies")
    expect(page.locator(".finding")).to_contain_text("6 conversations")
    expect(page.locator('[data-change="removed"]').first).to_be_in_viewport()
    expect(page.locator(".finding")).to_be_in_viewport(ratio=0.99)


def test_the_sample_is_swept_and_taken_away(visit, public):
    page = visit(public, "/compare")
    with page.expect_download() as started:
        press(page, "Policy as Python")
    assert started.value.suggested_filename == "test_recall_tokens_8000_budget_1500.py"
    assert "RecallMiddleware(tokens=8000, budget=1500)" in started.value.path().read_text("utf-8")
    row(page, "trim:messages").click()
    page.locator(".entry", has_text="green hatbox").click()
    expect(page.locator('[data-change="removed"] mark').first).to_have_text("green hatbox")
    page.locator(".chip", has_text="The probe's call").click()
    expect(page.locator(".step .cell").last).to_contain_text("the passports")
    assert "TrimMiddleware(messages=6)" in download(page, "Policy as Python").read_text("utf-8")
    press(page, "Sweep its threshold")
    expect(row(page, "trim:messages")).to_have_count(5)
    expect(page.locator("tr.chosen")).to_contain_text("messages=6")
    results = list(csv.DictReader(download(page, "Results as CSV").read_text().splitlines()))
    assert len(results) == 10
    assert results[0]["probes_kept"] == results[0]["probes"] == "10"
    assert not public.has_loaded_pandas


def test_a_chat_with_nothing_to_check_is_offered_values_and_takes_a_typed_probe(visit, public):
    page = visit(public, "/compare")
    compare_pasted(page)
    expect(page.locator(".finding")).to_contain_text("No recommendation")
    expect(page.locator(".offered")).to_contain_text("4471")
    press(page, "Watch these values")
    expect(row(page, "trim:messages")).to_contain_text("0/1")
    press(page, "Probes")
    page.get_by_label("Question").fill("Which <b>locker</b>?")
    press(page, "Add probe")
    expect(page.get_by_role("alert")).to_contain_text("the text that answers it")
    enter(page.get_by_label("Expected text"), "4471")
    expect(page.get_by_label("Question")).to_have_value("")
    close_menu(page)
    press(page, "Compare policies")
    expect(row(page, "none").locator('[data-head="Probes kept"]')).to_contain_text("1/1")
    row(page, "trim:messages").click()
    expect(page.locator(".entry").last).to_contain_text("Which <b>locker</b>?")
    assert "Which <b>locker</b>?" in download(page, "Policy as Python").read_text("utf-8")


def test_pasted_text_is_replayed_and_a_fault_names_its_line(visit, public):
    page = visit(public, "/compare")
    page.get_by_text("Paste", exact=True).click()
    page.locator("textarea").fill('{"messages": []}\n{"messages": [')
    page.locator("textarea").blur()
    settled(page)
    press(page, "Compare policies")
    expect(page.get_by_role("alert")).to_contain_text("Line 2")
    page.locator("textarea").fill(PASTED)
    enter(page.get_by_role("combobox", name="Watched facts"), "4471")
    page.keyboard.press("Escape")
    settled(page)
    expect(page.get_by_text("for the earlier choice")).to_be_visible()
    press(page, "Compare policies")
    expect(page.get_by_text("for the earlier choice")).to_have_count(0)
    expect(row(page, "trim:messages")).to_contain_text("0/1")
    expect(row(page, "pin")).to_contain_text("1/1")
    expect(page.get_by_text("Not tested")).to_contain_text("Try a lower threshold")
    expect(page.locator(".finding")).to_contain_text("It takes longer conversations to tell")


def test_what_is_typed_just_before_the_click_counts_and_a_fault_stays(visit, public):
    page = visit(public, "/compare")
    compare_pasted(page)
    expect(page.locator(".finding")).to_contain_text("No recommendation")
    expect(page.get_by_text("It lost nothing")).to_have_count(0)
    expect(row(page, "summarize")).to_contain_text("changed nothing")
    page.get_by_role("combobox", name="Watched facts").press_sequentially("4471")
    page.locator(".st-key-compare button").click(force=True)
    expect(row(page, "trim:messages")).to_contain_text("0/1")
    press(page, "Prices")
    page.get_by_label("Input", exact=True).fill("1000000")
    close_menu(page)
    expect(row(page, "none")).to_contain_text(re.compile(r"\$\d{3},000\.00"))
    page.locator("textarea").fill("x" * 1_000_001)
    expect(page.get_by_role("alert")).to_contain_text("Upload it as a file")
    enter(page.get_by_role("combobox", name="Policies"), "forget:all")
    expect(page.get_by_text("Unknown policy “forget”")).to_be_visible()
    expect(page.locator(".st-key-policies")).to_contain_text("forget:all")


def test_a_file_and_all_its_losses_outlast_leaving_and_a_reload(visit, public, tmp_path):
    codes = [f"code{n}" for n in range(296)]
    chat = [
        user(" ".join(codes)),
        assistant(),
        *lookup("f", {}, ""),
        *lookup("f", {"a": codes}, ""),
    ]
    file = tmp_path / "codes.json"
    file.write_text(json.dumps(list(map(to_openai, chat))))
    page = visit(public, "/compare")
    upload(page, file)
    press(page, "Compare policies")
    row(page, "trim:messages").click()
    for first in ("code100", "code200"):
        page.get_by_label("Later losses", exact=True).click()
        expect(page.locator(".entry b").first).to_have_text(first)
    page.locator(".entry", has_text="code295").click()
    expect(page.locator('[data-change="removed"] mark').first).to_have_text("code295")
    for leave in (lambda: (go_to(page, "State"), go_to(page, "Compare")), page.reload):
        leave()
        expect(row(page, "trim:messages")).to_contain_text("0/296")
        expect(page.locator(".kept-file")).to_contain_text("codes.json")
        expect(page.get_by_text("for the earlier choice")).to_have_count(0)
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.get_by_text("results are no longer on this server")).to_be_visible()


def test_a_rejected_key_is_named_on_top(visit, local, provider):
    provider.fail(*["401"] * 50)
    page = visit(local, "/compare")
    use_provider(page, provider.url)
    press(page, "Compare policies")
    expect(page.get_by_role("alert").first).to_contain_text("rejected the API key")


def test_a_phone_shows_every_figure_without_scrolling_sideways(visit, public):
    page = visit(public, "/compare", viewport={"width": 390, "height": 800})
    expect(page.locator(".frontier-chart")).to_be_visible()
    for shown in page.locator(".scores td, .frontier-chart .point").all():
        box = shown.bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 390


def test_the_threads_in_inspect_are_replayed_whole(visit, public):
    page = visit(public, "/inspect")
    enter(page.get_by_label("Fact to trace"), "Anna")
    expect(page.locator(".finding")).to_be_visible()
    go_to(page, "Compare")
    page.get_by_text("From Inspect").click()
    settled(page)
    press(page, "Compare policies")
    expect(page.locator(".finding")).to_contain_text("2 conversations")
    expect(row(page, "none")).to_contain_text("1/1")
    expect(row(page, "trim:messages")).to_contain_text("0/1")


def test_a_big_replay_lets_others_chat_and_makes_them_wait_until_cancel(visit, public, tmp_path):
    big = tmp_path / "big.jsonl"
    big.write_bytes(SHOP_FILE.read_bytes() * 300)
    page = visit(public, "/compare")
    upload(page, big)
    page.locator(".st-key-compare button").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    assert "Boris" in say(visit(public), "boris-1", "Tell me my name.")
    other = visit(public, "/compare")
    row(other, "trim:messages").click()
    expect(other.locator('[data-change="removed"]').first).to_be_visible()
    compare_pasted(other)
    expect(other.get_by_text("Waiting for another comparison")).to_be_visible()
    page.locator(".st-key-cancel button").click()
    expect(page.get_by_text("was cancelled")).to_be_visible()
    expect(page.locator(".finding")).to_contain_text("An invented chat")
    expect(other.locator(".finding")).to_contain_text("1 conversation")


def test_a_long_conversations_loss_and_call_are_opened_by_a_worker(visit, public, tmp_path):
    chat = [user("Order 1042."), assistant("word " * 50_000), *small_talk(3)]
    file = tmp_path / "long.json"
    file.write_text(json.dumps(list(map(to_openai, [*chat, *lookup("f", {"id": 1042}, "")]))))
    page = visit(public, "/compare")
    upload(page, file)
    press(page, "Compare policies")
    row(page, "trim:messages").click()
    expect(page.locator('[data-change="removed"] mark').first).to_have_text("1042")
    page.locator(".pictures .break").first.click()
    expect(page.locator('.open-call [data-change="removed"]')).to_contain_text("Order 1042.")


def test_settings_are_found_for_a_budget_and_exported_with_it(visit, public):
    page = visit(public, "/compare")
    finding = page.locator(".finding")
    enter(page.get_by_label("Context budget", exact=True), "6000")
    expect(finding).to_contain_text("press Find settings that fit")
    press(page, "Find settings that fit")
    expect(finding).to_contain_text("Best choice: recall:tokens=5")
    expect(page.locator("tr.chosen")).to_contain_text("set for the budget")
    expect(page.get_by_text("for the earlier choice")).to_have_count(0)
    expect(page.locator(".will-fail")).to_have_count(0)
    assert "BUDGET = 6000\n" in download(page, "Policy as Python").read_text("utf-8")
    row(page, "trim:tokens=2000").click()
    expect(page.locator(".will-fail")).to_contain_text("Probes: it keeps")
    expect(page.locator('[data-change="removed"] mark').first).to_be_visible()
    press(page, "Sweep its threshold")
    expect(row(page, "trim:tokens=500,keep_tokens=250")).to_be_visible()
    expect(page.locator("tr.chosen")).to_contain_text("trim:tokens=2000")
    enter(page.get_by_label("Context budget", exact=True), "5")
    press(page, "Compare policies")
    expect(finding).to_contain_text("any tool definitions alone take")
    expect(finding).to_contain_text("No policy fits the context budget.")


def test_a_policy_that_keeps_too_little_is_only_the_closest(visit, public):
    page = visit(public, "/compare")
    enter(page.get_by_label("Context budget", exact=True), "5500")
    expect(page.locator(".finding")).to_contain_text("No policy keeps enough. The closest is pin")
    expect(row(page, "pin").locator(".badge")).to_have_text("Closest")
    expect(page.locator(".will-fail")).to_contain_text("The exported tests will fail.")


def test_a_policy_that_bills_more_than_keeping_everything_is_not_the_best(visit, public):
    page = visit(public, "/compare")
    page.locator(".st-key-policies").get_by_role("button", name="Remove none").click()
    upload(page, SHOP_FILE)
    press(page, "Compare policies")
    expect(page.locator(".finding")).to_contain_text("Best choice: keep everything")
    expect(page.locator(".finding")).to_contain_text("but it bills more than keeping everything")
    expect(page.locator(".badge", has_text="Best")).to_have_count(0)
    expect(page.get_by_text("Conversations without tool definitions: 6.")).to_be_visible()


def test_an_encoding_is_offered_where_it_was_guessed_or_refused(visit, public, tmp_path):
    page = visit(public, "/compare")
    page.get_by_text("Upload", exact=True).click()
    menu = page.get_by_role("combobox", name="Encoding")
    text = PASTED.replace("Noted.", "Записал номер вашего шкафчика.")
    for name, content, said in [
        ("utf8.txt", text.encode(), "No recommendation"),
        ("damaged.txt", text.encode() + b"\xff", "is not valid UTF-8"),
        ("koi.txt", text.encode("koi8-r"), "which is a guess"),
    ]:
        (tmp_path / name).write_bytes(content)
        page.locator("input[type=file]").set_input_files(tmp_path / name)
        expect(page.locator(".kept-file")).to_contain_text(name)
        settled(page)
        expect(menu).to_have_count(0)
        press(page, "Compare policies")
        expect(page.get_by_text(said)).to_be_visible()
        expect(menu).to_have_count(0 if name == "utf8.txt" else 1)
    choose(page, "Encoding", "koi8-r")
    expect(page.locator(".finding")).to_contain_text("1 conversation")
    expect(page.get_by_text("which is a guess")).to_have_count(0)
    expect(page.get_by_text("for the earlier choice")).to_have_count(0)
