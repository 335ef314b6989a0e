"""The heaviest databases that a public server takes: up to 25 MB zipped, and 100 MB unzipped."""

import json
import random
import sqlite3
import zipfile
from contextlib import closing
from functools import partial
from itertools import count

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from .case import Case

FACT = "Report 7"
MEGABYTES = 97


class Writer:
    """Writes the rows of a graph with one node. Running the graph would take many minutes."""

    def __init__(self, connection):
        saver = SqliteSaver(connection)
        saver.setup()
        self.connection, self.dumps, self.ids = connection, saver.serde.dumps_typed, count()

    @property
    def is_full(self):
        pages = self.connection.execute("PRAGMA page_count").fetchone()[0]
        return pages * 4096 > MEGABYTES * 1e6

    def thread(self, turns, thread="t", namespace="", keep=None):
        """Write a thread. Each turn is a question, and the fields that come with its answer."""
        state, parent = {"messages": []}, None
        for turn, (question, fields) in enumerate(turns):
            asked = {"messages": [HumanMessage(question, id=f"q{turn}")]}
            answered = {"messages": [AIMessage("Done.", id=f"a{turn}")], **fields}
            for step, update in enumerate((asked, answered, {}), 3 * turn - 1):
                address = (thread, namespace, f"1f0a0000-0000-6000-8000-{next(self.ids):012}")
                row = checkpoint(address[2], state, turn, step)
                metadata = {"source": "input" if update is asked else "loop", "step": step}
                self.connection.execute(
                    "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (*address, parent, *self.dumps(row), json.dumps(metadata)),
                )
                for at, (field, value) in enumerate(update.items()):
                    self.connection.execute(
                        "INSERT INTO writes (thread_id, checkpoint_ns, checkpoint_id, task_id, idx,"
                        " channel, type, value) VALUES (?, ?, ?, 'task', ?, ?, ?, ?)",
                        (*address, at, field, *self.dumps(value)),
                    )
                messages = state["messages"] + update.get("messages", [])
                if keep:
                    messages = messages[-keep:]
                state = state | update | {"messages": messages}
                parent = address[2]
            if self.is_full:
                return


def checkpoint(name, state, turn, step):
    started, worked, now = (f"{n:032}.{0.5:.16f}" for n in (turn, (step - 1) // 3, step))
    return {
        "v": 4,
        "id": name,
        "ts": "2026-01-01T00:00:00.000000+00:00",
        "channel_values": state,
        "channel_versions": {"__start__": started, "messages": now, "branch:to:work": now},
        "versions_seen": {"__start__": {"__start__": started}, "work": {"branch:to:work": worked}},
    }


def prose(size, seed):
    words = ("parcel", "доставка", "order", "late", "refund")
    sentences = [" ".join(random.Random(seed + n).choices(words, k=40)) for n in range(50)]
    text = ". ".join(random.Random(seed).choices(sentences, k=size // 250)).encode()
    return f"{FACT}. {text[:size].decode(errors='ignore')}"


def reports(turn, size):
    return {
        "reports": [
            {"id": n, "title": f"Report {n}", "turn": turn, "ok": True} for n in range(size)
        ]
    }


def fields(writer):
    writer.thread((f"Question {turn}", reports(turn, 5_000)) for turn in count())


def huge_field(writer):
    writer.thread((f"Question {turn}", reports(turn, 55_000)) for turn in range(2))


def huge_message(writer):
    # One emoji makes Python keep four bytes for every character.
    writer.thread([(prose(6_000_000, 0) + "🙂", {}), ("And then?", {})])


def long_messages(writer):
    writer.thread(((prose(200_000, turn), {}) for turn in count()), keep=2)


def swelling(writer):
    writer.thread([(FACT, {"rows": [{}] * 9_000_000})])


def too_long_a_value(writer):
    writer.thread([("x" * 32_000_000, {})])


def checkpoints(writer):
    writer.thread(((f"Report {turn}, please.", {}) for turn in count()), keep=6)


def threads(writer):
    for number in count():
        writer.thread([(f"Report {number}, please.", {})], thread=f"ticket-{number}")
        if writer.is_full:
            return


def subgraphs(writer):
    writer.thread([("Hello.", {})])
    for number in count():
        writer.thread([(f"Report {number}, please.", {})], namespace=f"helper:{number}")
        if writer.is_full:
            return


def make(write, folder):
    with closing(sqlite3.connect(folder / "agent.db")) as connection, connection:
        write(Writer(connection))
    with zipfile.ZipFile(folder / "agent.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(folder / "agent.db", "agent.db")
    return folder / "agent.zip"


async def play(page, file, *, is_refused):
    await page.get_by_role("link", name="Inspect").click()
    await page.get_by_text("Upload", exact=True).click()
    await page.locator("input[type=file]").set_input_files(file)
    await page.get_by_text("agent.zip").first.wait_for()
    await page.get_by_text("it may be behind").wait_for()
    refusal = page.get_by_text("MB of memory that a job may take")
    await (refusal if is_refused else page.locator(".timeline")).wait_for()
    await page.get_by_label("Fact to trace").fill(FACT)
    await page.keyboard.press("Enter")
    await page.locator(".entry .fact:not(.removed)").first.wait_for()
    await page.get_by_text("traced so far").wait_for(state="detached")
    if not is_refused:
        await page.locator(".finding").wait_for()
        await page.locator('[data-test-script-state="notRunning"]').wait_for()
        await page.locator(".slice").last.click()
        await page.locator('.slice:last-child[aria-pressed="true"]').wait_for()
        await page.get_by_role("button", name="Download").click()
        async with page.expect_download():
            await page.get_by_role("button", name="All that was said").click()


READ = (fields, huge_field, huge_message, long_messages, checkpoints, threads, subgraphs)
REFUSED = (swelling, too_long_a_value)
"""Each of these has a thread that does not fit in a worker's memory."""
CASES = {
    write.__name__.replace("_", "-"): Case(
        partial(make, write), partial(play, is_refused=write in REFUSED)
    )
    for write in READ + REFUSED
}
