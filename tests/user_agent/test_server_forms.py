"""What `--agent` does with the forms of `langgraph dev`, where there is no reply to compare."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.cli.commands import fields, rows, run
from tests.user_agent.projects import write
from tests.user_agent.test_columns import answer, reload, replies, workspace  # noqa: F401
from tests.user_agent.test_columns import say as send
from tests.user_agent.test_say import refusal, say
from threadglass.agent import settings
from threadglass.agent.problems import Problem
from threadglass.agent.user_agent import loading
from threadglass.agent.user_agent.store import empty_store, recorded_writes
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.workspace import Workspace

PROJECTS = Path(__file__).parent / "server_projects"
HEAD = """
import asyncio, os, sys
from typing_extensions import TypedDict
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime
from shop_model import Model

def graph_of(node, state=MessagesState, **options):
    return StateGraph(state, **options).add_node("node", node).add_edge(START, "node")

def saying(text):
    return graph_of(lambda state: {"messages": [AIMessage(text)]})
"""
FIRST_LINE = HEAD.count("\n")


def write_project(folder, code, files=(), **config):
    config = {"graphs": {"shop": "./app.py:agent"}, **config}
    write(folder, {"app.py": HEAD + code, "langgraph.json": json.dumps(config), **dict(files)})


def notes():
    result = run("say", "--db", "t.db", "--thread", "t", "--agent", "langgraph.json", "hello")
    assert result.exit_code == 0, result.stderr
    return result.stderr


def test_a_python_file_may_name_a_factory_with_a_runtime_too(project):
    code = """
def agent(anything, runtime: ServerRuntime):
    tier = runtime.execution_runtime.context["user_id"] + anything["configurable"]["thread_id"]
    return graph_of(lambda state, runtime: {"messages": [AIMessage(tier + runtime.server_info.graph_id)]})"""
    write_project(project, code)
    assert say("one") == ["annaannaagent"]


def test_a_write_through_the_factorys_store_is_recorded_at_its_node(workspace, project):
    code = """
def agent(runtime: ServerRuntime):
    return graph_of(lambda state: runtime.store.put(("notes",), "last", {"text": "one"}))"""
    write_project(project, code)
    send(workspace, "anna-1", "one")
    assert [(write.node, write.key) for write in recorded_writes(workspace)] == [("node", "last")]


@pytest.mark.parametrize(("agent", "name"), [("langgraph.json", "file"), ("app.py:agent", "shell")])
def test_which_value_of_a_variable_wins(project, monkeypatch, agent, name):
    monkeypatch.setenv("SHOP_NAME", "shell")
    write_project(
        project, "agent = saying(os.environ['SHOP_NAME'])", {".env": "SHOP_NAME=file"}, env=".env"
    )
    assert say("one", agent=agent) == [name]


def test_each_load_starts_from_the_shells_values_and_a_failed_one_changes_none(
    project, monkeypatch
):
    monkeypatch.setenv("SHOP_NAME", "shell")
    write_project(
        project, "agent = saying('')", {".env": "SHOP_NAME=${SHOP_NAME}+file"}, env=".env"
    )
    loading.reload("langgraph.json")
    loading.reload("langgraph.json")
    assert os.environ["SHOP_NAME"] == "shell+file"
    write_project(project, "1 / 0", env={"SHOP_NAME": "broken"})
    with pytest.raises(Problem, match="ZeroDivisionError"):
        loading.reload("langgraph.json")
    assert os.environ["SHOP_NAME"] == "shell+file"
    write_project(project, "agent = saying('')")
    loading.reload("langgraph.json")
    assert os.environ["SHOP_NAME"] == "shell"


@pytest.mark.parametrize("agent", ["langgraph.json", "app.py:agent"])
@pytest.mark.parametrize("code", ["", "import dotenv; dotenv.load_dotenv('.env', override=True)"])
def test_a_project_cannot_change_our_settings(project, agent, code):
    variables = {".env": "THREADGLASS_LOCAL=0\nTHREADGLASS_DB=theirs.db"}
    write_project(project, f"{code}\nagent = saying('')", variables, env=".env")
    [note] = loading.reload(agent).project.notes
    assert "THREADGLASS_LOCAL, THREADGLASS_DB" in str(note)
    assert (settings.is_local(), settings.opened_database()) == (True, None)


def test_a_value_from_the_config_is_hidden_in_an_error(project):
    code = "agent = graph_of(lambda state: int(os.environ['SHOP_KEY']))"
    write_project(project, code, env={"SHOP_KEY": "hunter2-hunter2"})
    said = refusal("langgraph.json")
    assert ("'[key]'" in said, "hunter2" in said) == (True, False)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"env": "keys.env"}, "keys.env, which does not exist"),
        ({}, ".env is not read"),
        ({"env": ".env", "auth": {"path": "./auth.py:auth"}}, "langgraph.json: auth.path."),
    ],
)
def test_a_setting_that_has_no_effect_is_named(project, config, said):
    write_project(project, "agent = saying('')", {".env": ""}, **config)
    assert said in notes()


@pytest.mark.parametrize(
    ("store", "said"),
    [
        ({"index": {"dims": 3}}, "must look like"),
        ({"index": {"embed": "a:b", "fields": "text"}}, "must look like"),
        ("postgres", "must look like"),
        ({"index": {"embed": "./absent.py:embed"}}, "There is no file"),
        ({"index": {"embed": "./app.py:embed"}}, "defines no “embed”"),
        ({"index": {"embed": "nobody:model"}}, "nobody"),
        ({"path": "./app.py:agent"}, "gives a StateGraph, not a Store"),
    ],
)
def test_a_store_that_cannot_be_made_is_refused(project, store, said):
    write_project(project, "agent = saying('')", store=store)
    assert said in refusal("langgraph.json")


def test_the_index_works_on_postgres(project, postgres_url):
    shutil.copytree(PROJECTS / "src_layout", project, dirs_exist_ok=True)
    options = {"agent": "langgraph.json:by_file", "db": postgres_url}
    say("secret dog", "a pizza", "a dog", "a dog", **options)
    assert say("pet?", **options) == ["a dog 1.0, a pizza 0.0"]


SEARCH = """
batches = []
def embed(texts):
    batches.append(len(texts))
    return [[text.count("y"), 1.0] for text in texts]
def node(state, runtime):
    text = state["messages"][-1].text
    runtime.store.put(("lines",), text, {"text": text})
    batches.clear()
    found = runtime.store.search(("lines",), query="yy")
    return {"messages": [AIMessage(f"{[item.key for item in found]} {batches}")]}
agent = graph_of(node)"""
INDEX = {"index": {"embed": "./app.py:embed"}}


def test_an_index_covers_older_items_and_embeds_each_text_once(project):
    write_project(project, SEARCH)
    assert say("a", "yy", agent="langgraph.json")[-1] == "['a', 'yy'] []"
    write_project(project, SEARCH, store=INDEX)
    assert say("y", "b", agent="langgraph.json") == [
        "['yy', 'y', 'a'] [3, 1]",
        "['yy', 'y', 'a', 'b'] [1, 1]",
    ]


def test_an_emptied_store_forgets_the_order_of_its_items(workspace, project, monkeypatch):
    write_project(project, SEARCH)
    monkeypatch.setenv("THREADGLASS_AGENT", str(project / "langgraph.json"))
    send(workspace, "anna-1", "a", "b")
    empty_store(workspace)
    send(workspace, "anna-1", "b", "a")
    assert replies(workspace, "anna-1")[-1] == "['b', 'a'] []"


def test_a_search_by_meaning_that_would_block_the_event_loop_fails(project):
    write_project(project, SEARCH.replace("def node", "async def node"), store=INDEX)
    assert "Await its async form" in refusal("langgraph.json")


TWO_FIELDS = """
class Input(TypedDict):
    topic: str
    tone: str | None
class State(Input, MessagesState): ...
def node(state):
    open("ran", "w").close()
    return {"messages": [AIMessage(f"{state['topic']} {state['tone']}")]}
agent = graph_of(node, State, input_schema=Input)"""


def test_the_context_settles_which_of_two_text_fields_gets_the_text(project):
    write_project(project, TWO_FIELDS)
    assert "several text fields: topic, tone" in refusal("app.py:agent")
    both = '{"tone": "dry", "topic": "cats"}'
    assert "no place for the text" in refusal("app.py:agent", "--context", both)
    assert not (project / "ran").exists()
    assert say("cats", "dogs", options=("--context", '{"tone": "dry"}')) == ["cats dry", "dogs dry"]


@pytest.mark.parametrize(
    "code",
    [
        "agent = graph_of(print, input_schema=TypedDict('Input', {'order': int}))",
        "agent = graph_of(print, dict)",
        "@entrypoint()\ndef agent(inputs: dict):\n    return inputs",
        "@entrypoint()\ndef agent(number: int):\n    return number",
        "@entrypoint()\ndef agent(topics: list[str]):\n    return topics",
    ],
)
def test_an_input_with_no_place_for_the_text_is_refused(project, code):
    write_project(project, code)
    assert "no place for the text" in refusal("app.py:agent")


@pytest.mark.parametrize(
    ("code", "reply"),
    [
        (
            "agent = graph_of(lambda state: {'b': state['a'] + '!'}, TypedDict('S', {'a': str, 'b': str}), input_schema=TypedDict('I', {'a': str}))",
            "one!",
        ),
        (
            "agent = graph_of(lambda state: {'size': len(state['a'])}, TypedDict('S', {'a': str, 'size': int}))",
            '{"a": "one", "size": 3}',
        ),
        (
            "agent = graph_of(lambda state: {'a': state['a'] * 2}, TypedDict('S', {'a': str}))",
            "oneone",
        ),
        ("@entrypoint()\ndef agent(text: str):\n    return [len(text)]", "[3]"),
        ("@entrypoint()\ndef agent(text: str):\n    return None", ""),
    ],
)
def test_the_reply_of_a_graph_without_messages_is_its_output(project, code, reply):
    write_project(project, code)
    assert say("one") == [reply]


def test_the_call_behind_an_output_counts_as_the_one_that_answered(project):
    code = "@entrypoint()\ndef agent(text: str):\n    return Model().invoke(text).text"
    write_project(project, code)
    (row,) = rows("say", "--db", "t.db", "--thread", "t", "--agent", "app.py:agent", "order 1042")
    assert (row["reply"], row["tokens_sent"] > 0) == ("First: order 1042", True)
    (step,) = Workspace(connect_database("t.db")).memory().history().steps("t")
    assert [call.purpose for call in step.calls] == ["reply"]


def test_what_an_entrypoint_drops_is_traced(project):
    code = """
@task
def answer(messages):
    return Model().invoke(messages)
@entrypoint()
def agent(messages, *, previous=None):
    messages = [*(previous or [])[-1:], *messages]
    reply = answer(messages).result()
    return entrypoint.final(value=reply.text, save=[*messages, AIMessage("Noted")])"""
    write_project(project, code)
    assert say("order 1042", "two") == ["First: order 1042", "First: Noted"]
    (row,) = rows("trace", "t.db", "1042")
    assert fields(row, "status turn node sent") == ("lost", 2, "agent", False)


def test_an_entrypoint_pauses_resumes_and_reloads(workspace, project):
    code = "@entrypoint()\ndef agent(text: str):\n    return text + interrupt('And?')"
    write_project(project, code)
    send(workspace, "anna-1", "one")
    assert answer(workspace, "anna-1", "!").asked[0][1] == "And?"
    assert replies(workspace, "anna-1") == ["one!"]
    write_project(project, code.replace("interrupt('And?')", "'.'"))
    (new, _), *_ = (column for column in reload(workspace) if not column[1])
    assert replies(workspace, new) == ["one."]


@pytest.mark.parametrize(
    "code",
    [
        "async def node(state): sys.exit('No key')\nagent = graph_of(node)",
        "async def node(state): sys.exit('No key')\nasync def slow(state): await asyncio.sleep(600)\nagent = graph_of(node).add_node(slow).add_edge(START, 'slow')",
        "async def leave(): sys.exit('No key')\nasync def node(state): await asyncio.gather(leave())\nagent = graph_of(graph_of(node).compile())",
        "async def leave(): sys.exit('No key')\n@entrypoint()\nasync def agent(text: str): await task(leave)()",
    ],
)
def test_an_exit_in_async_code_fails_only_its_turn(workspace, project, code):
    write_project(project, code)
    for thread in ("anna-1", "phone-1"):
        send(workspace, thread, "one")
        problem = Problem.from_data(workspace.memory().ledger.last_turn(thread).problem)
        assert str(problem).endswith(f"app.py, line {FIRST_LINE}: SystemExit: No key")
    write_project(project, "async def agent(): return saying('Mended')")
    threads = [thread for thread, is_old in reload(workspace) if not is_old]
    assert [replies(workspace, thread) for thread in threads] == [["Mended"], ["Mended"]]
