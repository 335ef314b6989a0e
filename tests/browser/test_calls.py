"""Inspect's calls and jumps, the audit's whole list, and the verdicts in a column."""

import sys
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

from harness.server import Server
from tests.analysis.noted_graphs import FAIL, FOUND, RESEARCH, Recipe
from tests.browser.actions import (
    choose,
    close_menu,
    column,
    enter,
    go_to,
    open_settings,
    press,
    say,
    set_policy,
    settled,
    watch,
)
from tests.checkpoints import graphs
from tests.cli.commands import rows
from tests.user_agent.projects import write
from threadglass.agent import CallRecorder

TOLD = "My locker is 7731."
FORGETFUL = """
from langchain_core.messages import RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph


def trim(state):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-3]]}


def remember(state, runtime):
    text = state["messages"][-1].text
    if text.startswith("Note"):
        runtime.store.put(("profiles",), "profile", {"note": text})
    return {"messages": [("ai", "Done.")]}


agent = StateGraph(MessagesState).add_sequence([trim, remember]).add_edge(START, "trim").compile()
nested = StateGraph(MessagesState).add_node("inner", agent).add_edge(START, "inner").compile()
"""


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "agent.db")


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(path) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        yield saver


def researcher(saver, path):
    recipe = Recipe(None, None, 1, False, True, None, is_nested=False)
    return recipe.graph().copy({"checkpointer": saver}).with_config(callbacks=[CallRecorder(path)])


def own_agent(folder, name):
    write(folder, {"app.py": FORGETFUL})
    command = [Path(sys.executable).with_name("threadglass"), "--agent", f"app.py:{name}", "--port"]
    return Server(folder / "data", command=command, options={"cwd": folder})


def inspect(visit, local, path):
    page = visit(local, "/inspect")
    page.get_by_text("Path or URL").click()
    enter(page.get_by_label("A SQLite path"), path)
    settled(page)
    return page


def trace(page, fact):
    enter(page.get_by_label("Fact to trace"), fact)
    expect(page.locator(".finding")).to_contain_text(fact)


def test_every_call_is_marked_and_opens(visit, local, saver, path):
    graph = researcher(saver, path)
    graphs.say(graph, TOLD, RESEARCH)
    kept = graph.get_state(graphs.on()).config
    graphs.say(graph, "My bus is 4410.")
    graph.invoke({"messages": "Never mind."}, kept)
    with pytest.raises(ConnectionError):
        graphs.say(graph, FAIL)
    page = inspect(visit, local, path)
    trace(page, "7731")
    marks, call = page.locator("button.mark"), page.locator(".open-call")
    had = [each["had"] for each in rows("trace", path, "7731")[0]["calls"]]
    expect(marks).to_have_text(["✓" if each else "✕" for each in had])
    expect(page.locator(".calls")).to_contain_text("6 of 8 calls had it")
    expect(page.locator(".lane-name")).to_have_text(
        ["Turn", "Main graph", "↳ tools", "Other branches"]
    )

    marks.nth(3).click()
    expect(page.locator(".call-head")).to_contain_text("Turn 2 · tools › model · lacked it")
    expect(call.locator(".list")).to_contain_text(FOUND)
    marks.nth(2).click()
    expect(call).to_contain_text("Call 3 of 7")
    expect(call).not_to_contain_text(FOUND)
    marks.nth(5).click()
    expect(call).to_contain_text("My bus is 4410.")
    expect(call.locator("mark").last).to_be_in_viewport()
    marks.nth(7).click()
    expect(call).to_contain_text("the call failed")

    trace(page, "4410")
    expect(page.locator(".finding")).to_contain_text("a branch that the thread abandoned")
    expect(page.locator(".tabs")).to_be_in_viewport()
    press(page, "Entry")
    expect(page.locator('[data-change="added"] mark')).to_have_text("4410")
    expect(page.locator(".finding")).to_have_attribute("data-status", "lost")
    press(page, "Loss")
    expect(page.locator('[data-change="added"]')).to_contain_text("Never mind.")
    choose(page, "Fork, newest first", "2.")
    expect(page.locator(".finding")).to_have_attribute("data-status", "present")

    trace(page, FOUND)
    expect(page.locator(".finding")).to_contain_text("did not hand it over")
    press(page, "Entry")
    expect(page.locator('[data-change="added"] mark')).to_have_text(FOUND)
    expect(page.locator(".finding")).to_have_attribute("data-status", "lost")

    press(page, "RU")
    press(page, "Потеря")
    expect(page.locator('[data-change="added"]')).to_contain_text("Done.")


def test_a_long_uploads_calls_are_paged(visit, public, path):
    with SqliteSaver.from_conn_string(path) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        graph = graphs.agent(saver, graphs.keep_three).with_config(callbacks=[CallRecorder(path)])
        graphs.say(graph, TOLD, *(f"Line {n}." for n in range(2, 81)))
        saver.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".timeline")).to_be_visible()
    trace(page, "7731")
    expect(page.locator(".calls")).to_contain_text("2 of 80 calls had it")
    page.locator(".calls").get_by_label("Last page").click()
    page.get_by_label("Call 79 of 80").click()
    expect(page.locator(".open-call .cell.user").last).to_contain_text("Line 79.")
    press(page, "Show its step")
    expect(page.locator(".pager")).to_contain_text("Turn 79 of 80")


def test_every_loss_thread_and_value_is_listed_in_the_commands_order(visit, local, saver, path):
    graph = graphs.agent(saver, graphs.keep_three)
    graphs.say(graph, ", ".join(f"TK-{5000 + n}" for n in range(210)), "Hm.", "Bye.", thread="big")
    graphs.say(graph, *(f"Order {7000 + n}." for n in range(27)), thread="long")
    for n in range(52):
        graphs.say(graph, f"Order {1000 + n}.", "Hm.", "Bye.", thread=f"t{n}")
    order = [row["thread"] for row in rows("audit", path)]
    page = inspect(visit, local, path)
    expect(page.locator(".audit")).to_contain_text("54 of 54 threads")
    expect(page.locator(".lead .where")).to_have_text(order[:50])
    expect(page.locator(".entry b")).to_have_text(list(dict.fromkeys(order))[:50])
    expect(page.locator(".step-loss")).to_contain_text("210 values lost here")
    page.locator(".step-loss").get_by_label("Next page").click()
    expect(page.locator(".step-loss mark")).to_have_count(10)

    page.locator(".audit").get_by_label("Next page").click()
    expect(page.locator(".lead .where")).to_have_text(order[50:])
    page.locator(".lead").last.click()
    expect(page.locator('.entry[aria-pressed="true"] b')).to_have_text("t51")
    expect(page.locator('[data-change="removed"] mark')).to_have_text("1051")
    expect(page.locator(".step-loss .why")).to_have_text(
        page.locator(".lead .why").last.inner_text()
    )


def test_a_thread_that_cannot_be_checked_is_not_called_fine(visit, local, saver, path):
    graphs.say(graphs.agent(saver), TOLD, "Hm.")
    graphs.alter(path, "UPDATE checkpoints SET checkpoint = x'c1'")
    page = inspect(visit, local, path)
    expect(page.locator(".audit")).to_contain_text("Could not check 1 of 1 thread")
    expect(page.locator(".entry")).to_contain_text("not checked")


def test_first_loss_is_the_audits_and_a_store_loss_leads_to_its_thread(visit, tmp_path):
    with own_agent(tmp_path, "agent") as server:
        page = visit(server)
        anna, boris = column(page, "anna-1"), column(page, "boris-1")
        for line in ("My ticket is TK-5512.", "Hm.", "Well.", "Bye."):
            say(page, "anna-1", line)
        press(page, "First loss")
        expect(page.locator(".notices")).to_contain_text("TK-5512. Lost in turn 3 at trim")
        expect(anna.locator('[data-change="removed"]').first).to_contain_text("TK-5512")

        form = open_settings(page, "boris-1", "Context")
        enter(form.get_by_role("textbox"), '{"user_id": "anna"}')
        close_menu(page)
        watch(page, "anna-1", "Anna")
        watch(page, "boris-1", "Anna")
        say(page, "anna-1", "Note that Anna is my name.")
        say(page, "anna-1", "Note that it rains.")
        say(page, "boris-1", "Who am I?")
        boris.locator(".fact.lost", has_text="lost in thread anna-1").click()
        expect(anna.locator('.store-write[data-change="edited"]')).to_contain_text("Anna")

        press(page, "First loss")
        expect(page.locator(".notices")).to_contain_text("Lost in the same user's thread anna-1")

        go_to(page, "Inspect")
        trace(page, "Anna")
        expect(page.locator(".entry").last).to_contain_text("gone from the Store")
        expect(page.locator(".finding")).to_contain_text("The Store had it, but no message")
        press(page, "Loss")
        expect(page.locator('.entry[aria-pressed="true"] b')).to_have_text("anna-1")
        expect(page.locator(".store-write mark")).to_have_text("Anna")


def test_first_loss_in_a_subgraph_opens_the_step_that_ran_it(visit, tmp_path):
    with own_agent(tmp_path, "nested") as server:
        page = visit(server)
        for line in ("My ticket is TK-5512.", "Hm.", "Well.", "Bye."):
            say(page, "boris-1", line)
        watch(page, "anna-1", "Anna")
        for line in ("I am Anna.", "Hm.", "Well."):
            say(page, "anna-1", line)
        press(page, "First loss")
        expect(page.locator(".notices")).to_contain_text("Anna. A subgraph lost its own copy")
        expect(page.locator(".notices")).to_contain_text("TK-5512. Lost in turn 3 at trim")
        boris = column(page, "boris-1")
        expect(boris.locator(".pager")).to_contain_text("Turn 3 of 4")
        expect(boris.locator('.chip[aria-pressed="true"]')).to_contain_text("inner")


def test_a_chip_is_green_only_if_a_call_answered_with_the_fact(visit, public):
    page = visit(public)
    boris = column(page, "boris-1")
    expect(boris.locator(".fact.present, .fact.summarized").first).to_be_visible()
    set_policy(page, "boris-1", "pii:strategy=block")
    enter(boris.get_by_test_id("stChatInputTextArea"), "Write to boris@example.com")
    expect(boris.locator(".fact", has_text="Boris")).to_contain_text("not sent")
    expect(boris.locator(".fact.present")).to_have_count(0)
