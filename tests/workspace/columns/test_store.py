"""Memory across threads: the Store that a column's hooks get."""

import pytest

from tests.workspace.turns.chat import ANSWER, ASK_NAME, NAME, PATIENCE
from threadglass.agent.demo.agent import DemoAgent
from threadglass.agent.models.providers import ModelChoice
from threadglass.agent.policies.spec import parse_policy
from threadglass.agent.workspace.columns import layout
from threadglass.agent.workspace.columns.workbench import Column, Workbench, load_workbench
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.database.sqlite import InProcessDatabase
from threadglass.agent.workspace.turns.request import Request
from threadglass.agent.workspace.turns.sending import send
from threadglass.agent.workspace.turns.turns import reply_of, run_turn
from threadglass.agent.workspace.turns.workspace import Workspace

OFFLINE = ModelChoice()
NOTES = """
from langchain.agents.middleware import wrap_model_call
from langchain.messages import HumanMessage

@wrap_model_call
def notes(request, handler):
    store, said = request.runtime.store, request.messages[-1].text
    namespace = ("users", request.runtime.context.user_id)
    item = store.get(namespace, "notes")
    known = item.value["said"] if item else []
    if not said.endswith("?"):
        store.put(namespace, "notes", {"said": known + [said]})
    told = [HumanMessage(text) for text in known]
    return handler(request.override(messages=told + request.messages))
"""


def lay_out(workspace, code=NOTES, language="en", **fields):
    users = [("Anna", "anna-1"), ("Анна", "anna-2"), ("Boris", "boris-1")]
    columns = [
        Column(name=name, thread=thread, key=thread, policy="code", code=code, **fields)
        for name, thread in users
    ]
    layout.lay_out(workspace, Workbench(columns=columns, language=language))
    return workspace


@pytest.fixture
def workspace(tmp_path):
    return lay_out(Workspace(connect_database(str(tmp_path / "a.db"))))


def last_steps(workspace, key):
    assert workspace.queue.wait(PATIENCE)
    column = load_workbench(workspace).column(key)
    memory = workspace.memory(column.memory)
    turn = memory.ledger.last_turn(column.thread)
    assert not turn.problem
    return memory.steps(column.thread, turn)


def say(workspace, key, text):
    workbench = load_workbench(workspace)
    send(workspace, workbench.request(workbench.column(key), text, OFFLINE))
    return reply_of(last_steps(workspace, key)).text


@pytest.mark.parametrize("memory", ["sqlite", "memory", "none"])
def test_anna_is_known_in_a_new_thread_after_a_restart_and_boris_is_not_told(workspace, memory):
    lay_out(workspace, memory=memory)
    say(workspace, "anna-1", NAME)
    [write] = [write for step in last_steps(workspace, "anna-1") for write in step.store_writes]
    assert (write.namespace, write.before, write.after) == ("users.anna", None, {"said": [NAME]})
    workspace.restart()
    assert say(workspace, "anna-2", ASK_NAME) == ANSWER
    assert "Anna" not in say(workspace, "boris-1", ASK_NAME)


def test_a_request_carries_its_user_in_a_workspace_without_a_file():
    workspace, agent = Workspace(InProcessDatabase()), DemoAgent(parse_policy("code", code=NOTES))
    run_turn(workspace, Request("one", NAME, agent, user_id="u7"))
    turn = run_turn(workspace, Request("two", ASK_NAME, agent, user_id="u7"))
    assert reply_of(workspace.memory().steps("two", turn)).text == ANSWER
    assert [str(item) for item in workspace.store_log.items()] == ["users.u7/notes"]
    assert workspace.memory().history().configurable("two") == {"user_id": "u7"}


def test_a_russian_conversation_is_sent_the_russian_prompt(workspace):
    say(lay_out(workspace, language="ru"), "anna-1", NAME)
    [call] = [call for step in last_steps(workspace, "anna-1") for call in step.calls or ()]
    assert call.sent[0].text.startswith("Отвечай")
