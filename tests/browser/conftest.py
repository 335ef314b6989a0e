from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.server import Server, chromium_options
from tests.browser.actions import follow_runs
from tests.browser.cloud import BLANK_PATH, App, serve_frame

PATIENCE_MS = 45_000
SCREEN = {"width": 1280, "height": 720}
# Most of these tests' time is Chromium's. These flags save some, and change nothing on a page.
FASTER_CHROMIUM = [
    # The window's own address bar and buttons are web pages too.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,PaintHolding,"
    "HttpsUpgrades,Translate",
    "--disable-gpu",
    "--disable-software-rasterizer",
    # No page lives long enough to repay optimizing its scripts, or collecting their garbage early.
    "--js-flags=--max-opt=1 --min-semi-space-size=64 --initial-old-space-size=256",
]
expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running in this thread, which tests elsewhere cannot share.
@pytest.fixture(scope="package")
def warm_tab(tmp_path_factory):
    """A tab that has Streamlit's scripts compiled, and so opens a page in a third of the time."""
    if not (options := chromium_options()):
        pytest.skip("Chromium is not on the PATH")
    options["args"] += FASTER_CHROMIUM
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"), reduced_motion="reduce", **options
        )
        follow_runs(context)
        (tab,) = context.pages
        serve_frame(tab)
        yield tab
        context.close()


@pytest.fixture(scope="package")
def public(tmp_path_factory, warm_tab):
    with Server(tmp_path_factory.mktemp("public")) as server:
        yield server


@pytest.fixture(scope="package")
def local(tmp_path_factory, warm_tab):
    with Server(tmp_path_factory.mktemp("local"), THREADGLASS_LOCAL="1") as server:
        yield server


@pytest.fixture
def visit(warm_tab):
    """Open a page as a new visitor. Afterwards, none may have crashed or fetched from elsewhere."""
    contexts, strays = [], []

    def listen(emitter, event, listener):
        emitter.on(event, listener)
        cleanup.callback(emitter.remove_listener, event, listener)

    def open_page(server, path="/", *, also=(), viewport=SCREEN, **options):
        if server.cloud and not options and warm_tab.context not in contexts:
            tab = warm_tab
            tab.set_viewport_size(viewport)
            cleanup.callback(_forget, tab, [*also, server.origin])
        else:
            context = warm_tab.context.browser.new_context(viewport=viewport, **options)
            cleanup.callback(context.close)
            follow_runs(context)
            tab = context.new_page()
            if server.cloud:
                serve_frame(tab)
        tab.context.set_default_timeout(PATIENCE_MS)
        contexts.append(tab.context)
        allowed = (server.origin, "data:", "blob:", *also)

        def check_request(request):
            if not request.url.startswith(allowed):
                strays.append(request.url)

        listen(tab.context, "request", check_request)
        listen(tab, "pageerror", lambda error: strays.append(error))
        tab.goto(server.origin + path)
        return App(tab)

    with ExitStack() as cleanup:
        yield open_page
        for frame in (frame for c in contexts for tab in c.pages for frame in tab.frames):
            strays.extend(frame.get_by_test_id("stException").all_inner_texts())
    assert strays == []


def _forget(tab, origins):
    """Leave the tab as a new visitor's."""
    for other in tab.context.pages:
        if other is not tab:
            other.close()
    for origin in origins:
        tab.goto(origin + BLANK_PATH)
        tab.evaluate("localStorage.clear(), sessionStorage.clear()")
    tab.context.clear_cookies()
    tab.mouse.move(0, 0)
