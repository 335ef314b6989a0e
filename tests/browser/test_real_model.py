import threading
from itertools import count

import pytest
from playwright.sync_api import expect

from harness.server import ROOT, Server
from tests.browser.actions import choose, close_menu, column, enter, go_to, press, say, use_provider
from tests.models.fake_provider import FakeProvider

KEY = "sk-typed-key-0123456789"
LONG_ANSWER = " ".join(f"word{n}" for n in range(40))
ENTER_AS_A_RUN_STARTS = """(field) => new Promise((done, fail) => {
  setTimeout(() => fail(new Error("The page has stopped refreshing.")), 45000);
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (request) {
    WebSocket.prototype.send = send;
    this.send(request);
    const key = { key: "Enter", code: "Enter", keyCode: 13, bubbles: true };
    setTimeout(() => done(field.dispatchEvent(new KeyboardEvent("keydown", key))), 10);
  };
})"""


class AfterTwoWords(threading.Event):
    """The provider waits on this event after each chunk. It holds the third until it is set."""

    def __init__(self):
        super().__init__()
        self.chunks = count(1)

    def wait(self, timeout=None):
        return next(self.chunks) < 3 or super().wait()


@pytest.fixture
def held_provider():
    """A provider whose reply stops at `word1`, until a test calls `closing.set()`."""
    with FakeProvider(answer=lambda _: LONG_ANSWER) as provider:
        provider.closing = AfterTwoWords()
        yield provider


def test_steps_and_the_reply_appear_while_the_turn_runs(visit, local, held_provider):
    page = visit(local)
    use_provider(page, held_provider.url)
    anna = column(page, "anna-1")
    enter(anna.locator("textarea"), "Tell me a story.")
    expect(anna.locator(".reply.live")).to_contain_text("word1")
    expect(anna.locator(".chip")).to_have_text(["input+1", "Trim−2"], use_inner_text=True)
    held_provider.closing.set()
    expect(anna.locator(".reply:not(.live)")).to_contain_text("word39")
    anna.locator(".chip", has_text="model").click()
    anna.get_by_role("button", name="Sent to model").click()
    expect(anna.locator(".usage")).to_contain_text("the provider reported")


def test_a_second_message_a_click_and_a_page_switch_lose_no_turn(visit, local, held_provider):
    page = visit(local)
    use_provider(page, held_provider.url)
    anna = column(page, "anna-1")
    enter(anna.locator("textarea"), "First.")
    enter(anna.locator("textarea"), "Second.")
    # The first message also waits, until its model has been built.
    expect(anna.locator(".waiting")).to_have_text(["WaitingSecond."])
    anna.get_by_role("button", name="Earlier turn").click()
    page.get_by_test_id("stTopNavLink").filter(has_text="State").first.click()
    page.get_by_test_id("stTopNavLink").filter(has_text="Inspect").first.click()
    expect(page.locator(".lane-row").first).to_be_visible()
    held_provider.closing.set()
    expect(page.locator(".lane-row", has_text="word0")).to_have_count(2)
    said = [label.split("user")[-1] for label in page.locator(".labelled").all_text_contents()]
    assert [text[:5] for text in said[-4::2]] == ["First", "Secon"]
    assert len(said) == 12


def say_while_refreshing(anna, lines):
    enter(anna.locator("textarea"), "Tell me a story.")
    expect(anna.locator(".reply.live")).to_be_visible()
    for number in range(lines):
        anna.locator("textarea").fill(f"Line {number}.")
        anna.locator("textarea").evaluate(ENTER_AS_A_RUN_STARTS)
        expect(anna.locator(".exchange")).to_contain_text(f"Line {number}.")


def test_messages_sent_while_the_page_is_refreshing_all_arrive(visit, local, held_provider):
    page = visit(local)
    use_provider(page, held_provider.url)
    say_while_refreshing(column(page, "anna-1"), 10)


@pytest.mark.parametrize("moment", ["as-a-run-ends", "with-a-tick"])
def test_an_untimely_message_leaves_the_page_refreshing(visit, tmp_path, held_provider, moment):
    script = ROOT / "tests/browser/untimely_app.py"
    environment = {"THREADGLASS_LOCAL": "1", "PYTHONPATH": str(ROOT), "MOMENT": moment}
    with Server(tmp_path, script=script, **environment) as server:
        page = visit(server)
        if moment == "with-a-tick":
            enter(column(page, "boris-1").get_by_label("thread_id", exact=True), "anna-1")
            expect(column(page, "anna-1--2")).to_be_visible()
        use_provider(page, held_provider.url)
        say_while_refreshing(column(page, "anna-1"), 3)


def test_a_failed_turn_keeps_the_history_and_is_retried(visit, local):
    with FakeProvider() as provider:
        page = visit(local)
        use_provider(page, provider.url, KEY)
        provider.fail(401)
        boris = column(page, "boris-1")
        enter(boris.locator("textarea"), "What is my order number?")
        expect(boris.get_by_role("alert")).to_contain_text("rejected the API key")
        press(boris, "Retry")
        expect(boris.locator(".reply")).to_contain_text("2087")
        expect(boris).to_contain_text("Turn 5 of 5")
    stored = b"".join(path.read_bytes() for path in local.data.rglob("*") if path.is_file())
    assert b"2087" in stored
    assert KEY.encode() not in stored + local.log.encode()


def test_a_turn_cut_off_by_a_kill_is_shown_unfinished_and_resumes(visit, tmp_path, held_provider):
    with Server(tmp_path, THREADGLASS_LOCAL="1") as server:
        page = visit(server)
        use_provider(page, held_provider.url)
        boris = column(page, "boris-1")
        enter(boris.locator("textarea"), "What is my order number?")
        expect(boris.locator(".reply.live")).to_contain_text("word1")
        enter(boris.locator("textarea"), "And my name?")
        expect(boris.locator(".waiting")).to_be_visible()
        server.kill()
        server.start()
        page.reload()
        expect(boris).to_contain_text("This turn is unfinished")
        expect(boris.locator(".unsent")).to_contain_text("And my name?")
        page.locator(".st-key-model button").click()
        choose(page, "Model", "offline")
        close_menu(page)
        press(boris, "Resume")
        expect(boris.locator(".reply")).to_contain_text("Boris")
        boris.get_by_role("button", name="Earlier turn").click()
        expect(boris.locator(".reply")).to_contain_text("2087")


def test_public_mode_offers_no_address_and_keeps_the_hosts_key(visit, tmp_path):
    with (
        FakeProvider() as provider,
        Server(tmp_path, OPENAI_API_KEY="sk-host", OPENAI_BASE_URL=provider.url) as server,
    ):
        page = visit(server)
        use_provider(page, key=None)
        enter(column(page, "anna-1").locator("textarea"), "Hello there.")
        expect(page.get_by_role("alert")).to_contain_text("Enter your own API key")
        assert provider.requests == []
        page.locator(".st-key-model button").click()
        enter(page.get_by_label("API key", exact=True), KEY)
        expect(page.get_by_label("Base URL")).to_have_count(0)
        page.keyboard.press("Escape")
        press(page, "Retry")
        expect(column(page, "anna-1").locator(".reply")).to_be_visible()
        assert say(page, "anna-1", "Thank you.")
        assert {request.key for request in provider.requests} == {KEY}
        go_to(page, "Inspect")
        expect(page.get_by_text("Upload", exact=True)).to_be_visible()
        expect(page.get_by_text("Path or URL")).to_have_count(0)
