"""Nothing that a visitor typed is lost or replaced without a word."""

from playwright.sync_api import expect

from tests.browser.actions import (
    choose,
    close_menu,
    column,
    enter,
    go_to,
    open_settings,
    press,
    say,
    set_policy,
    settled,
    use_provider,
)
from tests.models.fake_provider import FakeProvider
from tests.workspace.turns.chat import holding

AROUND_A_CLICK = """async (field, [delay, isClickFirst]) => {
  const key = { key: "Enter", code: "Enter", keyCode: 13, bubbles: true };
  const send = () => field.dispatchEvent(new KeyboardEvent("keydown", key));
  const click = () => document.querySelector(".st-key-share button").click();
  (isClickFirst ? click : send)();
  await new Promise((done) => setTimeout(done, delay));
  (isClickFirst ? send : click)();
}"""
HOLD_REQUESTS = """() => {
  const send = WebSocket.prototype.send;
  window.heldRequests = [];
  WebSocket.prototype.send = function (request) {
    heldRequests.push(send.bind(this, request.slice()));
  };
  window.releaseRequests = async () => {
    while (heldRequests.length > 1) {
      heldRequests.shift()();
      await nextRunEnd();
    }
    WebSocket.prototype.send = send;
    heldRequests.shift()();
    return true;
  };
}"""


def click_outside(page):
    page.mouse.click(640, 20, delay=120)  # As long as a finger holds the button.
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)


def test_a_message_sent_just_before_or_after_a_click_arrives(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    timings = [(delay, first) for delay in (0, 10, 30, 60, 100) for first in (True, False)]
    for number, timing in enumerate(timings, 5):
        anna.locator("textarea").fill(f"Line {number}.")
        anna.locator("textarea").evaluate(AROUND_A_CLICK, timing)
        expect(anna).to_contain_text(f"Turn {number} of {number}")
        close_menu(page)


def test_reset_and_another_scenario_keep_what_was_typed_and_who_was_added(visit, public):
    page = visit(public)
    say(page, "anna-1", "I like tea.")
    press(page, "Reset")
    expect(page.get_by_text("What you typed is kept in thread anna-2.")).to_be_visible()

    press(page, "User")
    say(page, "vera-1", "I like coffee.")
    choose(page, "Scenario", "Trimming")
    page.reload()
    expect(page.locator(".st-key-set-aside")).to_contain_text("Vera (vera-1)")
    press(page, "Bring back")
    expect(column(page, "vera-1").locator(".question")).to_contain_text("I like coffee.")


def test_a_value_typed_before_a_click_outside_is_used_or_its_error_stays(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    open_settings(page, "anna-1").get_by_label("Messages", exact=True).fill("12")
    click_outside(page)
    expect(anna.locator(".heading")).to_contain_text("trim, 12 messages")
    expect(anna).to_contain_text("This turn ran under: trim, 6 messages.")

    open_settings(page, "anna-1").get_by_label("Messages", exact=True).fill("0")
    click_outside(page)
    expect(anna.get_by_role("alert")).to_contain_text("not “0”")
    say(page, "boris-1", "Hello.")
    press(page, "First loss")
    expect(anna.get_by_role("alert")).to_contain_text("not “0”")

    form = open_settings(page, "anna-1")
    form.get_by_role("textbox", name="Policy spec").fill("summarize:tokens=4000,messages=9")
    click_outside(page)
    expect(anna.locator(".heading")).to_contain_text("summarize, 9 messages or 4,000 tokens")
    expect(anna.get_by_role("alert")).to_have_count(0)

    open_settings(page, "anna-1", "User").get_by_label("Name").fill("Zoe")
    page.keyboard.press("Escape")
    expect(anna.locator(".name")).to_have_text("Zoe")


def test_what_if_takes_a_value_typed_just_before_the_click(visit, public):
    page = visit(public)
    form = open_settings(page, "anna-1", "What if")
    enter(form.get_by_role("textbox", name="Policy spec"), "pin:tokens=100")
    expect(form).to_contain_text("1. pin")
    form.get_by_label("Tokens", exact=True).fill("0")
    press(form, "Fork and replay")
    expect(form.get_by_role("alert")).to_contain_text("Nothing was forked")
    form.get_by_label("Tokens", exact=True).fill("777")
    form.get_by_role("button", name="Fork and replay").click()
    twin = column(page, "anna-2")
    expect(twin.locator(".heading")).to_contain_text("pin, 777 tokens")
    expect(twin).to_contain_text("pin did not fire")


def test_quick_edits_on_a_slow_link_do_not_undo_each_other(visit, public):
    page = visit(public)
    form = open_settings(page, "anna-1", "What if")
    page.evaluate(HOLD_REQUESTS)
    for count, (label, value) in enumerate([("Tokens", "777"), ("Budget", "888")], 1):
        form.get_by_label(label, exact=True).fill(value)
        form.get_by_label(label, exact=True).blur()
        page.wait_for_function(f"heldRequests.length >= {count}")
    form.get_by_role("button", name="Fork and replay").click()
    page.wait_for_function("heldRequests.length >= 3")
    page.wait_for_function("releaseRequests()")
    expect(column(page, "anna-2")).to_be_visible()
    spec = open_settings(page, "anna-2").get_by_role("textbox", name="Policy spec")
    expect(spec).to_have_value("recall:tokens=777,messages=6,budget=888")


def test_a_draft_outlives_a_page_switch_and_a_reload_until_it_is_sent(visit, public):
    page = visit(public)
    box = column(page, "boris-1").locator("textarea")
    box.fill("Half a thought")
    go_to(page, "Inspect")
    expect(box).to_have_count(0)
    go_to(page, "Threads")
    expect(box).to_have_value("Half a thought")
    page.reload()
    expect(box).to_have_value("Half a thought")
    box.press("Enter")
    expect(column(page, "boris-1").locator(".question")).to_contain_text("Half a thought")
    page.reload()
    expect(column(page, "boris-1").locator(".question")).to_contain_text("Half a thought")
    settled(page)
    expect(box).to_have_value("")


def test_a_draft_waits_for_its_thread_across_scenarios(visit, public):
    page = visit(public)
    anna, boris = (column(page, f"{name}-1").get_by_label("Write as") for name in ("anna", "boris"))
    anna.fill("Half of Anna's")
    boris.fill("Half of Boris's")
    choose(page, "Scenario", "Trimming")
    expect(boris).to_have_count(0)
    expect(anna).to_have_value("Half of Anna's")
    anna.press("Enter")
    expect(column(page, "anna-1").locator(".question")).to_contain_text("Half of Anna's")
    choose(page, "Scenario", "Trim or summarize?")
    expect(boris).to_have_value("Half of Boris's")
    expect(anna).to_have_value("")


def test_a_transcript_that_is_being_typed_outlives_a_reload_and_is_compared(visit, public):
    page = visit(public, "/compare")
    press(page, "Paste")
    box = page.locator(".st-key-pasted textarea")
    box.fill("User: Hi.\nAssistant: Hello.")
    page.reload()
    expect(box).to_have_value("User: Hi.\nAssistant: Hello.")
    settled(page)
    press(page, "Compare policies")
    expect(page.locator(".finding")).to_contain_text("1 conversation ")


def test_a_double_click_on_delete_erases_one_thread(visit, public):
    page = visit(public, "/inspect")
    expect(page.locator(".entry")).to_have_count(2)
    press(page, "Delete")
    page.get_by_role("button", name="Erase this thread for good").dblclick(delay=150)
    expect(page.get_by_text("is erased.")).to_be_visible()
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
    settled(page)
    expect(page.locator(".entry")).to_have_count(1)


def test_a_loaded_file_with_a_built_in_title_stays(visit, public, tmp_path):
    page = visit(public)
    expect(column(page, "anna-1")).to_be_visible()
    built_in = page.get_by_role("combobox", name="Scenario").input_value()
    press(page, "Share")
    for thread, title in (("one", built_in), ("two", "Another")):
        file = tmp_path / f"{thread}.toml"
        file.write_text(f'title = "{title}"\n[[users]]\nname = "Zoe"\nthread = "{thread}"')
        page.locator("input[type=file]").set_input_files(file)
        expect(column(page, thread)).to_be_visible()
    close_menu(page)
    press(page, "User")
    expect(column(page, "two")).to_be_visible()
    choose(page, "Scenario", "Trimming")
    choose(page, "Scenario", "File: Another")
    expect(column(page, "two")).to_be_visible()


def test_the_offline_models_miss_is_told_from_forgetting(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    expect(anna.locator(".why")).to_have_text("Not sent to the model: “My name is Anna.”")
    set_policy(page, "anna-1", "none")
    press(page, "Reset")
    say(page, "anna-1", "My budget is 500 dollars.")
    say(page, "anna-1", "How much can I spend?")
    expect(anna.locator(".why")).to_contain_text("the whole thread was sent")


def test_a_hanging_turn_is_stopped_and_the_model_outlives_a_reload(visit, local):
    with FakeProvider() as provider:
        page = visit(local)
        use_provider(page, provider.url)
        anna = column(page, "anna-1")
        with holding(provider):
            enter(anna.locator("textarea"), "My cat is called Tom.")
            expect(anna.locator(".reply.live")).to_be_visible()
            enter(anna.locator("textarea"), "What is my cat called?")
            expect(anna.locator(".waiting")).to_be_visible()
            anna.get_by_role("button", name="Stop").click()
            expect(anna).to_contain_text("Trim had already removed or edited 2 messages.")
        expect(anna.locator(".unsent")).to_contain_text("What is my cat called?")

        page.reload()
        expect(page.get_by_text("Enter it again in the model menu")).to_be_visible()
        press(anna, "Retry")
        expect(anna).to_contain_text("Enter it again")
        expect(anna.locator(".reply")).to_have_count(0)
        page.locator(".st-key-model button").click()
        expect(page.get_by_label("Base URL")).to_have_value(provider.url)
        page.get_by_label("API key", exact=True).fill("sk-another-key-0123456789")
        click_outside(page)
        settled(page)
        press(anna, "Retry")
        expect(anna.locator(".reply:not(.live)")).to_contain_text("Your cat")
        assert provider.requests[-1].key == "sk-another-key-0123456789"
