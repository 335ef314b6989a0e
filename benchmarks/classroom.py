"""A class in one room. All at once, students join, guess, run their own hooks and hand them in.

The instructor is a real browser, and each student is a connection that speaks Streamlit's protocol.
"""

import argparse
import asyncio
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.async_api import async_playwright, expect

from harness.server import ROOT
from harness.tab import PATIENCE_SECONDS, Tab
from threadglass.agent.hosting.room_records import CoursePlace, RoomRecords
from threadglass.agent.workspace.database.base import SCOPE_END, connect_database
from threadglass.agent.workspace.database.ledger import Ledger
from threadglass.agent.workspace.scenarios.files import built_in

from .footprint import PeakMemory, cpu_seconds, megabytes_now, own_cpu_seconds
from .pages import app_server, launch_chromium, report, require_vocabulary

GUESSES = ("3", "4", "Never")
EXERCISE = "last-five"
HOOK = """\
from langchain.agents.middleware import before_model
from langchain.messages import RemoveMessage

@before_model
def trim(state, runtime):
    print("mark-{student}-")
    {mistake}
    return {{"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-{kept}]]}}
"""
RUNAWAYS = {
    "while True: pass": "It ran for more than",
    "big = [str(n) * 9999 for n in range(10**6)]": "It needed more than",
}


def hook(student, mistake="pass"):
    """Return a student's hook. Every fourth keeps too few messages to pass the exercise."""
    return HOOK.format(student=student, mistake=mistake, kept=5 if student % 4 else 3)


def line(student, turn):
    return f"My code is mark-{student}-{turn}."


def marks(text):
    return set(map(int, re.findall(r"mark-(\d+)-", text)))


async def arrive(tab, student, link):
    await tab.open(link)
    await tab.fill("text_input", "join-name", string_value=f"Student {student}")
    await tab.press("Join")
    await tab.sees("Turn 4 of 4")


async def guess(tab, student):
    await tab.press("Go there")
    option = GUESSES[student % len(GUESSES)]
    await tab.use("button_group", "guess-trim", string_array_value={"data": [option]})
    await tab.sees("lose Anna's name?")


async def run_hook(tab, student):
    if student % 10 == 9:
        mistake, cause = list(RUNAWAYS.items())[student // 10 % len(RUNAWAYS)]
        await tab.run_code(hook(student, mistake))
        await tab.sees("Turn 4 of 4", cause)
    await tab.run_code(hook(student))
    await tab.sees("Turn 4 of 4", "I don't know your name")


async def say(tab, student, turn):
    await tab.use("chat_input", "say-", chat_input_value={"data": line(student, turn)})
    await tab.sees(f"Turn {5 + turn} of {5 + turn}", line(student, turn), "model+1")
    assert marks(tab.text) == {student}


async def solve(tab, student):
    await tab.press("Go there")
    await tab.widget("button", "Hand in")
    await tab.run_code(hook(student))
    await tab.sees("✓ Passed" if student % 4 else "✕ Not yet")
    await tab.press("Hand in")
    await tab.sees("Handed in.")
    assert marks(tab.text) == {student}


async def all_at_once(server, tabs, act, *arguments):
    async def timed(student, tab):
        await act(tab, student, *arguments)
        return time.monotonic() - start

    start, own, total = time.monotonic(), own_cpu_seconds(server), cpu_seconds(server)
    seconds = await asyncio.gather(*(timed(*pair) for pair in enumerate(tabs)))
    own, total = own_cpu_seconds(server) - own, cpu_seconds(server) - total
    print(
        f"{act.__name__}: half done in {statistics.median(seconds):.0f} s, all in"
        f" {max(seconds):.0f} s; server CPU {own:.1f} s and its workers' {total - own:.1f} s,"
        f" memory {megabytes_now(server):.0f} MB",
        flush=True,
    )
    return own


async def invite(instructor, url):
    await instructor.goto(url)
    await instructor.get_by_role("button", name="Invite everyone here").click()


async def check_live_view(instructor, server, students):
    await instructor.goto(f"{server.url}/room")
    await expect(instructor.locator(".whereabouts .count b")).to_have_text([f"×{students}"])
    votes = [f"×{len(range(at, students, len(GUESSES)))}" for at in range(len(GUESSES))]
    await expect(instructor.locator(".tally .count b")).to_have_text(votes)
    rows = await instructor.locator(".results tr").all_inner_texts()
    shown = {int(re.search(r"Student (\d+)", row)[1]): "✓" in row for row in rows[2:] if "✉" in row}
    assert shown == {student: bool(student % 4) for student in range(students)}


def check_stored(server, code, visitors, turns):
    """Check that each student's file and hand-in hold all their text, and nobody else's."""
    lesson = built_in("trim", "en").users[0].lines
    for student, visitor in enumerate(visitors):
        file = server.data / "workspaces" / visitor / "workspace.db"
        store = connect_database(str(file))
        said = Ledger(store, f"lessons{SCOPE_END}").turns("anna-1")
        store.close()
        assert [turn.text for turn in said] == lesson + [line(student, n) for n in range(turns)]
        for turn in said:
            assert turn.status == "answered"
            assert [output for *_, output in turn.printed] == [f"mark-{student}-\n"]
        content = b"".join(
            part.read_bytes() for part in file.parent.glob("workspace.db*") if part.is_file()
        )
        assert marks(content.decode("latin-1")) == {student}
        records = RoomRecords.in_folder(server.data)
        _, stored = records.joined_by(visitor)
        assert (stored.name, stored.place) == (
            f"Student {student}",
            CoursePlace("exercises", EXERCISE),
        )
        assert records.hand_in(code, stored.number, EXERCISE) == hook(student)
    count = len(visitors)
    print(
        f"{count * (len(lesson) + turns)} turns under {count} hooks, and {count} guesses, checks"
        " and hand-ins: none lost, doubled or crossed"
    )


async def teach(browser, server, students, turns):
    instructor, tabs = await browser.new_page(), [Tab() for _ in range(students)]
    instructor.set_default_timeout(1000 * PATIENCE_SECONDS)
    await instructor.goto(f"{server.url}/room")
    await instructor.get_by_role("button", name="Open a room").click()
    link = (await instructor.get_by_test_id("stCode").inner_text()).strip()
    spent = {"arrive": await all_at_once(server, tabs, arrive, link)}
    await invite(instructor, f"{server.url}/lessons?lesson=trim")
    await all_at_once(server, tabs, guess)
    spent["run_hook"] = await all_at_once(server, tabs, run_hook)
    for turn in range(turns):
        await all_at_once(server, tabs, say, turn)
    await invite(instructor, f"{server.url}/exercises?exercise={EXERCISE}")
    spent["solve"] = await all_at_once(server, tabs, solve)
    await check_live_view(instructor, server, students)
    cpu = cpu_seconds(server)
    await asyncio.sleep(20)
    print(f"An idle room takes {(cpu_seconds(server) - cpu) / 20:.0%} of a core")
    await asyncio.gather(*(tab.close() for tab in tabs))
    visitors = [tab.visitor for tab in tabs]
    check_stored(server, link.rpartition("=")[2], visitors, turns)
    return spent


def cpu_at_commit(commit, students, turns):
    """Run that commit's own class, and return the server's CPU seconds in each phase."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        # Some commits print whole seconds, which are too coarse for a ratio.
        script = Path(folder, "benchmarks", "classroom.py")
        script.write_text(script.read_text().replace("- cpu:.0f} s,", "- cpu:.1f} s,"))
        options = [f"--students={students}", f"--turns={turns}"]
        command = [sys.executable, "-m", "benchmarks.classroom", *options]
        # Before Python 3.11.8, two parses at once can fail, and f49f6d8's class then ends early.
        for _ in range(3):
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if "AST constructor recursion" not in run.stderr:
                break
    assert run.returncode == 0, run.stderr
    print(f"At {commit}:\n{run.stdout}\nNow:", flush=True)
    phases = re.findall(r"^(\w+):.* server CPU ([\d.]+) s", run.stdout, re.MULTILINE)
    return {phase: float(seconds) for phase, seconds in phases}


async def main(students, turns, against):
    require_vocabulary()
    before = cpu_at_commit(against, students, turns) if against else None
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        with app_server() as server, PeakMemory(server) as peak:
            spent = await teach(browser, server, students, turns)
    assert peak.of_descendants, "no sandbox worker was seen"
    report(f"Peak memory, {students} students", peak.total, 690, peak, " MB")
    if before:
        for phase, seconds in spent.items():
            detail = f"{seconds:.1f} s against {before[phase]:.1f} s"
            report(f"CPU for {phase} against {against}", seconds / before[phase], 0.5, detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=100)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--against", metavar="COMMIT", help="also run this commit, such as f49f6d8")
    asyncio.run(main(**vars(parser.parse_args())))
