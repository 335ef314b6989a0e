"""Writing records. `test_call_recorder.py` reads them back, and has Postgres."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing

import ormsgpack
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.middleware.agents import THREAD, Chat, Listener, asking
from threadglass_middleware import CallRecorder
from threadglass_middleware.recorder import databases, writer


@pytest.fixture
def path(tmp_path):
    databases.warn_once.cache_clear()
    return tmp_path / "a.db"


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def recorded(path):
    return b"".join(row for (row,) in query(path, "SELECT content FROM threadglass_recorder"))


def call_count(path):
    return query(path, "SELECT count(*) FROM threadglass_recorder WHERE length(name) > 8")[0][0]


class ToolUser(Listener):
    async def _agenerate(self, messages, *args, **kwargs):
        self.replies = [asking("wait")] if len(messages) == 1 else []
        return self._generate(messages)


def test_no_call_is_dropped_while_blocking_tools_hold_every_thread(path, caplog):
    def wait():
        """Block for a moment."""
        threading.Event().wait(0.005)

    async def everybody():
        async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
            await saver.setup()
            await saver.conn.execute("PRAGMA synchronous=OFF")
            agent = create_agent(ToolUser(), [wait], checkpointer=saver)
            agent = agent.with_config(callbacks=[CallRecorder(path)])
            configs = ({"configurable": {"thread_id": n}} for n in range(500))
            await asyncio.gather(*(agent.ainvoke({"messages": "Go."}, c) for c in configs))
            return call_count(path)

    assert asyncio.run(everybody()) == 1000
    assert not caplog.records


def test_a_deleted_thread_takes_its_records_with_it_and_nothing_else_does(path, saver):
    chat, recording = Chat(saver=saver), [CallRecorder(path)]
    chat.say("My password is hunter2.", callbacks=recording)
    chat.say("My dog is Rex.", "Go on.", thread="boris", callbacks=recording)
    Chat().say("Kept elsewhere.", thread="vera", callbacks=recording)
    newest = "SELECT max(checkpoint_id) FROM checkpoints"
    saver.conn.execute(
        f"DELETE FROM checkpoints WHERE thread_id = 'boris' AND checkpoint_id < ({newest})"
    )
    saver.delete_thread("anna")
    assert b"hunter2" not in recorded(path)
    chat.say("Hello again.", callbacks=recording)
    assert call_count(path) == 4
    assert b"Rex" in recorded(path)
    assert b"elsewhere" in recorded(path)


def test_no_record_arrives_after_an_async_deletion(path):
    async def talk_and_delete():
        async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
            config = THREAD | {"callbacks": [CallRecorder(path)]}
            await Chat(saver=saver).agent.ainvoke(
                {"messages": "hunter2"}, config, durability="exit"
            )
            assert call_count(path) == 1
            await saver.adelete_thread("anna")

    asyncio.run(talk_and_delete())
    assert recorded(path) == b""


def test_a_call_that_waited_for_a_lock_is_not_written_after_its_thread_is_deleted(
    path, saver, monkeypatch
):
    chat, recording = Chat(saver=saver), [CallRecorder(path)]
    chat.say("Hello.", callbacks=recording)
    monkeypatch.setattr(databases, "WAIT_SECONDS", 0.01)

    @wrap_model_call
    def locking(request, handler):
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            return handler(request)

    Chat(locking, saver=saver).say("My password is hunter2.", callbacks=recording)
    saver.delete_thread("anna")
    chat.say("My dog is Rex.", thread="boris", callbacks=recording)
    while writer.writer_for(str(path)).waiting:
        time.sleep(0.01)
    assert call_count(path) == 1
    assert b"hunter2" not in recorded(path)


def test_storage_is_linear_though_every_message_is_built_anew_for_each_call(tmp_path):
    @wrap_model_call
    def rebuild(request, handler):
        return handler(request.override(messages=[type(m)(m.text) for m in request.messages]))

    sizes = []
    for turns in (20, 200):
        recording = [CallRecorder(path := tmp_path / f"{turns}.db")]
        Chat(rebuild).say(*(f"Line {n}." for n in range(turns)), callbacks=recording)
        sizes.append(len(recorded(path)))
    assert sizes[1] < 14 * sizes[0]


class Cipher:
    def encrypt(self, plain):
        return "xor", bytes(byte ^ 90 for byte in plain)

    def decrypt(self, name, hidden):
        return self.encrypt(hidden)[1]


class OwnEncryption(JsonPlusSerializer):
    def dumps_typed(self, value):
        kind, data = super().dumps_typed(value)
        return kind, Cipher().encrypt(data)[1]

    def loads_typed(self, data):
        return super().loads_typed((data[0], Cipher().encrypt(data[1])[1]))


@pytest.mark.parametrize("serde", [EncryptedSerializer(Cipher()), OwnEncryption()])
@pytest.mark.parametrize("is_nested", [False, True])
def test_beside_encrypted_checkpoints_it_writes_nothing_and_warns_once(
    path, saver, serde, is_nested, caplog
):
    saver.serde = serde
    chat = Chat(saver=saver)
    if is_nested:
        builder = StateGraph(MessagesState).add_node(
            "inner", chat.agent.copy({"checkpointer": False})
        )
        chat.agent = builder.add_edge(START, "inner").compile(saver)
    chat.say("My password is hunter2.", "Go on.", callbacks=[CallRecorder(path)])
    assert all(b"hunter2" not in file.read_bytes() for file in path.parent.glob("a.db*"))
    assert ["encrypted" in record.message for record in caplog.records] == [True]


def test_it_has_the_tools_and_the_usage_but_no_key_and_no_artifact(path):
    def find():
        """Search the warehouse."""

    remote = {"type": "mcp", "server_label": "crm", "headers": {"Authorization": "sk-secret"}}
    chat = Chat(tools=[find, remote])
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    chat.model.replies = [
        AIMessage("Hi.", usage_metadata=usage | {"input_token_details": {"cache_read": 7}})
    ]
    call = asking()
    result = ToolMessage("ok", tool_call_id=call.tool_calls[0]["id"], artifact="raw-rows")
    chat.say([("user", "Hello."), call, result], callbacks=[CallRecorder(path)])
    content = recorded(path)
    assert all(part in content for part in (b"Search the warehouse.", b"crm", b"cache_read"))
    assert not any(part in content for part in (b"sk-secret", b"raw-rows"))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("limit", [900, None])
def test_it_has_the_context_limit_of_the_models_profile(path, limit, is_async):
    model = Listener(profile={"max_input_tokens": limit} if limit else None)
    agent = create_agent(model, checkpointer=InMemorySaver())
    arguments = {"messages": "Hello."}, THREAD | {"callbacks": [CallRecorder(path)]}
    asyncio.run(agent.ainvoke(*arguments)) if is_async else agent.invoke(*arguments)
    ((record,),) = query(path, "SELECT content FROM threadglass_recorder WHERE length(name) > 8")
    assert ormsgpack.unpackb(record)["context_limit"] == limit
