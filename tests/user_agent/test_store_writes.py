"""Each write to our Store is on record, at its step, with the value before it."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.cli.commands import rows, run
from tests.user_agent.projects import write
from tests.workspace.turns.chat import files_holding
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.checkpoints.external.state_file import state_file
from threadglass.agent.checkpoints.store_log import ERASED
from threadglass.agent.middleware.recorder.table import TABLE
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.replay import reload_and_replay
from threadglass.agent.workspace.columns.workbench import Column, Workbench, load_workbench
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.turns import run_turn
from threadglass.agent.workspace.turns.workspace import Workspace, workspace_file

PROFILES = """
from concurrent.futures import ThreadPoolExecutor

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

PLACE = ("profiles", "anna")


def inner(state, runtime):
    runtime.store.put(PLACE, "profile", {"city": "Inner"})


subgraph = StateGraph(MessagesState).add_node(inner).add_edge(START, "inner").compile()


def remember(state, runtime):
    store, (verb, _, city) = runtime.store, state["messages"][-1].text.partition(" ")
    if verb in ("put", "fail"):
        store.put(PLACE, "profile", {"city": city})
    if verb == "fail":
        raise ConnectionError
    if verb == "delete":
        store.delete(PLACE, "profile")
    if verb == "batch":
        store.batch([PutOp(PLACE, "profile", {"city": each}) for each in city.split()])
    if verb == "edit":
        value = store.get(PLACE, "seeded").value
        value["city"] = city
        store.put(PLACE, "seeded", value)
    if verb == "pool":
        with ThreadPoolExecutor() as pool:
            pool.submit(store.put, PLACE, "profile", {"city": city})
    if verb == "inner":
        subgraph.invoke(state)
    return {"messages": [("ai", "Noted.")]}


own = InMemoryStore()
own.put(PLACE, "seeded", {"city": "Seed"})
agent = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember").compile(store=own)
"""
ASYNC = """
from langgraph.graph import START, MessagesState, StateGraph


async def remember(state, runtime):
    await runtime.store.aput(("profiles",), "profile", {"city": "Oslo"})
    await runtime.store.adelete(("profiles",), "profile")


agent = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember").compile()
"""


@pytest.fixture
def open_workspace(project, monkeypatch):
    def opened(location="ours.db", memory="sqlite", code=PROFILES):
        write(project, {"app.py": code})
        monkeypatch.setenv("THREADGLASS_AGENT", f"{project / 'app.py'}:agent")
        workspace = Workspace(connect_database(location))
        columns = [
            Column(name="Anna", thread="anna-1", memory=memory),
            Column(name="Phone", thread="phone-1", memory=memory, context={"user_id": "anna"}),
            Column(name="Boris", thread="boris-1", memory=memory),
        ]
        layout.lay_out(workspace, Workbench(columns=columns).for_own_agent())
        return workspace

    return opened


def say(workspace, thread, *texts):
    workbench = load_workbench(workspace)
    column = next(column for column in workbench.columns if column.thread == thread)
    for text in texts:
        turn = run_turn(workspace, workbench.request(column, text, ModelChoice()))
    return turn


def cities(writes):
    return [tuple(value and value["city"] for value in (w.before, w.after)) for w in writes]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "memory"])
def test_each_write_is_at_its_step(open_workspace, kind, request):
    location = request.getfixturevalue("postgres_url") if kind == "postgres" else "ours.db"
    memory = "memory" if kind == "memory" else "sqlite"
    workspace = open_workspace(location, memory)
    say(workspace, "anna-1", "put Oslo", "batch Riga Rome", "delete", "delete", "edit Bern")
    say(workspace, "boris-1", "hello")
    say(workspace, "phone-1", "pool Kyiv", "fail Baku", "inner")
    history = workspace.memory(memory).history()

    steps = [step for step in history.steps("anna-1") if step.nodes == ("remember",)]
    assert [cities(step.store_writes) for step in steps] == [
        [(None, "Oslo")],
        [("Oslo", "Riga"), ("Riga", "Rome")],
        [("Rome", None)],
        [],
        [("Seed", "Bern")],
    ]
    first = history.store_writes("anna-1")[0]
    assert (first.thread, first.node, first.namespace) == ("anna-1", "remember", "profiles.anna")
    assert history.store_writes("anna-1") == [w for step in steps for w in step.store_writes]

    steps = history.steps("phone-1")
    assert [(cities(s.store_writes), cities(s.unfinished_store_writes)) for s in steps] == [
        ([], []),
        ([(None, "Kyiv")], []),
        ([], [("Kyiv", "Baku")]),
        ([], []),
        ([("Baku", "Inner")], []),
    ]
    [namespace] = history.subgraphs("phone-1")
    assert history.steps("phone-1", namespace)[-1].store_writes == steps[-1].store_writes
    assert all(step.records_store for step in steps)

    assert history.threads_of_user("phone-1") == ["anna-1", "phone-1"]
    assert history.configurable("phone-1") == {"user_id": "anna"}
    assert history.threads_of_user("boris-1") == ["boris-1"]
    assert {item.value["city"] for item in history.backend.store_items()} == {"Inner", "Bern"}
    layout.reset(workspace)
    assert workspace.memory(memory).history().store_writes("anna-1") == []


@pytest.mark.parametrize("memory", ["sqlite", "none"])
def test_an_async_graphs_writes(open_workspace, memory):
    workspace = open_workspace(memory=memory, code=ASYNC)
    step = workspace.memory(memory).steps("anna-1", say(workspace, "anna-1", "hi"))[-1]
    assert cities(step.store_writes) == [(None, "Oslo"), ("Oslo", None)]
    assert {write.node for write in step.store_writes} == {"remember"}


@pytest.mark.parametrize("memory", ["sqlite", "memory"])
def test_the_records_are_copied_with_their_thread(open_workspace, memory):
    workspace = open_workspace(memory=memory)
    say(workspace, "anna-1", "put Oslo", "inner")
    writes = workspace.memory(memory).history().store_writes("anna-1")
    workspace.copy(memory, "anna-1", "fork", before_turn=2)
    forked = workspace.memory(memory).history().store_writes("fork")
    assert forked == [replace(writes[0], thread="fork")]
    Path("download.db").write_bytes(workspace_file(workspace))
    with open_database("download.db") as history:
        assert history.records_store
        assert [write for step in history.steps("anna-1") for write in step.store_writes] == writes


def test_the_records_go_with_their_thread_and_with_the_store(open_workspace):
    workspace = open_workspace()
    say(workspace, "anna-1", "put Oslo")
    say(workspace, "phone-1", "inner")
    workspace.erase_everywhere("anna-1")
    threads = f"SELECT DISTINCT thread FROM {TABLE}"
    assert workspace.database.sql(threads) == [("phone-1",)]
    reload_and_replay(workspace, ModelChoice())
    assert workspace.queue.wait(60)
    assert workspace.database.sql(threads) == [("phone-2",)]


def test_delete_user_takes_that_users_writes_out_of_the_agents_store(open_workspace, project):
    workspace = open_workspace()
    say(workspace, "anna-1", "edit Zanzibar", "put Zanzibar")
    say(workspace, "boris-1", "put Rome")
    say(workspace, "phone-1", "edit Quito")
    anna, _phone, _boris = load_workbench(workspace).columns
    layout.remove(workspace, anna.key)
    assert files_holding("Zanzibar", project) == []
    history = workspace.memory().history()
    # Boris replaced Anna's value without reading it. The phone had read what it edited.
    [by_boris] = history.store_writes("boris-1")
    assert (by_boris.before, by_boris.after) == (ERASED, {"city": "Rome"})
    assert history.store_writes("phone-1") == []
    assert {item.value["city"] for item in history.backend.store_items()} == {"Seed", "Rome"}


def test_steps_lists_the_writes_of_say(project):
    write(project, {"app.py": PROFILES})
    agent = ("--db", "t.db", "--thread", "t", "--agent", "app.py:agent")
    run("say", *agent, "put Oslo", "put Riga", "fail Rome")
    found = rows("steps", "t.db")
    item = {"namespace": "profiles.anna", "key": "profile"}
    assert [row["store"] for row in found] == [
        [],
        [item | {"before": None, "after": {"city": "Oslo"}}],
        [],
        [item | {"before": {"city": "Oslo"}, "after": {"city": "Riga"}}],
        [],
    ]
    assert found[-1]["unfinished_store"][0]["after"] == {"city": "Rome"}
    table = run("steps", "t.db").stdout
    assert '- Store profiles.anna/profile: {"city": "Oslo"}' in table
    assert 'then, unfinished: + Store profiles.anna/profile: {"city": "Rome"}' in table

    # A file of checkpoints alone cannot say that nothing was written.
    with open_database("t.db") as history:
        Path("state.db").write_bytes(state_file(history, "t", "", found[3]["checkpoint"]))
    assert [row["store"] for row in rows("steps", "state.db")] == [None]


HELPED = '''
from langchain.agents import create_agent
from langchain.agents.middleware import after_model
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from shop_model import Model
from threadglass.agent import RecallMiddleware

helper = create_agent(Model(), checkpointer=InMemorySaver())


def ask(runtime: ToolRuntime) -> str:
    """Ask a subagent that has a thread of its own."""
    helper.invoke({"messages": [("user", "brief")]}, {"configurable": {"thread_id": "helper"}})
    runtime.store.put(("notes",), "asked", {})
    return "Asked."


@after_model
def count(state, runtime):
    runtime.store.put(("notes",), "length", {"messages": len(state["messages"])})


agent = create_agent(Model(), [ask], middleware=[count, RecallMiddleware(messages=6)])
'''


def test_tools_hooks_and_a_subagent_with_its_own_thread(open_workspace):
    workspace = open_workspace(code=HELPED)
    say(workspace, "anna-1", "use ask")
    steps = workspace.memory().history().steps("anna-1")
    writes = [(step.nodes, write.node) for step in steps for write in step.store_writes]
    nodes = ("count.after_model", "tools", "count.after_model")
    assert writes == [((node,), node) for node in nodes]
    calls = [call for step in steps for call in step.calls or ()]
    assert [(call.purpose, call.subgraph, call.selected_by) for call in calls] == [
        ("reply", "", "recall"),
        ("other", "?", None),
        ("reply", "", "recall"),
    ]
