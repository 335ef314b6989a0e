"""From Enter to the painted answer: against a bare page, and late in a thread against early."""

import asyncio
from statistics import median

from playwright.async_api import async_playwright

from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.database.sqlite import VisitorDatabase
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

from .pages import (
    POLICY,
    address,
    app_server,
    bare_server,
    column,
    launch_chromium,
    report,
    take_turn,
)

USERS = 4
SAMPLES = 24
WARM_UP = 4


async def visit(browser, url):
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    await page.goto(url)
    await page.wait_for_selector(f"{column(1)} textarea", timeout=60_000)
    return page


async def medians(turns):
    """Return the median turn of each page. The pages take turns, so noise falls on all alike.

    Each of `turns` is a page, and a function from a sample's number to the user who speaks.
    """
    times = [[] for _ in turns]
    for sample in range(WARM_UP + SAMPLES):
        for (page, user), taken in zip(turns, times, strict=True):
            said = f"My lucky number is {sample} now."
            taken.append(await take_turn(page, user(sample), said, settle_ms=250))
    return [median(taken[WARM_UP:]) for taken in times]


async def against_bare(browser, app):
    with bare_server() as bare:
        ours = await visit(browser, address(app, USERS, bare=False))
        four = await visit(browser, address(bare, USERS, bare=True))

        def rotating(sample):
            return sample % USERS + 1

        taken, baseline = await medians([(ours, rotating), (four, rotating)])
    detail = f"{taken:.0f} ms against {baseline:.0f} ms"
    report("Four users against a bare page of four chats", taken / baseline, 1.0, detail)


async def late_against_early(browser, app):
    """The early sample is turn 10 of each of three threads, and the late one is past turn 500."""
    known = set(app.data.glob("workspaces/*/workspace.db"))
    page = await visit(browser, address(app, USERS, bare=False))
    (file,) = set(app.data.glob("workspaces/*/workspace.db")) - known
    workspace = Workspace(VisitorDatabase(file))

    def fill(user, turns):
        workspace.erase("sqlite", f"user-{user}")
        for turn in range(turns):
            run_turn(
                workspace,
                Request(f"user-{user}", f"Remark {turn}.", DemoAgent(parse_policy(POLICY))),
            )

    fill(1, 499)
    early, late = [], []
    for sample in range(WARM_UP + SAMPLES):
        user = 2 + sample % 3
        fill(user, 9)
        for who, taken in ((user, early), (1, late)):
            taken.append(await take_turn(page, who, f"My lucky number is {sample}.", settle_ms=250))
    at_10, at_500 = median(early[WARM_UP:]), median(late[WARM_UP:])
    report(
        "Turn 500 against turn 10", at_500 / at_10, 1.2, f"{at_500:.0f} ms against {at_10:.0f} ms"
    )


async def main():
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        with app_server() as app:
            await against_bare(browser, app)
            await late_against_early(browser, app)


if __name__ == "__main__":
    asyncio.run(main())
