"""A full room: real browsers at once, on the same thread ids and then on every page.

After that, visitors come and go.
"""

import argparse
import asyncio
import re

from playwright.async_api import async_playwright

from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.reader import branch

from .footprint import PeakMemory, cpu_seconds, megabytes_now
from .pages import (
    address,
    app_server,
    bare_server,
    column,
    launch_chromium,
    report,
    require_vocabulary,
    take_turn,
)

USERS = 3
PAGES = {
    "Inspect": ".timeline",
    "Compare": ".scores",
    "Lessons": ".lesson",
    "State": ".cards",
    "Exercises": ".st-key-exercise .editor",
    "Room": ".st-key-room-code",
}


def line(visitor, user, turn):
    return f"My code is v{visitor}u{user}t{turn}."


async def arrive(browser, url):
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(300_000)
    await page.goto(url)
    await page.wait_for_selector(f"{column(USERS)} textarea")
    return page


async def play(page, visitor, turns):
    for turn in range(turns):
        for user in range(1, USERS + 1):
            await take_turn(page, user, line(visitor, user, turn))
    assert not await page.locator('[role="alert"], [data-testid="stException"]').count()
    assert set(re.findall(r"v(\d+)u", await page.inner_text("body"))) == {str(visitor)}


async def tour(page):
    for name, content in PAGES.items():
        await page.get_by_test_id("stTopNavLink").filter(has_text=name).first.click()
        await page.wait_for_selector(content)
        assert not await page.locator('[role="alert"], [data-testid="stException"]').count()


async def fill_room(browser, server, visitors, turns, *, bare):
    """Play every visitor's turns, and return the server's CPU time for one, in milliseconds."""
    url = address(server, USERS, bare=bare)
    pages = await asyncio.gather(*(arrive(browser, url) for _ in range(visitors)))
    before = cpu_seconds(server)
    await asyncio.gather(*(play(page, visitor, turns) for visitor, page in enumerate(pages)))
    spent = cpu_seconds(server) - before
    if not bare:
        await asyncio.gather(*map(tour, pages))
    await asyncio.gather(*(page.close() for page in pages))
    return 1000 * spent / (visitors * USERS * turns)


def check_stored(server, visitors, turns):
    """Each file must hold exactly one visitor's lines: once each, in order, and all answered."""
    found = []
    for file in server.data.glob("workspaces/*/workspace.db"):
        with open_database(str(file)) as history:
            threads = [branch(history.steps(f"user-{user}")) for user in range(1, USERS + 1)]
        assert all(sum("model" in step.nodes for step in steps) == turns for steps in threads)
        found.append([[s.after[-1].text for s in t if "__start__" in s.nodes] for t in threads])
    expected = [
        [[line(visitor, user, turn) for turn in range(turns)] for user in range(1, USERS + 1)]
        for visitor in range(visitors)
    ]
    assert sorted(found) == sorted(expected)
    print(f"{visitors * USERS * turns} turns: no error, and none lost, doubled or crossed")


async def come_and_go(browser, server, visitors):
    """Let visitors pass one by one, and return the server's memory after each sixth of them."""
    context = await browser.new_context()
    await context.add_init_script("localStorage.clear()")
    levels = []
    for visitor in range(1, visitors + 1):
        page = await context.new_page()
        await page.goto(server.url)
        await page.fill(".st-key-thread-anna-1 textarea", "Hello.", timeout=120_000)
        await page.keyboard.press("Enter")
        await page.get_by_text("Turn 5 of 5").wait_for()
        await page.close()
        if visitor % max(visitors // 6, 1) == 0:
            levels.append(megabytes_now(server))
    return levels


async def main(visitors, turns, passing):
    require_vocabulary()
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        with bare_server() as server:
            bare = await fill_room(browser, server, visitors, turns, bare=True)
        with app_server() as server:
            with PeakMemory(server) as peak:
                ours = await fill_room(browser, server, visitors, turns, bare=False)
            check_stored(server, visitors, turns)
            report("CPU a turn", ours / bare, 1.5, f"{ours:.1f} ms against {bare:.1f} ms")
            report("Peak memory", peak.total, 500, f"{visitors} visitors, {peak}", " MB")
            if levels := await come_and_go(browser, server, passing):
                detail = ", ".join(f"{level:.0f}" for level in levels) + " MB"
                growth = levels[-1] / levels[(len(levels) - 1) // 2]
                report(f"Memory after {passing} more, against halfway", growth, 1.05, detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--passing", type=int, default=300)
    asyncio.run(main(**vars(parser.parse_args())))
