"""An engineer's agent in the columns, and an engineer's database in Inspect."""

import shutil
import sys
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import close_menu, column, download, enter, open_settings, press, say
from tests.checkpoints.graphs import agent, keep_three, on, texts, write_file
from tests.checkpoints.other_agents import clearing, play
from tests.user_agent.projects import SHOP, write


def test_an_agent_is_run_answered_edited_and_replayed(visit, tmp_path):
    # Named as our own package is.
    write(tmp_path, {"agent.py": SHOP})
    command = [Path(sys.executable).with_name("threadglass"), "--agent", "agent.py:agent", "--port"]
    with Server(tmp_path / "data", command=command, options={"cwd": tmp_path}) as server:
        page = visit(server)
        expect(page.locator(".st-key-agent-bar")).to_contain_text("real model and tools")
        anna, boris = column(page, "anna-1"), column(page, "boris-1")
        expect(anna).to_contain_text("Nothing is stored")
        say(page, "anna-1", "I am Anna.")
        assert say(page, "anna-1", "use visit") == "Visit 1 of anna"
        say(page, "anna-1", "Who am I?")
        expect(anna.locator(".fact.hidden")).to_contain_text("hidden since turn 3")
        context = open_settings(page, "boris-1", "Context").get_by_role("textbox")
        enter(context, '{"user_id": "anna"}')
        close_menu(page)
        assert say(page, "boris-1", "use visit") == "Visit 2 of anna"
        expect(boris.locator(".store")).to_contain_text("visits.anna/visit-2")
        boris.locator(".chip", has_text="Store").click()
        expect(boris.locator('.store-write[data-change="added"]')).to_contain_text('"count": 2')

        enter(boris.get_by_test_id("stChatInputTextArea"), "use pay")
        for question, answer in (("How much?", "12"), ("USD", "EUR")):
            expect(boris.locator(".exchange")).to_contain_text(question)
            page.reload()
            enter(boris.get_by_placeholder("Text, or JSON"), answer)
        expect(boris.locator(".reply")).to_contain_text("Paid 12 in EUR")

        write(tmp_path, {"agent.py": SHOP.replace("WINDOW = 1", "WINDOW = <b>")})
        press(page, "Reload and replay")
        expect(page.locator(".notices")).to_contain_text("agent.py, line 9: SyntaxError")
        write(tmp_path, {"agent.py": SHOP.replace("WINDOW = 1", "WINDOW = 9")})
        press(page, "Reload and replay")
        expect(column(page, "boris-2").locator(".exchange")).to_contain_text("How much?")
        expect(column(page, "anna-2").locator(".fact.present")).to_contain_text("kept")
        expect(anna).to_contain_text("before the reload")
        expect(anna.locator(".fact.hidden")).to_be_visible()


def test_an_uploads_losses_are_found_opened_downloaded_and_forked(visit, public, tmp_path):
    path = tmp_path / "agent.db"
    said = {
        "mira": ["My name is Mira.", "Hm.", "What is my name?"],
        "<b>quiet</b>": ["Hello.", "Order 5512.", "Hm.", "Bye.", "Bye."],
        "talk": ["Hello.", "Hm.", "Bye."],
    }
    for thread, lines in said.items():
        write_file(path, *lines, middleware=[keep_three], thread=thread)
    with SqliteSaver.from_conn_string(str(path)) as saver:
        play(*clearing(saver), thread="cleared")
    page = visit(public, "/inspect")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".audit")).to_contain_text("Values were lost in 2 of 4 threads")
    expect(page.locator(".lead").first).to_contain_text("Miraasked again")
    page.locator(".lead", has_text="<b>quiet</b>").click()
    expect(page.locator(".pager")).to_contain_text("Turn 4 of 5")
    expect(page.locator('[data-change="removed"] mark')).to_have_text("5512")

    press(page, "Download")
    shutil.copy(download(page, "The state after this step, as SQLite"), tmp_path / "state.db")
    with SqliteSaver.from_conn_string(str(tmp_path / "state.db")) as saver:
        state = agent(saver, keep_three).invoke(None, on("<b>quiet</b>"))
    assert texts(state["messages"]) == ["Hm.", "ok", "Bye.", "ok"]
    close_menu(page)

    enter(page.get_by_label("Fact to trace"), "7731")
    expect(page.locator(".entries")).to_contain_text("stored; what was sent is unknown")
    expect(page.locator(".present")).to_have_count(0)
    enter(page.get_by_label("Fact to trace"), "")
    page.locator(".lead", has_text="Mira").click()
    expect(page.locator(".pager")).to_contain_text("Turn 3 of 3")
    press(page, "What if")
    expect(page.get_by_label("Fork before turn")).to_have_value("3")
    press(page, "Fork and replay")
    expect(column(page, "mira-1").locator(".reply")).to_contain_text("Mira")


def test_compare_takes_a_database(visit, public, tmp_path):
    path = write_file(tmp_path / "agent.db", "one", "two", "three", middleware=[keep_three])
    page = visit(public, "/compare")
    page.get_by_text("Upload", exact=True).click()
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".kept-file")).to_contain_text("agent.db")
    press(page, "Compare policies")
    expect(page.get_by_text("1 conversation").first).to_be_visible()


def test_a_real_thread_forks_into_the_agent_as_its_own_user(visit, tmp_path):
    write(tmp_path, {"app.py": SHOP})
    with SqliteSaver.from_conn_string(str(tmp_path / "real.db")) as saver:
        config = {"configurable": {"thread_id": "t1", "user_id": "mira"}}
        for line in ("Hello.", "use visit"):
            agent(saver).invoke({"messages": line}, config)
    before = (tmp_path / "real.db").read_bytes()
    options = ["--agent", "app.py:agent", "--db", "real.db", "--port"]
    command = [Path(sys.executable).with_name("threadglass"), *options]
    with Server(tmp_path / "data", command=command, options={"cwd": tmp_path}) as server:
        page = visit(server, "/inspect")
        press(page, "What if")
        page.get_by_text("Under my agent").click()
        expect(page.get_by_label("Context, as JSON")).to_have_value('{"user_id": "mira"}')
        press(page, "Fork and replay")
        expect(column(page, "t1-1").locator(".reply")).to_contain_text("Visit 1 of mira")
    assert (tmp_path / "real.db").read_bytes() == before
