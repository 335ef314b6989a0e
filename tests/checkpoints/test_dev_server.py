"""Against the real `langgraph dev`, on loopback."""

from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_sdk import get_sync_client

from harness.server import free_port
from tests.checkpoints.graphs import agent, keep_three, on, texts
from tests.checkpoints.other_agents import ASKED, TOLD, deep
from tests.cli.commands import fields, rows, run
from tests.middleware.dev_server import dev_server as serving
from threadglass.agent.checkpoints import dev_server
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.state_file import state_file

GRAPHS = """
from langgraph.types import interrupt
from langchain.agents import create_agent
from threadglass.agent import *
from tests.checkpoints import graphs, other_agents

trimming = graphs.agent(None, graphs.keep_three).with_config(callbacks=[CallRecorder("calls.db")])
deep = other_agents.deep(None)[0]
nested = graphs.chain(None, inner=graphs.agent(None), ask=lambda state: interrupt("Sure?"))
others = create_agent(
    OfflineChatModel(),
    DEMO_TOOLS,
    middleware=[
        NaiveTrimMiddleware(messages=30),
        SummarizationMiddleware(
            OfflineChatModel(), trigger=("tokens", 30), keep=("messages", 3),
            token_counter=count_tokens,
        ),
        ContextEditingMiddleware(token_counter=count_tokens),
    ],
)
"""


GUARDED = """
from langchain.agents import create_agent
from langchain.agents.middleware import before_agent
from langgraph.types import interrupt
from langgraph_sdk import Auth
from pathlib import Path
from tests.checkpoints import graphs

auth = Auth()
locked = Path("locked").absolute()

@auth.authenticate
def authenticate():
    if locked.exists():
        raise Auth.exceptions.HTTPException(401, "Show your badge")
    return "mira"

@auth.on.store
async def deny_store(ctx, value):
    raise Auth.exceptions.HTTPException(403, "The Store is private")

@before_agent
def confirm(state, runtime):
    if state["messages"][-1].text == "pause":
        interrupt("Sure?")

async def look(n: int) -> str:
    "Ask a subagent."
    await researcher.ainvoke({"messages": "Locker 7731"})
    return "done"

researcher = graphs.agent(None)
trimming = graphs.agent(None, confirm, graphs.keep_three)
delegating = create_agent(graphs.Model(), [look])
"""


@pytest.fixture(scope="module")
def guarded_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    names, auth = ["trimming", "delegating"], {"path": "./served.py:auth"}
    with serving(folder, GUARDED, names, [Path(__file__).parents[2]], auth=auth) as url:
        yield url, folder


@pytest.fixture
def guarded(guarded_server):
    """A server with `auth` and no threads, and a client of it."""
    url, _ = guarded_server
    with get_sync_client(url=url, api_key=None) as client:
        yield url, client
        for thread in client.threads.search(limit=100):
            client.threads.delete(thread["thread_id"])


def chat(client, graph, *lines, thread=None, **options):
    """Say the lines in a thread, and return its id. `None` answers an interrupt."""
    thread = thread or client.threads.create()["thread_id"]
    for line in lines:
        said = {"input": {"messages": [("user", line)]}} if line else {"command": {"resume": "yes"}}
        client.runs.wait(thread, graph, **said, **options)
    return thread


def statuses(url, fact):
    return {row["thread"]: row["status"] for row in rows("trace", url, fact)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    lines = {"trimming": [TOLD, "two", ASKED], "deep": deep(None)[1], "nested": ["one"]}
    with serving(folder, GRAPHS, [*lines, "others"], [Path(__file__).parents[2]]) as url:
        with get_sync_client(url=url, api_key=None) as client:
            threads = {name: client.threads.create()["thread_id"] for name in lines}
            for name, said in lines.items():
                for line in said:
                    client.runs.wait(threads[name], name, input={"messages": [("user", line)]})
            client.threads.create()
            client.store.put_item(["memories", "mira"], "locker", {"number": 7731})
        yield url, threads, folder


@pytest.mark.parametrize("page", [2, 200])
def test_it_is_traced_and_audited_like_a_file(served, monkeypatch, page):
    monkeypatch.setattr(dev_server, "_PAGE", page)
    url, threads, _ = served
    found = {row["thread"]: row for row in rows("trace", url, "7731")}
    verdicts = [fields(found[threads[name]], "status turn node") for name in ("trimming", "deep")]
    assert verdicts == [("lost", 3, "keep_three.before_model"), ("hidden", 4, "model")]
    assert found[threads["deep"]]["store"] == ["memories.mira/locker"]
    assert [fields(row, "values asked") for row in rows("audit", url)] == [(["7731"], True)] * 2


def test_its_recorder_is_read_from_a_file(served):
    url, threads, folder = served
    found = rows("steps", url, "--thread", threads["trimming"], "--calls", folder / "calls.db")
    assert [message["text"] for message in found[-1]["calls"][0]["sent"]] == ["two", "ok", ASKED]


def test_the_classes_that_the_small_package_lacks_run_there_too(served):
    lines = ["My name is Anna.", "Hello again!", "Where is order 1042?", "What is my name?"]
    with get_sync_client(url=served[0], api_key=None) as client:
        thread = client.threads.create()["thread_id"]
        for line in lines:
            state = client.runs.wait(thread, "others", input={"messages": [("user", line)]})
        client.threads.delete(thread)
    assert "summary" in state["messages"][0]["content"]
    assert "Anna" in state["messages"][-1]["content"]


def test_subgraphs_and_interrupts(served):
    url, threads, _ = served
    with open_database(url) as history:
        (namespace,) = history.subgraphs(threads["nested"])
        assert history.steps(threads["nested"])[-1].interrupts == ("Sure?",)
        assert history.steps(threads["nested"], namespace)[-1].nodes == ("model",)


def test_a_step_downloads_as_a_file_that_resumes(served, tmp_path):
    url, threads, _ = served
    with open_database(url) as history:
        step = next(step for step in history.steps(threads["trimming"]) if step.turn == 3)
        (tmp_path / "a.db").write_bytes(state_file(history, step.thread, "", step.checkpoint))
    with SqliteSaver.from_conn_string(str(tmp_path / "a.db")) as saver:
        state = agent(saver, keep_three).invoke(None, on(step.thread))
    assert texts(state["messages"]) == ["two", "ok", ASKED, "ok"]


def test_compare_and_wrong_addresses(served):
    url = served[0]
    assert rows("compare", url, "--policy", "none", "--watch", "7731")[0]["watched_kept"] == 2
    assert "status 404" in run("audit", f"{url}/docs").stderr
    assert "No server answers" in run("audit", f"http://127.0.0.1:{free_port()}").stderr


def test_a_thread_of_a_renamed_graph_is_unknown_and_the_others_open(guarded):
    url, client = guarded
    orphan = chat(client, "trimming", TOLD)
    # A thread keeps the name that its graph had when it ran.
    client.threads.update(orphan, metadata={"graph_id": "old_name"})
    cause = "404 Graph 'old_name' not found"
    assert cause in run("compare", url, "--policy", "none").stderr

    sound = chat(client, "trimming", TOLD)
    assert statuses(url, "7731") == {orphan: "unknown", sound: "present"}
    assert "Could not check 1 of 2 threads" in run("audit", url).stdout
    for words in (["trace", url, "7731"], ["steps", url], ["compare", url, "--policy", "none"]):
        result = run(*words)
        assert result.exit_code == 0
        assert result.output.count(cause) == 1, words


def test_the_cause_is_shown_when_auth_refuses_the_store_or_everything(guarded, guarded_server):
    url, client = guarded
    chat(client, "trimming", TOLD)
    result = run("trace", url, "7731")
    assert "present" in result.stdout
    assert "403 The Store is private" in result.stderr

    (lock := guarded_server[1] / "locked").touch()
    result = run("trace", url, "7731")
    lock.unlink()
    assert result.exit_code == 1
    assert "401 Show your badge" in result.stderr
    assert "address" not in result.stderr


def test_what_a_tools_subagent_may_have_had_is_unknown(guarded, monkeypatch):
    url, client = guarded
    delegated = chat(client, "delegating", "tools 1")
    plain_tool, no_tool = chat(client, "trimming", "tools 1"), chat(client, "delegating", "Hello.")
    expected = {delegated: "unknown", plain_tool: "never_seen", no_tool: "never_seen"}
    assert statuses(url, "7731") == expected
    assert "In 1, a subagent may have run" in run("audit", url).stdout

    # A server that has no route for counting a thread's checkpoints answers 404.
    get = dev_server.DevServer._get
    monkeypatch.setattr(dev_server.DevServer, "_get", lambda self, path: get(self, f"/old{path}"))
    assert statuses(url, "7731") == expected | {plain_tool: "unknown"}


def test_turns_are_counted_when_only_their_ends_are_stored(guarded):
    url, client = guarded
    thread = chat(client, "trimming", "one", TOLD, "three", "four", durability="exit")
    [row] = rows("trace", url, "7731")
    assert fields(row, "status entered turn node") == ("lost", 2, 4, None)

    # An answer to an interrupt goes on with its turn, and a new input in its place starts one.
    chat(client, "trimming", "pause", None, "pause", "seven", thread=thread, durability="exit")
    assert [row["turn"] for row in rows("steps", url)] == [1, 2, 3, 4, 5, 5, 6, 7]
    assert all(row["nodes"] == [] for row in rows("steps", url))


def test_turns_are_counted_when_the_durability_changes(guarded):
    url, client = guarded
    thread = chat(client, "trimming", "one", durability="sync")
    chat(client, "trimming", "pause", thread=thread, durability="exit")
    chat(client, "trimming", None, "three", thread=thread, durability="sync")
    steps = rows("steps", url)
    assert [step["turn"] for step in steps if step["nodes"] == ["model"]] == [1, 2, 3]
