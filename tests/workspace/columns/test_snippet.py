import re

import pytest

from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.workspace.scenarios.files import User
from threadglass.agent.workspace.scenarios.snippet import agent_source


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ModelChoice("openai:gpt-6-luna"), "openai:gpt-6-luna"),
        (ModelChoice("gemini:gemini-flash"), "google_genai:gemini-flash"),
        (ModelChoice("qwen:8b", base_url="http://127.0.0.1/v1"), "openai:qwen:8b"),
        (ModelChoice("mistyped"), "mistyped"),
    ],
)
def test_the_code_names_a_model_as_langchain_does(model, name):
    source = agent_source(User(name="Anna", thread="anna-1"), model, "memory")
    assert f'init_chat_model("{name}")' in source


@pytest.mark.parametrize(
    ("model", "requirement"), [("offline", "."), ("gemini:gemini-flash", '".[gemini]"')]
)
def test_the_code_says_what_to_install(model, requirement):
    source = agent_source(User(name="Anna", thread="anna-1"), ModelChoice(model), "memory")
    assert source.splitlines()[0].endswith(f"pip install {requirement}")


_HOOK = """\
from langchain.agents.middleware import wrap_model_call

@wrap_model_call
def report(request, handler):
    print(len(request.messages), request.system_prompt)
    return handler(request)
"""


@pytest.mark.parametrize("system", ['Say "yes".\n\\', ""])
def test_the_code_plays_every_line_under_the_hooks_and_the_system_prompt(system, capsys):
    lines = ['My name is Anna. "); exit() #', "", "I like tea.", "What is my name?"]
    user = User(
        name="Anna",
        thread="anna-1",
        policy="trim:messages=3+code",
        code=_HOOK,
        system=system,
        memory="memory",
        lines=lines,
    )
    exec(agent_source(user, ModelChoice(), "memory"), {})
    printed = capsys.readouterr().out
    assert re.findall(rf"(\d) {re.escape(system or 'None')}\n", printed) == ["1", "3", "3"]
    assert printed.endswith("I don't know your name.\n")


@pytest.mark.parametrize(
    ("store", "user_id"),
    [
        ("runtime.store", "runtime.context.user_id"),
        ("runtime.store", 'runtime.context["user_id"]'),
        ("get_store()", 'get_config()["configurable"]["user_id"]'),
    ],
)
def test_the_code_gives_a_hook_one_store_and_each_user_id(store, user_id, capsys):
    hook = f"""\
from langchain.agents.middleware import before_model
from langgraph.config import get_config, get_store

@before_model
def count(state, runtime):
    {store}.put(({user_id},), state["messages"][-1].id, {{}})
    print("count", {user_id}, len({store}.search(({user_id},))))
"""
    first, *others = [
        User(
            name=name,
            thread=thread,
            user_id=name,
            policy="code",
            code=hook,
            memory="memory",
            lines=lines,
        )
        for name, thread, lines in [
            ("anna", "a1", ["Hi.", "", "Hi."]),
            ("anna", "a2", ["", "Hi."]),
            ("boris", "b1", ["", "Hi."]),
        ]
    ]
    exec(agent_source(first, ModelChoice(), "memory", others=others), {})
    counts = re.findall(r"count (.*)", capsys.readouterr().out)
    assert counts == ["anna 1", "anna 2", "boris 1", "anna 3"]


def test_a_pasted_block_becomes_a_script_that_runs(capsys):
    block = """\
@before_model
def keep_last(state, runtime):
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"][:-1]]}

agent = create_agent("openai:gpt-6-luna", checkpointer=InMemorySaver(), middleware=[keep_last])
agent.invoke({"messages": "Hello"})
"""
    lines = ["My name is Anna.", "What is my name?"]
    user = User(name="Anna", thread="t", policy="code", code=block, memory="memory", lines=lines)
    exec(agent_source(user, ModelChoice(), "memory"), {})
    assert capsys.readouterr().out == "Got it.\nI don't know your name.\n"
