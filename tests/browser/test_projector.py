"""The hour of docs/run-sheet.md, taught by keyboard in a frame that is never clicked."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import column, enter, press, say, settled
from tests.browser.test_room import open_room
from tests.ui.test_lessons import MENDED, POINTS, worded
from threadglass.agent.workspace.columns.workbench import Workbench

_OUT_OF_VIEW = """(selector) => {
  const bottom = document.querySelector(".keys").getBoundingClientRect().top;
  const isHidden = (element) => {
    const box = element.getBoundingClientRect();
    const frame = element.closest('[class*="st-key-thread-"]')?.getBoundingClientRect();
    const limit = Math.min(bottom, frame?.bottom ?? bottom);
    return box.top < 0 || box.right > innerWidth || box.bottom > limit;
  };
  return [...document.querySelectorAll(selector)].filter(isHidden).map((found) => found.innerText);
}"""


def project(visit, server, path):
    page = visit(server, f"{path}{'&' if '?' in path else '?'}projector=1")
    expect(page.locator(".projector .keys")).to_be_visible()
    settled(page)
    return page


def key(page, name):
    page.keyboard.press(name)
    settled(page)


def tab_to(page, control):
    for _ in range(40):
        page.keyboard.press("Tab")
        if control.evaluate("control => control === document.activeElement"):
            return
    pytest.fail("Tab does not reach it")


def open_tab(page):
    return page.locator(".tab[aria-pressed=true]").last


def test_the_projector_has_large_type_and_steps_by_keyboard(visit, public):
    page = visit(public)
    press(page, "Share")
    press(page, "Projector")
    expect(page.locator("textarea, input")).to_have_count(0)
    size = page.locator(".cell").first.evaluate("cell => getComputedStyle(cell).fontSize")
    assert float(size.removesuffix("px")) >= 18
    for name, shown in (
        ("Home", "Nothing is stored"),
        ("ArrowRight", "Turn 1 of 1"),
        ("PageDown", "Turn 2 of 2"),
        ("ArrowLeft", "Turn 1 of 2"),
        ("Space", "Turn 2 of 2"),
    ):
        page.keyboard.press(name)
        expect(column(page, "anna-1")).to_contain_text(shown)
        settled(page)
    page.keyboard.press("Escape")
    expect(page.locator("textarea")).to_have_count(3)


def test_the_focused_control_acts_and_a_key_goes_to_the_previous_lesson(visit, public):
    page = project(visit, public, "/lessons?lesson=resend")
    title = page.locator(".st-key-toolbar .name")
    key(page, "Enter")
    expect(title).to_contain_text("16.")
    key(page, "Backspace")
    expect(title).to_contain_text("15.")
    tab_to(page, page.locator(".st-key-guess-B button"))
    key(page, "Space")
    key(page, "End")
    expect(page.locator(".verdict")).to_have_text("12 — your guess was “9”")
    tab_to(page, page.get_by_role("button", name="Returned"))
    key(page, "Enter")
    expect(open_tab(page)).to_have_text("Returned")
    tab_to(page, page.locator(".st-key-mistake input"))
    key(page, "Enter")
    expect(page.locator(".verdict")).to_have_text("6")
    tab_to(page, page.locator(".st-key-leave button"))
    key(page, "Space")
    expect(page.locator("textarea")).to_be_visible()
    expect(page.locator(".verdict")).to_have_text("6")


def test_back_shows_one_moment_in_all_columns_and_a_link_opens_it(visit, public):
    page = project(visit, public, "/lessons?lesson=restart")
    anna, boris = column(page, "anna-1"), column(page, "boris-1")
    key(page, "End")
    expect(page.locator(".verdict")).to_be_visible()
    for _ in range(2):
        key(page, "ArrowLeft")
        expect(anna).to_contain_text("Nothing was stored at this moment.")
        expect(boris.locator(".question")).to_contain_text("My name is Boris.")
    expect(page.get_by_text("before the restart is gone")).to_be_visible()
    key(page, "Escape")
    press(page, "Share")
    link = page.get_by_test_id("stPopoverBody").get_by_test_id("stCode").inner_text().strip()
    student = visit(public, link.removeprefix(public.origin))
    expect(column(student, "anna-1")).to_contain_text("Nothing was stored at this moment.")
    expect(column(student, "boris-1")).to_contain_text("Turn 1 of 2")


@pytest.mark.parametrize("language", ["en", "ru"])
def test_every_lesson_ends_with_its_conclusion_in_view(visit, public, language):
    page = project(visit, public, f"/lessons?lang={language}")
    conclusion = ".reveal, .exchange, .fact, .st-key-toolbar button"
    tabs = {
        "trim": "Returned",
        "summarize": "Sent to summarizer",
        "payback": "Sent to summarizer",
        "own-history": "Sent to model",
    }
    for number, lesson in enumerate(POINTS, 1):
        expect(page.locator(".st-key-toolbar .name")).to_contain_text(f"{number}.")
        assert page.evaluate(_OUT_OF_VIEW, ".lesson, [class*=st-key-guess-]") == [], lesson
        key(page, "a")
        rounds = len(Workbench.named(lesson, language).rounds)
        for round_ in range(1, rounds + 1):
            page.keyboard.press("ArrowRight")
            expect(page.locator(".progress")).to_have_text(f"{round_}/{rounds}")
        expect(page.locator(".verdict")).to_contain_text(" — ")
        expect(page.locator(".moral")).to_be_visible()
        settled(page)
        assert page.evaluate(_OUT_OF_VIEW, conclusion) == [], lesson
        if lesson == "payback":
            after_summary = page.locator(".stack[data-label^=Σ] + .stack[aria-pressed=true]")
            for _ in range(rounds):
                if after_summary.count():
                    break
                key(page, "ArrowLeft")
        if lesson == "cache":
            expect(page.locator(".call-chart:visible")).to_have_count(3)
            assert page.evaluate(_OUT_OF_VIEW, ".call-chart") == []
        if lesson in tabs:
            key(page, "t")
            expect(open_tab(page)).to_have_text(worded(tabs[lesson], language))
        if lesson in MENDED:
            key(page, "m")
            expect(page.locator(".verdict")).to_have_text(worded(MENDED[lesson], language))
            assert page.evaluate(_OUT_OF_VIEW, conclusion) == [], lesson
        key(page, "Enter")


@pytest.mark.parametrize("language", ["en", "ru"])
def test_every_lesson_starts_with_the_rooms_tally_in_view(visit, public, language):
    page, _link = open_room(visit, public)
    page.goto(f"{public.origin}/lessons?projector=1&lang={language}")
    overlaps = {}
    for number, lesson in enumerate(POINTS, 1):
        expect(page.locator(".st-key-toolbar .name")).to_contain_text(f"{number}.")
        settled(page)
        tally = page.locator(".tally").bounding_box()
        invite = page.locator(".st-key-invite-row").bounding_box()
        overlaps[lesson] = tally["y"] + tally["height"] - invite["y"]
        key(page, "Enter")
    assert {lesson: pixels for lesson, pixels in overlaps.items() if pixels > 0} == {}


@pytest.mark.parametrize("language", ["en", "ru"])
def test_every_step_of_the_ticket_is_in_view(visit, public, language):
    page = project(visit, public, f"/state?lang={language}")
    for switch in ("d", "r"):
        for chip in page.locator(".chip").all():
            expect(chip).to_have_attribute("aria-pressed", "true")
            assert page.evaluate(_OUT_OF_VIEW, ".cards, .graph, .point, .lesson") == []
            page.keyboard.press("ArrowRight")
        points = page.locator(".point").all_inner_texts()
        key(page, switch)
        expect(page.locator(".point")).not_to_have_text(points)
        key(page, "Home")


@pytest.mark.parametrize(
    ("language", "question", "name"), [("en", "Who am I?", "Anna"), ("ru", "Кто я?", "Анна")]
)
def test_lesson_4s_id_is_changed_and_changed_back(visit, public, language, question, name):
    page = visit(public, f"/lessons?lesson=new-thread&lang={language}")
    press(page, worded("Play", language))
    expect(page.locator(".verdict")).to_be_visible()
    enter(column(page, "anna-2").get_by_label("thread_id"), "anna-1")
    expect(page.locator(".reveal ul")).to_contain_text("thread_id")
    assert name in say(page, "anna-1--2", question)
    enter(column(page, "anna-1--2").get_by_label("thread_id"), "anna-2")
    expect(page.locator(".verdict")).to_have_text(worded("No", language))
