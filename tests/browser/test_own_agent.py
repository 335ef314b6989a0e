"""An engineer's agent in the columns, and an engineer's database in Inspect."""

import shutil
import subprocess
import sys
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from playwright.sync_api import expect

from harness.server import Server
from tests.browser.actions import (
    choose,
    close_menu,
    column,
    download,
    enter,
    go_to,
    open_settings,
    press,
    say,
    settled,
    watch,
)
from tests.checkpoints.graphs import agent, keep_three, on, texts, write_file
from tests.checkpoints.other_agents import clearing, play
from tests.user_agent.projects import SHOP, write
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.workbench import Workbench
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.workspace import Workspace

SCENARIO = """
title = "Visits"

[[users]]
name = "Mira"
thread = "mira-1"
lines = ["use visit"]
"""


def shop(folder, *options):
    write(folder, {"app.py": SHOP})
    program = Path(sys.executable).with_name("threadglass")
    command = [program, "--agent", "app.py:agent", *options, "--port"]
    return Server(folder / "data", command=command, options={"cwd": folder})


def store_workspace(path, workbench, line):
    """Store those columns, with a line typed in the first."""
    workspace = Workspace(connect_database(str(path)))
    layout.lay_out(workspace, workbench)
    send(workspace, workbench.request(workbench.columns[0], line, ModelChoice()))
    assert workspace.queue.wait(60)
    workspace.database.close()


def test_the_first_screen_has_only_the_users_agent(visit, tmp_path):
    (tmp_path / "visits.toml").write_text(SCENARIO)
    with shop(tmp_path) as server:
        # A link to a teaching page is the new server's first request.
        page = visit(server, "/lessons")
        expect(page.locator(".purpose")).to_contain_text("Learn how")
        expect(page.get_by_test_id("stTopNavLink")).to_have_text(["Threads", "Inspect", "Compare"])
        go_to(page, "Threads")
        for thread in ("anna-1", "boris-1"):
            expect(column(page, thread)).to_contain_text("Write to your agent below")
        settled(page)
        expect(page.locator(".fact, .st-key-step, .st-key-play")).to_have_count(0)
        expect(page.get_by_role("combobox", name="Scenario")).to_have_count(0)

        say(page, "anna-1", "use visit")
        form = open_settings(page, "anna-1", "What if")
        expect(form).to_contain_text("under your agent")
        expect(form.get_by_role("textbox", name="Policy spec")).to_have_count(0)
        press(form, "Fork and replay")
        expect(column(page, "anna-2").locator(".reply")).to_contain_text("Visit 2 of anna")

        press(page, "Share")
        page.locator("input[type=file]").set_input_files(tmp_path / "visits.toml")
        expect(column(page, "mira-1")).to_contain_text("press Step")
        close_menu(page)
        expect(page.locator(".st-key-set-aside")).to_contain_text("Anna (anna-1), Anna (anna-2).")
        press(page, "Step")
        expect(column(page, "mira-1").locator(".reply")).to_contain_text("Visit 1 of mira")
        choose(page, "Scenario", "No scenario")
        expect(column(page, "anna-3")).to_contain_text("Write to your agent below")


def test_a_stored_workspace_opens_with_its_scenario(visit, tmp_path, monkeypatch):
    write(tmp_path, {"app.py": SHOP})
    monkeypatch.setenv("THREADGLASS_LOCAL", "1")
    monkeypatch.setenv("THREADGLASS_AGENT", f"{tmp_path / 'app.py'}:agent")
    workbench = Workbench.named("isolation", "en").for_own_agent()
    store_workspace(tmp_path / "ours.db", workbench, "use visit")
    with shop(tmp_path, "--db", "ours.db") as server:
        page = visit(server)
        anna = column(page, "anna-1")
        expect(anna.locator(".reply")).to_contain_text("Visit 1 of anna")
        expect(anna.locator(".fact")).to_contain_text(workbench.columns[0].watch)
        press(page, "Step")
        expect(anna.locator(".question").first).to_contain_text(workbench.columns[0].lines[0])


def test_a_thread_of_the_demo_agent_forks_into_the_users_agent(visit, tmp_path):
    store_workspace(tmp_path / "ours.db", Workbench.named("isolation", "en"), "use visit")
    with shop(tmp_path, "--db", "ours.db") as server:
        page = visit(server)
        expect(page.locator(".st-key-set-aside")).to_contain_text("Anna (anna-1)")
        go_to(page, "Inspect")
        page.get_by_text("My threads").click()
        press(page, "What if")
        press(page, "Fork and replay")
        expect(column(page, "anna-3").locator(".reply")).to_contain_text("Visit 1 of")


def test_an_agent_is_run_answered_edited_and_replayed(visit, tmp_path):
    # Named as our own package is.
    write(tmp_path, {"agent.py": SHOP})
    command = [Path(sys.executable).with_name("threadglass"), "--agent", "agent.py:agent", "--port"]
    with Server(tmp_path / "data", command=command, options={"cwd": tmp_path}) as server:
        page = visit(server)
        expect(page.locator(".st-key-agent-bar")).to_contain_text("real model and tools")
        anna, boris = column(page, "anna-1"), column(page, "boris-1")
        expect(anna).to_contain_text("Nothing is stored")
        watch(page, "anna-1", "Anna")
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
    with SqliteSaver.from_conn_string(str(tmp_path / "real.db")) as saver:
        config = {"configurable": {"thread_id": "t1", "user_id": "mira"}}
        for line in ("Hello.", "use visit"):
            agent(saver).invoke({"messages": line}, config)
    before = (tmp_path / "real.db").read_bytes()
    with shop(tmp_path, "--db", "real.db") as server:
        page = visit(server, "/inspect")
        press(page, "What if")
        expect(page.get_by_label("Context, as JSON")).to_have_value('{"user_id": "mira"}')
        press(page, "Fork and replay")
        expect(column(page, "t1-1").locator(".reply")).to_contain_text("Visit 1 of mira")
    assert (tmp_path / "real.db").read_bytes() == before


def test_a_conversation_that_forgot_is_saved_as_a_test(visit, tmp_path):
    def check(file):
        program = Path(sys.executable).with_name("threadglass")
        words = [program, "check", file, "--agent", "app.py:agent"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    with shop(tmp_path) as server:
        page = visit(server, "/")
        say(page, "anna-1", "My order is AB-1042.")
        press(page, "Share")
        expect(page.get_by_text("Once an agent forgets")).to_be_visible()
        close_menu(page)
        say(page, "anna-1", "What is *my* <b>order</b>?")
        expect(column(page, "anna-1").locator(".reply")).to_contain_text("First: What is")
        press(page, "Share")
        said = "Anna asks “What is *my* <b>order</b>?”, and the model must be sent: AB-1042."
        expect(page.get_by_text(said)).to_be_visible()
        file = download(page, "Save as a test")

    failed = check(file)
    assert (failed.returncode, "lost in turn 2 at model" in failed.stdout) == (1, True)
    write(tmp_path, {"app.py": SHOP.replace("WINDOW = 1", "WINDOW = 9")})
    assert check(file).returncode == 0
