"""Each heavy input on a new public server: its peak memory, and a bystander's turns meanwhile."""

import argparse
import asyncio
import statistics
import tempfile
import time
from importlib import import_module
from itertools import count
from pathlib import Path

from playwright.async_api import async_playwright

from ..footprint import PeakMemory, megabytes_now
from ..pages import (
    address,
    app_server,
    column,
    launch_chromium,
    report,
    require_vocabulary,
    take_turn,
)

PAGES = ("threads", "inspect", "compare")
CASES = {
    f"{page}-{name}": case
    for page in PAGES
    for name, case in import_module(f".{page}", __package__).CASES.items()
}
MOST_MEGABYTES = {1: 500, 3: 690}
MOST_SLOWDOWN = 5


async def arrive(browser, url, shown):
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(600_000)
    await page.goto(url)
    await page.wait_for_selector(shown)
    return page


async def measure(browser, name, file, visitors):
    with app_server() as server:
        bystander = await arrive(browser, address(server, 1, bare=False), f"{column(1)} textarea")
        pages = [await arrive(browser, server.url, ".reply") for _ in range(visitors)]
        lines = (f"Line {number}." for number in count())
        alone = [await take_turn(bystander, 1, next(lines), 300) for _ in range(7)]
        idle, start = megabytes_now(server), time.monotonic()

        beside = []
        with PeakMemory(server) as peak:
            playing = asyncio.gather(*(CASES[name].play(page, file) for page in pages))
            while not playing.done():
                beside.append(await take_turn(bystander, 1, next(lines), 300))
            await playing
        seconds = time.monotonic() - start
        for page in pages:
            assert not await page.get_by_test_id("stException").count()

        label = f"{name}, {visitors} at once"
        after = megabytes_now(server)
        detail = f"{peak}; {idle:.0f} MB before, {after:.0f} MB after, {seconds:.0f} s"
        report(label, peak.total, MOST_MEGABYTES[visitors], detail, " MB")
        usual, typical = statistics.median(alone), statistics.median(beside)
        detail = f"{typical:.0f} ms against {usual:.0f} ms, at worst {max(beside):.0f} ms"
        report(f"{label}, a bystander's turn", typical / usual, MOST_SLOWDOWN, detail)
        await asyncio.gather(*(page.close() for page in (bystander, *pages)))


async def main(names, visitors):
    require_vocabulary()
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        for name in names or CASES:
            with tempfile.TemporaryDirectory() as folder:
                file = CASES[name].make(Path(folder))
                for at_once in [visitors] if visitors else MOST_MEGABYTES:
                    await measure(browser, name, file, at_once)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--visitors", type=int, choices=MOST_MEGABYTES, help="by default, both")
    asyncio.run(main(**vars(parser.parse_args())))
