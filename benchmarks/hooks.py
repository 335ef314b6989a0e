"""A turn under a sandboxed trimmer against one under `trim`, and a turn beside endless hooks."""

import asyncio
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from playwright.async_api import async_playwright

from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.policies.code import STARTER
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.columns.links import encode_link
from threadglass.agent.workspace.columns.workbench import Column, Workbench
from threadglass.agent.workspace.database.sqlite import VisitorDatabase
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

from .pages import POLICY, app_server, launch_chromium, report
from .turn import medians, visit

TURNS = 200
TRIMMER = """\
from langchain.agents.middleware import before_model
from langchain.messages import RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

@before_model
def trim(state, runtime):
    if len(state["messages"]) > 6:
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *state["messages"][-5:]]}
"""
ENDLESS = STARTER.replace("print(", "while True: (")


def timed(workspace, spec, code=TRIMMER):
    agent, start = DemoAgent(parse_policy(spec, code=code)), time.perf_counter()
    turn = run_turn(workspace, Request(spec, "My lucky number is 7.", agent))
    assert (turn.problem is None) == (code is TRIMMER), turn.problem
    return (time.perf_counter() - start) * 1000


def beside_endless_hooks(folder):
    ours, other = (Workspace(VisitorDatabase(Path(folder, name))) for name in ("a.db", "b.db"))
    alone = median(timed(ours, "code") for _ in range(TURNS))

    def run_endless_hooks():
        for _ in range(10):
            timed(other, "code", ENDLESS)

    looping = threading.Thread(target=run_endless_hooks)
    looping.start()
    beside = []
    while looping.is_alive():
        beside.append(timed(ours, "code"))
    detail = f"{median(beside):.1f} ms against {alone:.1f} ms"
    report("Beside a visitor's endless hooks", median(beside) / alone, 2, detail)


async def in_the_browser():
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        with app_server() as app:
            turns = []
            for policy in ("code", POLICY):
                column = Column(name="User", thread="user-1", policy=policy, code=TRIMMER)
                link = encode_link(Workbench(columns=[column]), {}, with_texts=True)
                turns.append((await visit(browser, f"{app.url}/?share={link}"), lambda _: 1))
            code, plain = await medians(turns)
    report("From Enter to the answer", code / plain, 1.2, f"{code:.0f} ms against {plain:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        beside_endless_hooks(data)
    asyncio.run(in_the_browser())
