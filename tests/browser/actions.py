"""What a visitor does."""

import json
from pathlib import Path

from playwright.sync_api import Locator, expect
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.browser.cloud import App

_PROTOCOL = {
    "rerunScript": BackMsg.RERUN_SCRIPT_FIELD_NUMBER,
    "isAutoRerun": ClientState.IS_AUTO_RERUN_FIELD_NUMBER,
    "newSession": ForwardMsg.NEW_SESSION_FIELD_NUMBER,
    "scriptFinished": ForwardMsg.SCRIPT_FINISHED_FIELD_NUMBER,
    "finishedEarly": ForwardMsg.FINISHED_EARLY_FOR_RERUN,
    "heartbeatAck": ForwardMsg.HEARTBEAT_ACK_FIELD_NUMBER,
    "heartbeat": list(BackMsg(app_heartbeat=True).SerializeToString()),
}


def follow_runs(context):
    """Prepare a browser context's pages for `settled`."""
    script = Path(__file__).with_name("settled.js").read_text(encoding="utf-8")
    context.add_init_script(f"({script})({json.dumps(_PROTOCOL)})")


def settled(page):
    """Wait until the server has answered all that the page has asked, and the answer is painted.

    A turn or a job may still be at work in the background. Wait for its result with `expect`.
    """
    page.get_by_test_id("stApp").wait_for(state="attached")
    page.wait_for_function("settled()")


def column(page, thread):
    return page.locator(f".st-key-thread-{thread}")


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def say(page, thread, text):
    """Send a message, and return the column's answer once it is painted."""
    user = column(page, thread)
    enter(user.get_by_test_id("stChatInputTextArea"), text)
    expect(user.locator(".exchange .question").first).to_contain_text(text[:100])
    reply = user.locator(".reply:not(.live) .text")
    expect(reply).to_be_visible()
    return reply.inner_text()


def press(scope, name):
    """Streamlit puts an icon's name before a button's label, and a popover's arrow after it."""
    scope.locator("button", has=_page(scope).get_by_text(name, exact=True)).last.click()
    settled(_page(scope))


def open_settings(page, thread, tab="Policy"):
    column(page, thread).get_by_test_id("stPopoverButton").click()
    form = page.get_by_test_id("stPopoverBody")
    form.get_by_role("tab", name=tab).click()
    settled(page)
    return form.get_by_role("tabpanel", name=tab)


def close_menu(page):
    settled(page)
    page.mouse.click(640, 20)
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
    settled(page)


def set_policy(page, thread, spec):
    enter(open_settings(page, thread).get_by_role("textbox", name="Policy spec"), spec)
    close_menu(page)


def watch(page, thread, fact):
    enter(open_settings(page, thread, "User").get_by_role("combobox"), fact)
    expect(column(page, thread).locator(".fact", has_text=fact)).to_be_visible()
    close_menu(page)


def choose(page, label, option):
    box = page.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    page.get_by_role("option").filter(has_text=option).first.click()
    settled(page)


def use_provider(page, url=None, key="sk-typed-key-0123456789"):
    page.locator(".st-key-model button").click()
    choose(page, "Model", "openai:gpt-6-luna")
    if key:
        enter(page.get_by_label("API key", exact=True), key)
        settled(page)
    if url:
        enter(page.get_by_label("Base URL"), url)
    close_menu(page)


def go_to(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name).first.click()
    settled(page)


def upload(page, file):
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(file)
    expect(page.locator(".kept-file", has_text=file.name)).to_be_visible()
    settled(page)


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value.path()


def _page(scope):
    return App(scope.page) if isinstance(scope, Locator) else scope
