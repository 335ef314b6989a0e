"""The report's downloads, and the file itself in a browser with no network."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.actions import download, enter, press, say, settled
from tests.checkpoints.graphs import keep_three
from tests.report.reports import report, send_three, write_thread

MARKUP = '<img src="http://127.0.0.1:9/x"><script>document.title = "run"</script>'
# Whatever has a pointer must be a link to an element, or open a `details` that has content.
DEAD_ENDS = """() => [...document.body.querySelectorAll("*")].filter((element) => {
  if (element.matches("a")) return !document.getElementById(element.hash.slice(1));
  if (element.matches("summary")) return !element.nextSibling;
  if (element.matches("button, script, img")) return true;
  return getComputedStyle(element).cursor === "pointer" && !element.closest("a, summary");
}).map((element) => element.outerHTML)"""


@pytest.fixture
def open_file(warm_tab, tmp_path):
    context = warm_tab.context.browser.new_context(offline=True)
    requests = []
    context.on("request", lambda request: requests.append(request.url))

    def open_copy(file):
        tab = context.new_page()
        tab.goto(shutil.copyfile(file, tmp_path / "opened.html").as_uri())
        assert tab.evaluate(DEAD_ENDS) == []
        return tab

    yield open_copy
    context.close()
    assert set(requests) == {(tmp_path / "opened.html").as_uri()}


def test_a_long_threads_file_opens_on_its_deciding_step(open_file, tmp_path):
    lines = [*(f"Line {turn}." for turn in range(1, 41)), "My order is 1042.", MARKUP, "A.", "B."]
    path = write_thread(tmp_path / "a.db", lines, send_three)
    report(path, "--fact", "1042")
    tab = open_file(path.with_suffix(".html"))
    assert tab.title() == "Thread t · Threadglass"
    expect(tab.locator(".headline")).to_have_text("◐ 1042: hidden since turn 43")
    tab.get_by_role("link", name="Loss").click()
    unsent = tab.locator('.deciding [data-change="removed"]', has_text="1042")
    expect(unsent).to_be_in_viewport()
    expect(tab.locator(".question .text", has_text="img")).to_have_text(MARKUP)

    tab.get_by_role("link", name="Entry").click()
    expect(tab.locator(':target [data-change="added"]', has_text="1042")).to_be_in_viewport()
    tab.locator("a.stack").nth(19).click()
    expect(tab.locator(":target .call-usage")).to_be_in_viewport()
    expect(tab.locator(".turn-steps:has(:target) h3")).to_have_text("Turn 20")


def test_inspect_downloads_an_uploads_report(visit, public, open_file, tmp_path):
    path = write_thread(tmp_path / "a.db", ["My order is 1042.", "A.", "B."], keep_three)
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".audit .lead")).to_contain_text("1042")
    enter(page.get_by_label("Fact to trace"), "1042")
    expect(page.locator(".finding")).to_contain_text("lost in turn 3")
    settled(page)
    verdict = page.locator(".finding").inner_text()
    press(page, "Download")
    expect(page.get_by_text("The report holds the conversation.")).to_be_visible()
    tab = open_file(download(page, "A report, as one HTML file"))
    assert tab.locator(".finding").inner_text() == verdict


def test_share_downloads_the_columns_in_the_pages_language(visit, public, open_file):
    page = visit(public, "/?lang=ru")
    say(page, "anna-1", MARKUP)
    press(page, "Поделиться")
    tab = open_file(download(page, "Отчёт одним HTML-файлом"))
    anna, boris = tab.locator("article").all()
    expect(anna.locator(".heading")).to_contain_text("trim, 6 сообщений")
    expect(anna.locator(".finding").first).to_contain_text("Анна: забыто на 4-м ходу")
    expect(anna.locator(".question .text").last).to_have_text(MARKUP)
    expect(boris).to_contain_text("а не LLM")
    left, right = (column.locator(".call-chart").bounding_box() for column in (anna, boris))
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
