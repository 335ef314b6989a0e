import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.cloud import App, serve_frame
from tests.browser.harness import Server, chromium_options

PATIENCE_MS = 45_000
expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running in this thread, which other modules' tests cannot share.
@pytest.fixture(scope="module")
def browser():
    if not (options := chromium_options()):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**options)


@pytest.fixture(scope="module")
def public(tmp_path_factory, browser):
    with Server(tmp_path_factory.mktemp("public")) as server:
        yield server


@pytest.fixture(scope="module")
def local(tmp_path_factory, browser):
    with Server(tmp_path_factory.mktemp("local"), THREADGLASS_LOCAL="1") as server:
        yield server


@pytest.fixture
def visit(browser):
    """Open a page as a new visitor. Afterwards, none may have crashed or fetched from elsewhere."""
    contexts, strays = [], []

    def open_page(server, path="/", *, also=(), **options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | options)
        context.set_default_timeout(PATIENCE_MS)
        contexts.append(context)
        allowed = (server.origin, "data:", "blob:", *also)
        context.on("request", lambda sent: sent.url.startswith(allowed) or strays.append(sent.url))
        if server.cloud:
            serve_frame(context, server.origin)
        page = context.new_page()
        page.on("pageerror", lambda error: strays.append(error))
        page.goto(server.origin + path)
        return App(page)

    yield open_page
    for context in contexts:
        for frame in (frame for page in context.pages for frame in page.frames):
            strays.extend(frame.get_by_test_id("stException").all_inner_texts())
        context.close()
    assert strays == []
