"""What if, a policy's numbers, Write as everyone, and the notes on a turn that went wrong."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    choose,
    close_menu,
    column,
    enter,
    open_settings,
    press,
    say,
    set_policy,
    settled,
)
from tests.browser.editor import run_code, save_code

PASTED = """from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware

agent = create_agent("openai:gpt-6-luna", middleware=[PIIMiddleware("email", strategy="{}")])
"""


def spec_box(form):
    return form.get_by_role("textbox", name="Policy spec")


def type_number(page, form, label, value):
    enter(form.get_by_label(label, exact=True), value)
    settled(page)


def test_what_if_tries_one_policy_from_before_the_first_loss(visit, public):
    page = visit(public)
    press(page, "Step")
    form = open_settings(page, "anna-1", "What if")
    expect(form.get_by_label("Fork before turn")).to_have_value("4")
    for kind, spec in [("summarize", "summarize:tokens=4000,keep=10"), ("none", "none")]:
        press(form, kind)
        expect(spec_box(form)).to_have_value(spec)
    press(form, "pin")
    expect(spec_box(form)).to_have_value("pin:tokens=1000,budget=1000")
    choose(page, "Add to the chain", "approve")
    expect(spec_box(form)).to_have_value("pin:tokens=1000,budget=1000+approve")
    press(form, "Fork and replay")
    twin = column(page, "anna-2")
    expect(twin.locator(".reply")).to_contain_text("1042")
    expect(twin.locator(".fact.present")).to_have_count(2)


def test_a_cleared_limit_stays_empty_until_another_is_given(visit, public):
    page = visit(public)
    form = open_settings(page, "anna-1")
    type_number(page, form, "Messages", "")
    expect(form).to_contain_text("trim needs a number in “Messages” or “Tokens”")
    expect(form.get_by_label("Messages", exact=True)).to_have_value("")
    type_number(page, form, "Tokens", "300")
    expect(spec_box(form)).to_have_value("trim:tokens=300")
    expect(form).not_to_contain_text("needs a number")


def test_trimming_in_steps_is_applied_once_its_numbers_go_together(visit, public):
    page = visit(public)
    form = open_settings(page, "anna-1")
    type_number(page, form, "Keep tokens", "100")
    expect(form).to_contain_text("needs tokens of at least 100. For now it stays trim:messages=6")
    type_number(page, form, "Tokens", "300")
    expect(form).to_contain_text("keep_tokens or messages, not both")
    type_number(page, form, "Messages", "")
    expect(spec_box(form)).to_have_value("trim:tokens=300,keep_tokens=100")
    expect(form).not_to_contain_text("For now")


@pytest.mark.parametrize(
    ("spec", "label", "left"),
    [
        ("trim:messages=6,tokens=300", "Messages", "trim:tokens=300"),
        ("recall:tokens=900,messages=4", "Tokens", "recall:messages=4,budget=1500"),
        ("summarize:messages=7,input=500", "Input limit", "summarize:messages=7,keep=10"),
    ],
)
def test_an_optional_number_is_cleared(visit, public, spec, label, left):
    page = visit(public)
    form = open_settings(page, "anna-1")
    enter(spec_box(form), spec)
    settled(page)
    type_number(page, form, label, "")
    expect(spec_box(form)).to_have_value(left)
    expect(form.get_by_label(label, exact=True)).to_have_value("")


def test_nothing_is_forked_while_a_number_is_missing(visit, public):
    page = visit(public)
    form = open_settings(page, "anna-1", "What if")
    type_number(page, form, "Budget", "")
    press(form, "Fork and replay")
    expect(form.get_by_role("alert")).to_contain_text("forked. recall needs a number in “Budget”")
    type_number(page, form, "Budget", "700")
    press(form, "Fork and replay")
    expect(column(page, "anna-2").locator(".reply")).to_contain_text("Your name is Anna.")


def test_writing_as_everyone_reaches_a_shared_thread_once(visit, public):
    page = visit(public)
    enter(column(page, "boris-1").get_by_label("thread_id"), "anna-1")
    expect(column(page, "anna-1--2")).to_be_visible()
    enter(page.get_by_placeholder("Write as everyone"), "I like tea.")
    for thread in ("anna-1", "anna-1--2"):
        expect(column(page, thread).locator(".exchange")).to_contain_text("Got it.")
        settled(page)
        expect(column(page, thread).locator(".pager")).to_contain_text("Turn 5 of 5")


def test_trimming_is_not_blamed_for_a_miss_of_the_rules(visit, public):
    page = visit(public)
    say(page, "anna-1", "My budget is 500 dollars.")
    say(page, "anna-1", "How much can I spend?")
    expect(column(page, "anna-1").locator(".why")).to_contain_text("even when given the messages")


def test_a_blocked_message_is_named_and_its_way_on_works(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    set_policy(page, "anna-1", "pii:strategy=block")
    enter(anna.get_by_test_id("stChatInputTextArea"), "Write to anna@example.com today")
    expect(anna.get_by_role("alert")).to_contain_text("blocked this message")
    enter(anna.get_by_test_id("stChatInputTextArea"), "hello")
    expect(anna.get_by_role("alert")).to_contain_text("“Write to <email> today”")
    open_settings(page, "anna-1")
    choose(page, "Strategy", "redact")
    close_menu(page)
    press(anna, "Retry")
    expect(anna.locator(".reply")).to_contain_text("Hello!")
    expect(anna.locator('[data-change="edited"]')).to_contain_text("[REDACTED_EMAIL]")
    expect(anna.locator('[data-change="edited"]')).to_be_in_viewport(ratio=0.9)
    hashes = anna.locator(".cell.data", has_text="PIIMiddleware[email]").last
    expect(hashes).to_be_hidden()
    anna.get_by_text("pii_input_fingerprints").click()
    expect(hashes).to_be_visible()
    anna.get_by_role("button", name="Returned").click()
    settled(page)
    expect(hashes).to_be_hidden()


def test_so_is_a_message_that_pasted_code_blocked(visit, public):
    page = visit(public)
    anna = column(page, "anna-1")
    set_policy(page, "anna-1", "code")
    run_code(page, PASTED.format("block"))
    expect(anna.locator(".reply")).to_contain_text("Your name is Anna.")
    enter(anna.get_by_test_id("stChatInputTextArea"), "Write to anna@example.com today")
    expect(anna.get_by_role("alert")).to_contain_text("blocked this message")
    enter(anna.get_by_test_id("stChatInputTextArea"), "hello")
    expect(anna.get_by_role("alert")).to_contain_text("“Write to <email> today”")
    save_code(page, PASTED.format("redact"))
    press(anna, "Retry")
    expect(anna.locator(".reply")).to_contain_text("Hello!")
