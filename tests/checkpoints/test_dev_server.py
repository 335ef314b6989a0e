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
