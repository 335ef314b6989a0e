"""How soon the pages with the picture paint, against a commit without it.

The two servers run side by side in local mode, and Chromium visits them in turn, each time as a new
visitor. On Inspect, the clock runs from the moment that a recorded thread of 2,000 calls is named
or handed over, to the first frame with the timeline and the open step. On Compare, it runs from
the navigation to the end of the page's first run.
"""

import argparse
import asyncio
import compileall
import statistics
import subprocess
import tempfile
import time
from itertools import count, product
from pathlib import Path
from typing import Annotated

from langchain.agents import AgentState, create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.async_api import async_playwright

from harness.server import ROOT
from threadglass.agent import CallRecorder, TrimMiddleware

from .pages import app_server, launch_chromium, report, require_vocabulary

_IDLE = '[data-test-script-state="notRunning"]'
_START_CLOCK = """() => {
  window.painted = new Promise((done) => {
    let start;
    for (const event of ["keydown", "change"]) {
      addEventListener(event, () => (start ??= performance.now()), true);
    }
    const watcher = new MutationObserver(() => {
      if (!document.querySelector(".timeline") || !document.querySelector(".pager")) return;
      watcher.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    });
    watcher.observe(document.body, { childList: true, subtree: true });
  });
}"""


def appended(messages, writes):
    return [*messages, *(message for write in writes for message in write)]


class GrowingState(AgentState):
    # With whole lists in each checkpoint, the file would take gigabytes.
    messages: Annotated[list, DeltaChannel(appended, snapshot_frequency=500)]


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)


def find_parcel(number: int) -> str:
    """Return where the parcel with that number is."""
    return f"Parcel {number} left the depot at {number % 24}:00, and is with the courier."


def replies(calls_in_a_turn):
    for n in count(1):
        if n % calls_in_a_turn:
            call = {"name": "find_parcel", "args": {"number": n}, "id": f"call-{n}"}
            yield AIMessage("", tool_calls=[call])
        else:
            yield AIMessage(f"Noted: parcel {n} is on its way to you.")


THREADS = {
    "trimmed at every turn": (1, {"middleware": [TrimMiddleware(messages=20)]}),
    "growing by tool loops": (10, {"state_schema": GrowingState}),
}


def write_thread(path, calls, calls_in_a_turn, options):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        agent = create_agent(
            Model(messages=replies(calls_in_a_turn)),
            [find_parcel],
            system_prompt="You answer questions about parcels.",
            checkpointer=saver,
            **options,
        )
        config = {"configurable": {"thread_id": "long"}, "callbacks": [CallRecorder(path)]}
        for turn in range(calls // calls_in_a_turn):
            said = HumanMessage(f"Where is my parcel number {turn}?", id=f"said-{turn}")
            agent.invoke({"messages": [said]}, config)


def unpack(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def local_server(root):
    return app_server(
        script=root / "app.py",
        options={"cwd": root},
        PYTHONPATH=str(root),
        THREADGLASS_LOCAL="1",
        STREAMLIT_SERVER_MAX_UPLOAD_SIZE="100",
    )


async def paint(browser, server, path, source):
    """Return the milliseconds that a new visitor waits for the thread."""
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(120_000)
    await page.goto(f"{server.url}/inspect")
    await page.get_by_text(source, exact=True).click()
    if source == "Upload":
        box = page.locator("input[type=file]")
    else:
        box = page.get_by_placeholder("A SQLite path")
        await box.fill(str(path))
    await box.wait_for(state="attached")
    await page.locator(".timeline").wait_for(state="detached")
    await page.locator(_IDLE).wait_for()
    await page.evaluate(_START_CLOCK)
    await (box.set_input_files(path) if source == "Upload" else box.press("Enter"))
    milliseconds = await page.evaluate("window.painted")
    # The audit must not run on into the next visit.
    await page.get_by_text("more to read").wait_for(state="detached")
    await page.close()
    return milliseconds


async def compare(browser, servers, path, source, rounds):
    """Return each server's median. The first visit only warms a server up."""
    times = {server: [] for server in servers}
    for number in range(rounds + 1):
        for server in servers[:: 1 if number % 2 else -1]:
            times[server].append(await paint(browser, server, path, source))
    return [statistics.median(times[server][1:]) for server in servers]


async def first_view(browser, server):
    """Return the milliseconds that a new visitor waits for Compare's sample."""
    page = await browser.new_page(viewport={"width": 1280, "height": 720})
    start = time.perf_counter()
    await page.goto(f"{server.url}/compare?lang=en")
    await page.wait_for_function(f"document.querySelector('{_IDLE} .scores')")
    milliseconds = 1000 * (time.perf_counter() - start)
    await page.close()
    return milliseconds


async def time_compare(browser, roots, rounds):
    """A server's first visitor waits for the replay, and the later ones share its results."""
    first, later = {root: [] for root in roots}, {root: [] for root in roots}
    for number in range(rounds):
        with local_server(roots[0]) as ours, local_server(roots[1]) as theirs:
            # The machine's speed drifts, so the two take turns, and each begins every other round.
            order = list(zip(roots, (ours, theirs), strict=True))[:: 1 if number % 2 else -1]
            for times in (first, later, later, later):
                for root, server in order:
                    times[root].append(await first_view(browser, server))
    for visitor, times in (("first", first), ("later", later)):
        now, before = map(statistics.median, times.values())
        detail = f"{now:.0f} ms against {before:.0f} ms"
        report(f"Compare's first view, a {visitor} visitor", now / before, 1.0, detail)


async def time_inspect(browser, roots, rounds, calls, folder):
    with local_server(roots[0]) as ours, local_server(roots[1]) as theirs:
        for name, thread in THREADS.items():
            path = Path(folder, f"{name.split()[0]}-{calls}.db")
            if not path.exists():
                write_thread(path, calls, *thread)
            for source in ("Path or URL", "Upload"):
                now, before = await compare(browser, [ours, theirs], path, source, rounds)
                detail = f"{now:.0f} ms against {before:.0f} ms, {path.stat().st_size / 1e6:.0f} MB"
                report(f"{calls} calls, {name}, {source}", now / before, 1.0, detail)


async def main(calls, against, rounds, keep):
    require_vocabulary()
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        with tempfile.TemporaryDirectory() as folder:
            unpack(against, folder)
            roots = [ROOT, Path(folder)]
            # Under PYTHONDONTWRITEBYTECODE, each worker would compile its modules again.
            for root, package in product(roots, ("agent", "ui")):
                compileall.compile_dir(root / package, quiet=1)
            await time_compare(browser, roots, rounds)
            await time_inspect(browser, roots, rounds, calls, keep or folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2_000)
    parser.add_argument("--against", metavar="COMMIT", default="b1cf081")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", metavar="FOLDER", help="keep the files here, for the next run")
    asyncio.run(main(**vars(parser.parse_args())))
