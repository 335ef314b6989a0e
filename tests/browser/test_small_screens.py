"""Phones, and columns that are as narrow as one."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import column, enter, settled

_IS_UNCOVERED = """(element) => {
  const box = element.getBoundingClientRect();
  return [box.top + 2, box.bottom - 2].every((y) =>
    element.contains(document.elementFromPoint(box.left + box.width / 2, y)));
}"""
_OVERPRINTED = """(column) => {
  const walker = document.createTreeWalker(column, NodeFilter.SHOW_TEXT);
  const lines = [];
  for (let node; (node = walker.nextNode()); ) {
    if (!node.data.trim() || node.parentElement.closest(".list, button [data-testid]")) continue;
    const range = document.createRange();
    range.selectNode(node);
    for (const box of range.getClientRects()) lines.push({ text: node.data, box });
  }
  const overlap = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > a.height / 2;
  const edge = column.getBoundingClientRect().right;
  return lines
    .filter((a) => a.box.right > edge || lines.some((b) => a !== b && overlap(a.box, b.box)))
    .map((line) => line.text);
}"""


@pytest.mark.parametrize(("width", "height", "language"), [(390, 844, "en"), (360, 640, "ru")])
def test_a_phone_follows_a_lesson(visit, public, width, height, language):
    path = f"/lessons?lesson=isolation&lang={language}"
    page = visit(public, path, viewport={"width": width, "height": height}, has_touch=True)
    step = page.locator(".st-key-step button")
    for thread in ("anna-1", "boris-1", "anna-1"):
        expect(step).to_be_in_viewport(ratio=1)
        step.tap()
        settled(page)
        reply = column(page, thread).locator(".reply")
        expect(reply).to_be_in_viewport(ratio=1)
        assert reply.evaluate(_IS_UNCOVERED)
    page.locator(".to-reveal").tap()
    expect(page.locator(".reveal")).to_be_in_viewport(ratio=1)

    page.get_by_test_id("stExpandSidebarButton").tap()
    arrow = page.get_by_test_id("stSidebarCollapseButton").locator("button")
    arrow.tap()
    expect(arrow).not_to_be_in_viewport()


@pytest.mark.parametrize("language", ["en", "ru"])
def test_no_labels_overprint_in_four_five_or_six_columns(visit, public, language):
    page = visit(public, f"/?lang={language}")
    columns = page.locator('[class*="st-key-thread-"]')
    for count in range(3, 7):
        page.locator(".st-key-add-user button").click()
        expect(columns).to_have_count(count)
        enter(page.locator(".st-key-everyone textarea"), f"Line {count}.")
        expect(page.locator(".question", has_text=f"Line {count}.")).to_have_count(count)
        settled(page)
        assert [text for one in columns.all() for text in one.evaluate(_OVERPRINTED)] == []
