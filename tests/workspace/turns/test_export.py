import json
from types import SimpleNamespace

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.models.fake_provider import order_fault
from tests.workspace.turns.chat import (
    ANSWER,
    ASK_NAME,
    ASK_ORDER,
    NAME,
    THREAD,
    exported,
    new_visitor,
    said,
    say,
    view,
)
from threadglass.agent.inspection.exports import thread_json
from threadglass.agent.inspection.readers import DirectReader
from threadglass.agent.middleware.values import Message
from threadglass.agent.models.offline.model import OfflineChatModel
from threadglass.agent.workspace.database.base import connect_database
from threadglass.agent.workspace.turns.workspace import Workspace, workspace_file


def test_a_workspace_opens_in_the_stock_saver_and_holds_nobody_else(any_host, tmp_path):
    visitor, other = new_visitor(), new_visitor()
    say(visitor.home, NAME, ASK_ORDER, policy="summarize:messages=5,keep=3")
    say(visitor.home, "I am in memory.", memory="memory")
    say(other.home, "My name is Boris.")
    content = workspace_file(visitor.home)
    assert b"Boris" not in content
    assert visitor.id.encode() not in content

    path = tmp_path / "export.db"
    path.write_bytes(content)
    opened = Workspace(connect_database(str(path)))
    assert view(opened).steps == view(visitor.home).steps
    assert said(opened, "anna-2") == ["I am in memory."]

    with SqliteSaver.from_conn_string(str(path)) as saver:
        threads = {row.config["configurable"]["thread_id"] for row in saver.list(None)}
        agent = create_agent(OfflineChatModel(), checkpointer=saver)
        result = agent.invoke({"messages": ASK_NAME}, {"configurable": {"thread_id": THREAD}})
    assert (threads, result["messages"][-1].text) == ({THREAD, "anna-2"}, ANSWER)


def test_a_thread_as_openai_json(sqlite_workspace):
    say(sqlite_workspace, "Где заказ 1042?")
    text = exported(sqlite_workspace).decode()
    question, call, result, answer = messages = json.loads(text)["messages"]

    assert "Где заказ" in text
    assert question == {"role": "user", "content": "Где заказ 1042?"}
    assert call["tool_calls"][0]["function"] == {
        "name": "order_status",
        "arguments": '{"order_id":"1042"}',
    }
    assert (result["role"], answer["role"], order_fault(messages)) == ("tool", "assistant", None)


def test_half_an_emoji_survives_the_export():
    step = SimpleNamespace(after=[Message("1", "user", "cut \ud83d")])
    branch = SimpleNamespace(read=lambda _history: [step])
    text = thread_json(DirectReader(None), branch, all_said=False).decode()
    assert json.loads(text)["messages"][0]["content"] == "cut \ud83d"
