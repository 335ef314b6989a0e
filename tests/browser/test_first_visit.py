"""A newcomer is told what this is, what the page is for, and what to do first."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.actions import column, settled

PAGES = ("/", "/inspect", "/compare", "/lessons", "/state")
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 640}


@pytest.mark.parametrize(("language", "screen"), [("en", LAPTOP), ("ru", PHONE)])
def test_each_page_shows_the_name_and_a_purpose_of_its_own(visit, public, language, screen):
    page, purposes = visit(public, viewport=screen), set()
    for path in PAGES:
        page.goto(f"{public.origin}{path}?lang={language}")
        expect(page.get_by_role("heading", name="Threadglass")).to_be_in_viewport(ratio=1)
        purpose = page.locator(".purpose")
        expect(purpose).to_be_in_viewport(ratio=1)
        expect(purpose).to_have_text(re.compile("^[А-Я]" if language == "ru" else "^[A-Z]"))
        purposes.add(purpose.inner_text())
    assert len(purposes) == len(PAGES)


@pytest.mark.parametrize("language", ["en", "ru"])
def test_the_line_leaves_room_for_the_whole_diff(visit, public, language):
    page = visit(public, f"/?lang={language}")
    for thread in ("anna-1", "boris-1"):
        for part in (".list", ".reply", "textarea"):
            expect(column(page, thread).locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator(".purpose")).to_be_in_viewport(ratio=1)


def test_the_projector_keeps_the_room_for_itself(visit, public):
    page = visit(public, "/state?projector=1")
    expect(page.locator(".cards")).to_be_visible()
    expect(page.locator(".intro, .to-code")).to_have_count(0)


@pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
@pytest.mark.parametrize(
    ("path", "button", "result"),
    [("/lessons", "step", ".reply"), ("/state", "forward", ".changed[data-field=category]")],
)
def test_the_first_action_is_in_view_and_a_button_leads_to_the_code(
    visit, public, screen, path, button, result
):
    page = visit(public, path, viewport=screen)
    expect(page.locator(".hint")).to_contain_text(re.compile("press Step", re.IGNORECASE))
    expect(page.locator(".hint")).to_be_in_viewport(ratio=1)
    page.locator(f".st-key-{button} button").click()
    expect(page.locator(result)).to_be_in_viewport()
    settled(page)
    page.locator(".to-code").click()
    expect(page.get_by_text("import", exact=True).first).to_be_in_viewport()
