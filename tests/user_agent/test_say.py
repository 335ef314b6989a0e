import json
import sys
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore

from tests.checkpoints.graphs import write_file
from tests.checkpoints.other_agents import deep, langmem
from tests.cli.commands import fields, rows, run
from tests.user_agent.projects import SHOP, write, write_named_as_ours

HEAD = "from langchain.agents import create_agent\nfrom shop_model import Model\n"
ASYNC_TOOL = 'async def ping() -> str:\n    "Ping."\n    return "pong"\n'


def say(*texts, agent="app.py:agent", thread="anna", db="t.db", options=()):
    found = rows("say", "--db", db, "--thread", thread, "--agent", agent, *options, *texts)
    return [row["reply"] for row in found]


def refusal(agent, *options):
    result = run("say", "--db", "t.db", "--thread", "t", "--agent", agent, *options, "use boom")
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_it_gets_a_checkpointer_a_store_and_a_context(project, kind, request):
    db = "t.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    write(project, {"app.py": SHOP})
    assert say("order 1042", "use visit", db=db) == ["First: order 1042", "Visit 1 of anna"]
    as_anna = ("--context", '{"user_id": "anna"}')
    assert say("use visit", thread="phone", db=db, options=as_anna) == ["Visit 2 of anna"]
    assert say("use visit", thread="boris", db=db) == ["Visit 1 of boris"]
    (row,) = rows("trace", db, "1042", "--thread", "anna")
    assert fields(row, "status turn node sent") == ("hidden", 2, "model", False)
    assert not list(project.rglob("*.pyc"))


@pytest.mark.parametrize(
    "code",
    [
        "def agent():\n    return create_agent(Model(), [ping])",
        "async def agent(config):\n    assert config['configurable']['user_id'] == 'anna'\n    return create_agent(Model(), [ping])",
        "def agent(checkpointer, model=Model()):\n    return create_agent(model, [ping], checkpointer=checkpointer)",
        "import contextlib\n@contextlib.asynccontextmanager\nasync def agent():\n    yield create_agent(Model(), [ping])",
        "agent = create_agent(Model(), [ping]).builder",
        "from langgraph.graph import *\nagent = StateGraph(MessagesState).add_node('inner', create_agent(Model(), [ping])).add_edge(START, 'inner')",
    ],
)
def test_factories_builders_and_subgraphs_with_an_async_tool(project, code):
    write(project, {"app.py": HEAD + ASYNC_TOOL + code})
    assert say("one", "use ping", "three") == ["First: one", "pong", "First: one"]


def test_a_wrapping_hook_that_is_only_async(project):
    code = """
from langchain.agents.middleware import wrap_model_call
@wrap_model_call
async def last(request, handler):
    return await handler(request.override(messages=request.messages[-1:]))
agent = create_agent(Model(), middleware=[last])"""
    write(project, {"app.py": HEAD + code})
    assert say("one", "two") == ["First: one", "First: two"]
    assert rows("steps", "t.db")[-1]["after"] == 4


TALLY = """
import operator
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

class Tally(BaseModel):
    count: int

class State(TypedDict):
    chat: Annotated[list[AnyMessage], operator.add]
    tally: Tally
    user_id: str

def answer(state):
    count = state["tally"].count + 1 if "tally" in state else 1
    said = f"{state['user_id']} {count} {state['chat'][-1].content}"
    return {"chat": [AIMessage(said)], "tally": Tally(count=count), "user_id": state["user_id"] + "!"}

agent = StateGraph(State).add_node(answer).add_edge(START, "answer").compile()
"""


def test_its_own_state_and_classes_outlive_a_turn(project):
    write(project, {"app.py": TALLY})
    assert say("a", "b") + say("c") == ["anna 1 a", "anna! 2 b", "anna!! 3 c"]


@pytest.mark.parametrize(("make", "turn"), [(deep, 4), (langmem, 3)])
def test_deepagents_and_langmem(project, make, turn):
    write(
        project,
        {
            "app.py": f"from tests.checkpoints.other_agents import *\nagent = {make.__name__}(None)[0]"
        },
    )
    assert say(*make(None)[1])[-1] == "ok"
    (row,) = rows("trace", "t.db", "7731")
    assert fields(row, "status turn reason") == ("hidden", turn, "omitted_from_summary")


def test_langgraph_json_with_a_package_named_as_ours_is(project):
    graph = """
    import os
    from agent.settings import GREETING
    from langchain.agents import create_agent
    from shop_model import Model
    from . import settings

    def graph():
        import agent.settings
        assert agent.settings is settings
        return create_agent(Model(), system_prompt=f"{GREETING} {os.environ['SHOP_NAME']}")
    """
    config = {
        "dependencies": ["."],
        "env": "keys.env",
        "graphs": {"shop": "./src/agent/graph.py:graph"},
    }
    files = {
        "src/agent/graph.py": graph,
        "src/agent/settings.py": "GREETING = 'Hi'",
        "src/agent/__init__.py": "",
    }
    write(
        project,
        files | {"langgraph.json": json.dumps(config), "keys.env": "\ufeffSHOP_NAME='Лавка'\r\n"},
    )
    assert say("one", agent="langgraph.json") == ["First: Hi Лавка"]


@pytest.mark.parametrize("through_config", [False, True])
@pytest.mark.parametrize("has_init", [False, True])
@pytest.mark.parametrize("root", [".", "src"])
def test_packages_named_as_ours_load_and_reload(project, root, has_init, through_config):
    sys.path.insert(0, str(Path(__file__).parents[2]))
    agent = f"{root}/agent/graph.py:graph"
    if through_config:
        write(project, {"langgraph.json": json.dumps({"graphs": {"shop": agent}})})
        agent = "langgraph.json"
    for edition in ("first", "second"):
        expected = write_named_as_ours(project, root, has_init, edition)
        assert say("use words", agent=agent) == [expected]


@pytest.mark.parametrize("name", ["agent", "app", "pages", "ui", "email"])
def test_a_file_may_have_one_of_our_names_or_of_pythons(project, name):
    write(project, {f"{name}.py": SHOP})
    assert say("use visit", agent=f"{name}.py:agent") == ["Visit 1 of anna"]


def test_a_state_that_names_its_class_as_earlier_releases_did_is_built(project):
    write(project, {"app.py": TALLY + "Tally.__module__ = 'your_project.app'"})
    assert say("a") == ["anna 1 a"]
    write(project, {"app.py": TALLY})
    assert say("b") == ["anna! 2 b"]


def test_its_own_database_is_read_and_never_written(project):
    code = """
import sqlite3
from langchain.tools import ToolRuntime
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore
from threadglass.agent import CallRecorder

def connect():
    return sqlite3.connect("own.db", check_same_thread=False, isolation_level=None)

def swap(runtime: ToolRuntime) -> str:
    "Swap."
    seen = [item.key for item in runtime.store.search(("a",))]
    runtime.store.delete(("a",), "old")
    runtime.store.put(("a",), "new", {})
    return f"{seen} {runtime.store.get(('a',), 'old')} {runtime.store.list_namespaces()}"

agent = create_agent(Model(), [swap], checkpointer=SqliteSaver(connect()), store=SqliteStore(connect()))
agent = agent.with_config(callbacks=[CallRecorder("own.db")])"""
    write(project, {"bot.py": HEAD + code})
    with (
        SqliteSaver.from_conn_string(str(write_file(project / "own.db", "real"))),
        SqliteStore.from_conn_string("own.db") as store,
    ):
        store.put(("a",), "old", {})
        before = list(store.conn.iterdump())
        replies = say("use swap", "use swap", agent="bot.py:agent")
        assert replies == ["['old'] None [('a',)]", "['new'] None [('a',)]"]
        assert list(store.conn.iterdump()) == before
    assert "another program's database" in refusal("bot.py:agent", "--db", "own.db")


@pytest.mark.parametrize(
    ("code", "agent", "said"),
    [
        (
            "\nimport missing",
            "app.py:agent",
            "app.py, line 4: ModuleNotFoundError: No module named 'missing'",
        ),
        ("import helper", "app.py:agent", "helper.py, line 2: KeyError: 'NO_SUCH_KEY'"),
        ("def broken(:", "app.py:agent", "app.py, line 3: SyntaxError: "),
        ("import sys; sys.exit(2)", "app.py:agent", "app.py, line 3: SystemExit: 2"),
        ("bot = create_agent(Model())", "app.py:agent", "app.py defines no “agent”. It has: bot."),
        ("bot = create_agent(Model())", "app.py", "app.py:NAME. It has: bot."),
        ("agent = 5", "app.py:agent", "app.py:agent is a int, not a graph"),
        ("def agent(model): ...", "app.py:agent", "needs the argument model"),
        (
            "def agent(config):\n    return 1 / 0",
            "app.py:agent",
            "app.py, line 4: ZeroDivisionError",
        ),
        ("", "nothing.py:agent", "There is no file"),
        ("", "agent", "--agent takes FILE.py:NAME"),
        ("", "two.json", "as two.json:NAME: a, b."),
        ("", "broken.json", "broken.json, line 2: Expecting"),
        (
            "import os, sqlite3\ndef boom():\n    'Boom.'\n    raise sqlite3.OperationalError(os.environ['SHOP_KEY'])\nagent = create_agent(Model(), [boom])",
            "app.py:agent",
            "app.py, line 6: OperationalError: [key]",
        ),
        (
            "import dataclasses\nagent = create_agent(Model(), context_schema=dataclasses.make_dataclass('Shop', ['tier']))",
            "app.py:agent",
            "The context does not fit Shop",
        ),
    ],
)
def test_a_fault_has_its_file_line_and_cause(project, code, agent, said):
    others = {
        "helper.py": "import os\nos.environ['NO_SUCH_KEY']",
        ".env": "SHOP_KEY=hunter2-hunter2",
    }
    configs = {"two.json": '{"graphs": {"a": "", "b": ""}}', "broken.json": "{\n,}"}
    write(project, {"app.py": HEAD + code} | others | configs)
    assert said in refusal(agent)


def test_serve_reports_a_fault_before_it_starts(project):
    write(project, {"app.py": "import missing"})
    result = run("--agent", "app.py:agent")
    assert (result.exit_code, "app.py, line 1: ModuleNotFoundError" in result.stderr) == (1, True)


def test_options_of_the_demo_agent_are_refused():
    assert "has its own middleware" in refusal("app.py:agent", "--policy", "trim")


def test_a_factorys_connection_is_closed_when_the_command_ends(project):
    code = """
import contextlib
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
@contextlib.asynccontextmanager
async def agent():
    async with AsyncSqliteSaver.from_conn_string("own.db") as saver:
        yield create_agent(Model(), checkpointer=saver)
    open("closed", "w").close()"""
    write(project, {"app.py": HEAD + code})
    assert say("one") == ["First: one"]
    assert ((project / "closed").exists(), (project / "own.db").stat().st_size) == (True, 0)


@pytest.mark.parametrize("option", [("--model", "offline"), ("--policy", ""), ("--system", "")])
def test_an_option_that_the_agent_would_ignore_is_refused(project, option):
    write(project, {"app.py": SHOP})
    assert "leave those options out" in refusal("app.py:agent", *option)


LOOP = """
from langgraph.graph import START, MessagesState, StateGraph

def again(state):
    with open("calls.txt", "a") as file:
        file.write("x")

loop = StateGraph(MessagesState).add_node(again).add_edge(START, "again").add_edge("again", "again")
alone = loop.compile().with_config(recursion_limit=10)
nested = StateGraph(MessagesState).add_node("inner", alone).add_edge(START, "inner")
"""


@pytest.mark.parametrize("name", ["alone", "nested"])
def test_a_graphs_own_step_limit_holds(project, name):
    write(project, {"app.py": LOOP})
    assert "after 10 steps" in refusal(f"app.py:{name}")
    assert (project / "calls.txt").read_text() == "x" * 10


def test_the_next_text_answers_an_interrupt(project):
    write(project, {"app.py": SHOP})
    words = ["say", "--agent", "app.py:agent", "--db", "a.db", "--thread", "t"]
    paused = run(*words, "use pay")
    assert (paused.exit_code, 'asks: "How much?". The next text' in paused.stderr) == (1, True)
    found = rows(*words, "12", "EUR", "Thanks")
    assert [(row["turn"], row["reply"], row.get("asks")) for row in found] == [
        (1, "", [{"choose": ["EUR", "USD"]}]),
        (1, "Paid 12 in EUR", None),
        (2, "First: Thanks", None),
    ]
