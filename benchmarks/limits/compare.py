"""The heaviest conversations that Compare takes."""

import json
import sqlite3
from contextlib import closing

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

from .case import Case

SIZE = 24_000_000
SENTENCE = "The parcel left the depot on Monday and should arrive this week. "
REPLAY_SECONDS = 10


def said(role, text):
    return {"role": role, "content": text}


def call(number, arguments, result):
    function = {"name": "look_up", "arguments": json.dumps(arguments)}
    made = [{"id": f"c{number}", "type": "function", "function": function}]
    return [
        said("assistant", "") | {"tool_calls": made},
        said("tool", result) | {"tool_call_id": f"c{number}"},
    ]


def written(folder, name, pieces):
    with (folder / name).open("w", encoding="utf-8") as file:
        file.writelines(pieces)
    return folder / name


def tool_calls(count, result_chars):
    def make(folder):
        messages = [said("user", "My order is A-1042."), said("assistant", "Noted.")]
        for n in range(count):
            result = f"Page {n}. " + SENTENCE * (result_chars // len(SENTENCE))
            messages += [said("user", "Next."), *call(n, {}, result)]
        messages += [said("user", "Cancel it."), *call(count, {"order": "A-1042"}, "Done.")]
        return written(folder, "tool-calls.json", [json.dumps(messages)])

    return make


def plain_text(folder):
    """Write one conversation with nearly as many messages as a worker has room for."""
    turns = (f"User: {n}. {SENTENCE * 4}\nAssistant: {SENTENCE * 3}\n" for n in range(35_000))
    return written(folder, "plain.txt", turns)


def tiny_conversations(folder):
    reply = said("assistant", SENTENCE * 5)
    chats = ([said("user", f"{n}. {SENTENCE}"), reply] for n in range(49_900))
    return written(folder, "tiny.jsonl", (json.dumps({"messages": c}) + "\n" for c in chats))


def losses(conversations, values_in_each):
    def make(folder):
        codes = [f"code{n}" for n in range(values_in_each)]
        messages = [said("user", " ".join(codes)), said("assistant", "Noted.")]
        messages += [said("user", "Go on."), said("assistant", "Yes.")] * 3
        messages += [said("user", "Use them."), *call(0, {"codes": codes}, "Done.")]
        line = json.dumps({"messages": messages}) + "\n"
        return written(folder, "losses.jsonl", [line] * conversations)

    return make


def database(folder):
    with closing(sqlite3.connect(folder / "agent.db")) as connection:
        saver = SqliteSaver(connection)
        for thread in range(200):
            text = f"Thread {thread}. " + SENTENCE * (SIZE // 200 // len(SENTENCE) - 100)
            messages = [HumanMessage(text, id="a"), AIMessage("Noted.", id="b")]
            checkpoint = empty_checkpoint() | {"channel_values": {"messages": messages}}
            config = {"configurable": {"thread_id": str(thread), "checkpoint_ns": ""}}
            saver.put(config, checkpoint, {"source": "loop", "step": 0}, {})
    return folder / "agent.db"


async def open_page(page, name):
    await page.get_by_test_id("stTopNavLink").filter(has_text=name).first.click()


async def upload(page, file):
    await open_page(page, "Compare")
    await page.wait_for_selector(".scores")
    await page.get_by_text("Upload", exact=True).click()
    await page.locator("input[type=file]").set_input_files(file)
    await page.wait_for_selector(".kept-file")


async def start(page):
    await page.evaluate("document.querySelector('.st-key-compare button').click()")


async def wait_unless_refused(page, wanted):
    refusal = page.get_by_role("alert").filter(has_not_text="recall takes conversations")
    await wanted.or_(refusal).first.wait_for(state="attached")
    assert not await refusal.count(), await refusal.all_inner_texts()


async def wait_for_results(page):
    await wait_unless_refused(page, page.locator(".finding", has_not_text="An invented chat"))


async def to_a_loss(page, file, policies=()):
    await upload(page, file)
    for spec in policies:
        await page.get_by_role("combobox", name="Policies").fill(spec)
        await page.locator(".finding").dispatch_event("pointerdown")
        await page.locator(".st-key-policies").get_by_text(spec, exact=True).first.wait_for()
    await start(page)
    await wait_for_results(page)
    await wait_unless_refused(page, page.locator(".step mark"))


async def with_16_policies(page, file):
    await to_a_loss(page, file, [f"trim:tokens={n}00" for n in range(11, 22)])


async def cancelled(page, file):
    await upload(page, file)
    await start(page)
    await wait_unless_refused(page, page.get_by_text("Replaying…"))
    await page.wait_for_timeout(REPLAY_SECONDS * 1000)
    cancel = page.locator(".st-key-cancel button")
    await wait_unless_refused(page, cancel)
    await cancel.click()
    await page.get_by_text("was cancelled").wait_for()


async def refused(page, file):
    await upload(page, file)
    await start(page)
    await page.get_by_text("MB of memory that a job may take").wait_for()


async def from_inspect(page, file):
    await open_page(page, "Inspect")
    await page.get_by_text("Upload", exact=True).click()
    await page.locator("input[type=file]").set_input_files(file)
    await page.get_by_text("Thread 199.").first.wait_for(state="attached")
    await open_page(page, "Compare")
    await page.get_by_text("From Inspect").click()
    await page.get_by_text("The threads that Inspect now lists").wait_for()
    await start(page)
    await wait_for_results(page)


CASES = {
    "tool-calls": Case(tool_calls(250, 8_000), to_a_loss),
    "large-results": Case(tool_calls(30, SIZE // 31), to_a_loss),
    "plain-text": Case(plain_text, cancelled),
    "tiny-conversations": Case(tiny_conversations, cancelled),
    "many-losses": Case(losses(4, 25_000), with_16_policies),
    "too-many-values": Case(losses(1, 900_000), refused),
    "from-inspect": Case(database, from_inspect),
}
