"""The first request to a new server: the frame against a bare page's title, and the content."""

import time
from statistics import median

from playwright.sync_api import sync_playwright

from harness.server import chromium_options

from .pages import app_server, bare_server, report

RUNS = 5


def seconds_to(browser, server, selectors):
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(server.url, wait_until="commit")
    times = []
    for selector in selectors:
        page.wait_for_function("s => document.querySelector(s)", arg=selector, timeout=60_000)
        times.append(time.perf_counter() - start)
    page.close()
    return times


def main():
    ours, bare = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**chromium_options())
        for _ in range(RUNS):
            with app_server() as server:
                frame = 'body:has([data-testid="stTopNavLink"]) .tg'
                ours.append(seconds_to(browser, server, [frame, ".reply"]))
            with bare_server() as server:
                bare.append(seconds_to(browser, server, ["h1", "textarea"]))
    frame, content = map(median, zip(*ours, strict=True))
    title, chat = map(median, zip(*bare, strict=True))
    report("Frame against a bare page", frame / title, 1.5, f"{frame:.2f} s against {title:.2f} s")
    print(f"Content: {content:.2f} s, where the bare page's empty chat takes {chat:.2f} s")


if __name__ == "__main__":
    main()
