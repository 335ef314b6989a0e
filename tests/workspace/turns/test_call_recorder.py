import asyncio
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import ormsgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents.middleware import dynamic_prompt
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from harness.server import free_port
from tests.checkpoints.graphs import Model, agent, alter, chain, keep_three, look, on, saver_of
from tests.checkpoints.other_agents import ASKED, TOLD, clearing, play
from tests.cli.commands import fields, rows, run
from tests.middleware.agents import Chat
from threadglass.agent import CallRecorder
from threadglass.agent.checkpoints.decode import DataOnlySerializer
from threadglass.agent.checkpoints.external.database import is_ours_or_new, open_database
from threadglass.agent.checkpoints.recorded import RecordedCalls, Span
from threadglass.agent.middleware.recorder import databases, writer
from threadglass.agent.middleware.recorder.table import (
    SCHEMA,
    TABLE,
    PackedCall,
    RecordedCall,
    copy_calls,
    write_call,
)
from threadglass.agent.middleware.sql import sqlite_sql


@pytest.fixture
def path(tmp_path):
    databases.warn_once.cache_clear()
    return tmp_path / "a.db"


@pytest.fixture
def saver(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver


def sent(db, *options):
    calls = (call for row in rows("steps", db, *options) for call in row["calls"] or ())
    return [[message["text"] for message in call["sent"]] for call in calls]


def test_steps_shows_each_real_request(saver, path):
    play(*clearing(saver), CallRecorder(path))
    assert sent(path)[1][2:] == ["[cleared]", "nothing"]
    assert "not sent as stored: tool: Locker: 7731" in run("steps", path).stdout
    assert not is_ours_or_new(str(path))  # Or `serve --db` would write its workspace there.


def test_on_postgres(postgres_url, request):
    with saver_of("postgres", request) as saver:
        play(agent(saver), ["один", "two"], CallRecorder(postgres_url))
    assert sent(postgres_url) == [["один"], ["один", "ok", "two"]]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_async_conversations_at_once(kind, path, request):
    db = str(path) if kind == "sqlite" else request.getfixturevalue("postgres_url")

    async def talk(graph, thread):
        for turn in range(3):
            config = on(thread) | {"callbacks": [CallRecorder(db)]}
            await graph.ainvoke({"messages": [("user", f"{thread}{turn}")]}, config)

    async def everybody():
        savers = AsyncSqliteSaver if kind == "sqlite" else AsyncPostgresSaver
        async with savers.from_conn_string(db) as saver:
            await saver.setup()
            await asyncio.gather(*(talk(agent(saver), thread) for thread in "abcd"))

    asyncio.run(everybody())
    for thread in "abcd":
        assert sent(db, "--thread", thread)[2][::2] == [f"{thread}{turn}" for turn in range(3)]


def test_one_recorder_for_many_threads_at_once(saver, path):
    graph, recorder = agent(saver), CallRecorder(path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: play(graph, [f"{n}"] * 5, recorder, thread=n), range(8)))
    assert sorted(map(set, sent(path)), key=sorted) == [
        said for n in range(8) for said in ({f"{n}"}, *[{f"{n}", "ok"}] * 4)
    ]


def test_a_subgraphs_calls_show_in_its_steps_and_in_its_parents(saver, path):
    play(chain(saver, inner=agent(None, keep_three)), [TOLD, "two", ASKED], CallRecorder(path))
    (row,) = rows("trace", path, "7731")
    assert fields(row, "status sent reason") == ("hidden", False, "trimmed")
    assert row["inner_loss"] == {"node": "keep_three.before_model", "turn": 3}
    with open_database(str(path)) as history:
        last = history.steps("t", history.subgraphs("t")[-1])[-1]
    assert [message.text for message in last.calls[0].sent] == ["two", "ok", ASKED]


def test_records_in_another_file(saver, path):
    play(agent(saver), ["one"], CallRecorder(calls := path.with_name("calls.db")))
    assert (sent(path), sent(path, "--calls", calls)) == ([], [["one"]])
    assert "only the records" in run("steps", calls).stderr
    assert "no records of CallRecorder" in run("audit", path, "--calls", path).stderr


@pytest.mark.parametrize("name", ["a.db", "calls.db"])
def test_the_file_is_whole_once_the_checkpointer_has_closed(path, name):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        play(agent(saver), ["one"] * 15, CallRecorder(path.with_name(name)))
    assert {file.name for file in path.parent.iterdir()} == {"a.db", name}


def test_steps_shows_the_tools_and_the_usage(saver, path):
    chat = Chat(saver=saver, tools=[look])
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    chat.model.replies = [AIMessage("Hi.", usage_metadata=usage)]
    chat.say("Hello.", callbacks=[CallRecorder(path)])
    (call,) = rows("steps", path)[-1]["calls"]
    assert [tool["function"]["description"] for tool in call["tools"]] == [look.__doc__]
    assert call["usage"] == usage


def test_on_postgres_a_deleted_thread_takes_its_records_with_it(postgres_url, request):
    with saver_of("postgres", request) as saver:
        for thread in "ab":
            play(agent(saver), ["one", "two"], CallRecorder(postgres_url), thread=thread)
        saver.delete_thread("a")
        threads = saver.conn.execute(f"SELECT DISTINCT thread FROM {TABLE}").fetchall()
        assert threads == [{"thread": "b"}]
        saver.conn.execute(f"DROP TABLE {TABLE}")
        saver.delete_thread("b")
        assert saver.get(on("b")) is None


@pytest.mark.parametrize(
    "erase", [Path.unlink, lambda calls: alter(calls, f"DELETE FROM {TABLE}")], ids=["file", "rows"]
)
def test_records_erased_between_runs(saver, path, erase, caplog):
    recorder = CallRecorder(calls := path.with_name("calls.db"))
    play(agent(saver), ["one", "two"], recorder)
    erase(calls)
    play(agent(saver), ["three"], recorder)
    assert sent(path, "--calls", calls) == [["one", "ok", "two", "ok", "three"]]
    assert not caplog.records


@pytest.mark.parametrize(
    "ending",
    [
        "[graph.invoke(said, config) for _ in range(15)]; os._exit(0)",
        "asyncio.run(turns()); os._exit(0)",
        "asyncio.new_event_loop().run_until_complete(turns())",
    ],
)
def test_a_program_that_ends_at_once_loses_nothing(path, ending):
    program = f"""
import asyncio, os
from threadglass.agent import CallRecorder
from tests.checkpoints.graphs import InMemorySaver, SqliteSaver, agent, on, sqlite3
said, config = {{"messages": ["hi"]}}, on() | {{"callbacks": [CallRecorder({str(path)!r})]}}
graph = agent(SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)))
async def turns():
    graph = agent(InMemorySaver())
    for _ in range(15):
        await graph.ainvoke(said, config)
{ending}"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[3])
    assert alter(path, f"SELECT count(*) FROM {TABLE} WHERE length(name) > 8") == [(15,)]


@pytest.mark.parametrize(
    "place",
    ["missing/calls.db", ".", "notes.txt", "postgresql://me:secret@127.0.0.1:PORT/none", "a\0"],
)
def test_a_place_that_cannot_be_written_is_logged_once(place, path, monkeypatch, caplog):
    monkeypatch.chdir(path.parent)
    path.with_name("notes.txt").write_text("Not a database. " * 20)
    graph = agent(InMemorySaver())
    play(graph, ["one", "two"], recorder := CallRecorder(place.replace("PORT", f"{free_port()}")))
    writer.writer_for(recorder._location).waiting.clear()
    assert len(graph.get_state(on()).values["messages"]) == 4
    assert [record.message[:26] for record in caplog.records] == ["CallRecorder cannot write."]
    assert "secret" not in caplog.text


def test_calls_wait_while_the_file_is_locked(saver, path, monkeypatch):
    monkeypatch.setattr(databases, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(writer, "RETRY_SECONDS", 0.01)
    recorder = CallRecorder(calls := path.with_name("calls.db"))
    with closing(sqlite3.connect(calls)) as other:
        other.execute("BEGIN EXCLUSIVE")
        play(agent(saver), ["one"], recorder)
    play(agent(saver), ["two"], recorder)
    while writer.writer_for(str(calls)).waiting:
        time.sleep(0.01)
    assert sent(path, "--calls", calls) == [["one"], ["one", "ok", "two"]]


def test_odd_messages_and_calls_outside_a_thread(saver, path, caplog):
    config = {"callbacks": [CallRecorder(path)]}
    Model().invoke("alone", config)
    agent(None).invoke({"messages": [("user", "no thread")]}, config)
    odd = HumanMessage("a\0\ud800", additional_kwargs={"big": 2**80, "thing": object()})
    graph = chain(saver, answer=lambda _: {"messages": [Model().invoke([odd])]})
    graph.invoke({"messages": []}, on(7) | config)
    assert [texts[0][:2] for texts in sent(path)] == ["a\0"]
    assert len(caplog.records) == 1


def test_storage_is_linear_though_the_prompt_changes_at_each_call(tmp_path):
    prompt = dynamic_prompt(lambda request: f"It is {len(request.messages)} o'clock.")
    sizes = []
    for turns in (20, 200):
        path = tmp_path / f"{turns}.db"
        play(
            agent(InMemorySaver(), prompt), ["hello"] * turns, CallRecorder(path), durability="exit"
        )
        sizes += alter(path, f"SELECT sum(length(content)) FROM {TABLE}")[0]
    assert sizes[1] < 14 * sizes[0]  # Ids are random. Whole requests would take 95 times as much.


@given(st.lists(st.lists(st.integers(0, 30), max_size=120), max_size=5))
def test_any_requests_read_back_as_they_were(requests):
    with closing(sqlite3.connect(":memory:")) as connection:
        sql = sqlite_sql(connection, nullcontext())
        sql(f"CREATE TABLE {SCHEMA}")
        for at, numbers in enumerate(requests):
            said = [HumanMessage(f"{n}", id=None) for n in numbers]
            call = RecordedCall("t", {"": "c"}, at.to_bytes(12), "reply", "m", "", said, [])
            write_call(sql, PackedCall(call))
        copy_calls(sql, "t", sql, "copy", {"c"})
        for thread in ("t", "copy"):
            records = RecordedCalls(sql).read(Span(thread), DataOnlySerializer(), lambda _: [])
            calls = [record.value for record in records]
            assert [[int(message.text) for message in call.sent] for call in calls] == requests


def test_damaged_records_are_unknown_and_newer_ones_are_refused(saver, path):
    play(agent(saver), [TOLD], CallRecorder(path))
    [(name,)] = alter(path, f"SELECT name FROM {TABLE} WHERE instr(content, CAST('7731' AS BLOB))")
    alter(path, f"UPDATE {TABLE} SET content = ? WHERE name = ?", ormsgpack.packb([name] * 2), name)
    assert fields(rows("trace", path, "7731")[0], "status sent") == ("present", None)
    alter(path, f"UPDATE {TABLE} SET format = 3")
    assert "A newer Threadglass" in run("trace", path, "7731").stderr


def test_records_of_format_1_are_read():
    """That file must never be written again."""
    path = Path(__file__).parents[1] / "database" / "recorder-format-1.db"
    assert [len(texts) for texts in sent(path)] == [1, 4, 6, 8, 10, 12, 14]
    assert sent(path)[-1][2:6] == ["[cleared]", "nothing", "ok", ASKED]


def test_a_thread_with_records_of_format_1_goes_on(path):
    shutil.copy(Path(__file__).parents[1] / "database" / "recorder-format-1.db", path)
    with SqliteSaver.from_conn_string(str(path)) as saver:
        play(agent(saver), ["more"], CallRecorder(path))
        assert [len(texts) for texts in sent(path)] == [1, 4, 6, 8, 10, 12, 14, 16]
        saver.delete_thread("t")
    assert alter(path, f"SELECT count(*) FROM {TABLE}") == [(0,)]


def test_it_outlives_a_restart_of_postgres(saver, path, postgres, postgres_url):
    play(agent(saver), ["one"], CallRecorder(postgres_url))
    postgres.stop()
    postgres.start()
    play(agent(saver), ["two"], CallRecorder(postgres_url))
    assert sent(path, "--calls", postgres_url) == [["one"], ["one", "ok", "two"]]


def test_records_of_format_1_are_found_under_an_empty_thread_id(path):
    shutil.copy(Path(__file__).parents[1] / "database" / "recorder-format-1.db", path)
    for table, column in [("checkpoints", "thread_id"), ("writes", "thread_id"), (TABLE, "thread")]:
        alter(path, f"UPDATE {table} SET {column} = ''")
    assert len(sent(path)) == 7
