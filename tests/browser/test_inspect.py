import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk import get_sync_client
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import choose, column, download, enter, go_to, press, say, settled
from tests.checkpoints.graphs import on
from tests.checkpoints.other_agents import clearing, play
from tests.middleware.dev_server import dev_server
from threadglass.agent import CallRecorder, OfflineChatModel, TrimMiddleware


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver.from_conn_string(tmp_path / "agent.db") as saver:
        yield saver


def chat(saver, thread, *lines):
    agent = create_agent(OfflineChatModel(), middleware=[TrimMiddleware()], checkpointer=saver)
    for line in lines:
        agent.invoke({"messages": line}, {"configurable": {"thread_id": thread}})


def trace(page, fact):
    enter(page.get_by_label("Fact to trace"), fact)


def test_an_uploaded_file_names_the_culprit(visit, public, saver, tmp_path):
    chat(saver, "ticket-7", "My order is 1042.", "One.", "Two.", "Three.", "Four.")
    chat(saver, "ticket-8", "My order is 10425.")
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(tmp_path / "agent.db")
    expect(page.get_by_role("alert")).to_contain_text("without its -wal file")
    page.locator("input[type=file]").set_input_files(tmp_path / "agent.db-wal")
    expect(page.locator(".entry")).to_have_count(2)
    trace(page, "1042")
    expect(page.locator(".finding")).to_contain_text("turn 4 at TrimMiddleware.before_model")
    expect(page.locator(".entry").last).to_contain_text("never said")
    expect(page.locator('[data-change="removed"]').first).to_contain_text("1042")
    page.locator(".slice").nth(2).click()
    expect(page.locator(".pager")).to_contain_text("Turn 1 of 5")
    page.get_by_role("button", name="Sent to model").click()
    expect(page.locator(".step")).to_contain_text("Unknown")


@pytest.mark.parametrize(
    "batches",
    [
        [["calls.db", "agent.db", "agent.db-wal"]],
        [["agent.db"], ["calls.db"], ["agent.db-wal"]],
        [["agent.db-wal"], ["calls.db"], ["agent.db"]],
    ],
)
def test_checkpoints_and_their_calls_are_uploaded_in_any_order(
    visit, public, saver, tmp_path, batches
):
    play(*clearing(saver), CallRecorder(tmp_path / "calls.db"))
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()

    def add(*names):
        page.locator("input[type=file]").set_input_files([tmp_path / name for name in names])

    listed = []
    for batch in batches:
        add(*batch)
        listed += batch
        expect(page.locator(".file-names")).to_have_text(", ".join(listed))
        settled(page)
    # Only the records show that the request lacked it.
    trace(page, "7731")
    expect(page.locator(".entry .fact.hidden")).to_be_visible()
    expect(page.locator("button.mark")).to_have_text(["✕", "✕", "✕"])

    add("agent.db-wal")
    listed.remove("agent.db-wal")
    expect(page.locator(".file-names")).to_have_text(", ".join([*listed, "agent.db-wal"]))
    settled(page)
    with SqliteSaver.from_conn_string(tmp_path / "other.db") as other:
        chat(other, "other", "Hello.")
    add("other.db")
    expect(page.locator(".file-names")).to_have_text("other.db")
    expect(page.locator(".entry")).to_contain_text("other")


def test_an_upload_and_the_place_in_it_outlive_another_page_and_a_reload(visit, public, tmp_path):
    with SqliteSaver.from_conn_string(tmp_path / "agent.db") as saver:
        chat(saver, "../a: b", "My order is 1042.", "One.", "Two.")
        chat(saver, "newer", "My order is 1042.")
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(tmp_path / "agent.db")
    expect(page.get_by_text("it may be behind")).to_be_visible()
    trace(page, "1042")
    expect(page.locator(".entry .fact")).to_have_count(2)
    page.locator(".entry").last.click()
    expect(page.locator(".pager")).to_contain_text("Turn 1 of 3")
    page.locator(".slice").nth(4).click()

    def is_in_place():
        expect(page.locator(".pager")).to_contain_text("Turn 2 of 3")
        expect(page.locator(".file-names")).to_have_text("agent.db")
        expect(page.get_by_label("Fact to trace")).to_have_value("1042")

    is_in_place()
    go_to(page, "Threads")
    expect(column(page, "anna-1")).to_be_visible()
    go_to(page, "Inspect")
    is_in_place()
    page.reload()
    is_in_place()
    press(page, "Download")
    with page.expect_download() as started:
        page.get_by_role("button", name="All that was said").click()
    assert started.value.suggested_filename == "a-b-all-said.json"
    page.keyboard.press("Escape")

    other = page.new_tab()
    other.goto(public.origin + "/inspect")
    press(other, "Remove")
    expect(other.get_by_text("read as data only")).to_be_visible()
    trace(page, "1043")
    expect(page.get_by_text("no longer on this server: agent.db")).to_be_visible()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a worker")
def test_a_long_upload_is_browsed_beside_a_thread_that_is_too_large(visit, public, tmp_path):
    with SqliteSaver.from_conn_string(tmp_path / "agent.db") as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        chat(saver, "long", "My order is 1042.", *["Hello."] * 79)
        swelling = StateGraph(dict).add_node("fill", lambda _: {"rows": [{}] * 3_000_000})
        swelling.add_edge(START, "fill").compile(saver).invoke({}, on("huge"))
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(tmp_path / "agent.db")
    expect(page.locator(".audit")).to_contain_text("Values were lost in 1 of 2 threads")
    expect(page.locator(".audit")).to_contain_text("In 1, some checkpoints are unreadable")
    expect(page.locator('[data-change="removed"] mark').first).to_have_text("1042")

    page.locator(".slice").nth(60).click()
    expect(page.locator(".pager")).to_contain_text("Turn 41 of 80")
    page.get_by_label("Later turn").click()
    expect(page.locator(".pager")).to_contain_text("Turn 42 of 80")
    page.get_by_role("slider").first.press("PageUp")
    expect(page.locator(".tick").first).not_to_have_text("1")

    page.locator(".entry", has_text="huge").click()
    expect(page.get_by_role("alert")).to_contain_text("more than the 95 MB")
    page.locator(".lead").first.click()
    expect(page.locator(".pager")).to_contain_text("Turn 4 of 80")


def test_after_a_restart_the_upload_is_said_to_be_gone(visit, public, tmp_path):
    with SqliteSaver.from_conn_string(tmp_path / "agent.db") as saver:
        chat(saver, "anna", "Hello.")
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(tmp_path / "agent.db")
    expect(page.locator(".timeline")).to_be_visible()
    public.kill()
    public.start()
    page.reload()
    expect(page.get_by_text("no longer on this server: agent.db")).to_be_visible()


def test_a_phone_shows_the_verdict_and_nothing_is_wider_than_it(visit, public):
    page = visit(public, "/inspect", viewport={"width": 390, "height": 844})
    trace(page, "Anna")
    expect(page.locator(".finding")).to_be_in_viewport()
    for part in (".finding", ".timeline", ".step"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    rows = [row.bounding_box()["y"] for row in page.locator(".lane-row.labelled").all()]
    assert len(set(rows)) == len(rows) > 1


def test_serve_follows_another_agents_database_and_leaves_it_alone(visit, saver, tmp_path):
    chat(saver, "live", "One.")
    command = [Path(sys.executable).with_name("threadglass"), "--db", tmp_path / "agent.db"]
    with Server(tmp_path / "data", command=[*command, "--port"]) as server:
        page = visit(server, "/inspect")
        page.get_by_text("Follow the agent").click()
        settled(page)
        chat(saver, "live", *(f"Line {n}." for n in range(40)))
        expect(page.locator(".pager")).to_contain_text("Turn 41 of 41")
        expect(page.locator(".lane-row.dense")).to_contain_text("82 messages")
    tables = saver.conn.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    assert sorted(tables) == [("checkpoints",), ("writes",)]


def test_forks_subgraphs_fields_and_interrupts_are_shown(visit, local, saver, tmp_path):
    class State(MessagesState):
        mood: str

    inner = StateGraph(State).add_node("ponder", lambda _: {"mood": "pensive"})
    graph = StateGraph(State).add_node("helper", inner.add_edge(START, "ponder").compile())
    graph.add_node("approve", lambda _: interrupt("Refund 40?")).add_edge(START, "helper")
    agent = graph.add_edge("helper", "approve").compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "t"}}
    agent.invoke({"messages": "Hello"}, config)
    agent.update_state(list(agent.get_state_history(config))[1].config, {"mood": "edited by hand"})

    page = visit(local, "/inspect")
    page.get_by_text("Path or URL").click()
    enter(page.get_by_label("A SQLite path"), str(tmp_path / "agent.db"))
    expect(page.locator(".chip[aria-pressed=true]")).to_contain_text("update_state")
    expect(page.locator(".pair.field")).to_contain_text("edited by hand")
    choose(page, "Fork, newest first", "2.")
    expect(page.get_by_text("Pending interrupt")).to_contain_text("Refund 40?")
    choose(page, "Subgraph run", "helper")
    expect(page.locator(".chip[aria-pressed=true]")).to_contain_text("ponder")


def test_a_loss_inside_a_nested_agent_is_told(visit, local, saver, tmp_path):
    inner = create_agent(OfflineChatModel(), middleware=[TrimMiddleware(messages=1)])
    graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    for line in ("My order is 1042.", "Thank you."):
        graph.compile(saver).invoke({"messages": line}, {"configurable": {"thread_id": "t"}})
    page = visit(local, "/inspect")
    page.get_by_text("Path or URL").click()
    enter(page.get_by_label("A SQLite path"), str(tmp_path / "agent.db"))
    expect(page.locator(".entry")).to_have_text(["t1 loss"])
    trace(page, "1042")
    expect(page.locator(".finding")).to_contain_text("own copy in turn 2 at TrimMiddleware")
    expect(page.locator(".entry")).to_contain_text("lost in a subgraph")
    press(page, "Open the run that lost it")
    expect(page.locator('[data-change="removed"] mark')).to_have_text("1042")


def test_a_fact_deep_in_a_long_message_is_shown_without_a_click(visit, public):
    page = visit(public)
    say(page, "anna-1", "It rained. " * 60 + "My locker is 4471. " + "It stopped. " * 9)
    go_to(page, "Inspect")
    trace(page, "4471")
    expect(page.locator('[data-change="added"] .peek')).to_contain_text("My locker is 4471.")


def test_my_threads_are_downloaded_forked_and_erased(visit, public):
    page = visit(public)
    say(page, "anna-1", "My code word is samphire.")  # No other test tells this server so.
    go_to(page, "Inspect")
    press(page, "Download")
    said = json.loads(download(page, "All that was said, as OpenAI JSON").read_text())
    thread = json.loads(download(page, "Its messages now, as OpenAI JSON").read_text())
    assert (len(said["messages"]), len(thread["messages"])) == (10, 6)
    assert thread["messages"][-2] == {"role": "user", "content": "My code word is samphire."}
    file = download(page, "My workspace, as SQLite")
    with closing(sqlite3.connect(file, check_same_thread=False)) as connection:
        stored = SqliteSaver(connection).get({"configurable": {"thread_id": "anna-1"}})
    assert "samphire" in stored["channel_values"]["messages"][-2].text

    page.keyboard.press("Escape")
    press(page, "Delete")
    press(page, "Erase this thread for good")
    expect(page.locator(".entry")).to_have_text(["boris-1"])
    assert not any(b"samphire" in f.read_bytes() for f in public.data.rglob("*") if f.is_file())

    page.keyboard.press("Escape")
    press(page, "What if")
    press(page, "Fork and replay")
    expect(column(page, "boris-2").locator(".reply")).to_contain_text("Boris")


def test_what_was_typed_in_a_lesson_is_found_and_erased_apart_from_my_threads(visit, public):
    page = visit(public, "/lessons?lesson=trim")
    say(page, "anna-1", "My code word is tamarind.")
    go_to(page, "Inspect")
    page.get_by_test_id("stMain").get_by_text("Lessons", exact=True).click()
    expect(page.locator(".timeline")).to_contain_text("tamarind")
    press(page, "Delete")
    press(page, "Erase this thread for good")
    expect(page.locator(".entry")).to_have_count(0)
    press(page, "My threads")
    expect(page.locator(".entry", has_text="anna-1")).to_be_visible()


def test_a_thread_that_langgraph_dev_refuses_shows_the_cause(visit, local, tmp_path):
    source = "from tests.checkpoints import graphs\nagent = graphs.agent(None)"
    with dev_server(tmp_path, source, ["agent"], [Path(__file__).parents[2]]) as url:
        with get_sync_client(url=url, api_key=None) as client:
            orphan = client.threads.create(graph_id="old_name")["thread_id"]
            sound = client.threads.create()["thread_id"]
            client.runs.wait(sound, "agent", input={"messages": "My order is 1042."})
        page = visit(local, "/inspect")
        page.get_by_text("Path or URL").click()
        enter(page.get_by_label("A SQLite path"), url)
        expect(page.locator(".entry", has_text=orphan)).to_contain_text("not checked")
        page.locator(".entry", has_text=orphan).click()
        expect(page.get_by_role("alert").first).to_contain_text("Graph 'old_name' not found")
        page.locator(".entry", has_text=sound).click()
        expect(page.locator(".step")).to_contain_text("My order is 1042.")
        expect(page.get_by_role("alert")).to_have_count(0)
