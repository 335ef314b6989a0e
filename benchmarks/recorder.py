"""What `CallRecorder` adds to a call of an instant model, and how its table grows.

Usage: python -m benchmarks.recorder [POSTGRES_URL]

With the URL of a scratch database, Postgres is measured too. The threads are left in it.
"""

import asyncio
import gc
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from threadglass.agent import CallRecorder

from .pages import report

SAID = {"messages": [("user", "My locker is 7731, on the second floor, next to the lifts.")]}
ROUNDS = 40
TURNS = 10
TARGET_MS = 2
TARGET_GROWTH = 11
"""Ten times the turns may take this many times the room."""


class InstantModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "instant"

    def _generate(self, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("ok"))])


@before_model
def keep_three(state, _runtime):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-3]]}


def agent(saver, *middleware):
    return create_agent(InstantModel(), middleware=middleware, checkpointer=saver)


def new_thread(*callbacks):
    return {"configurable": {"thread_id": uuid4().hex}, "callbacks": list(callbacks)}


def milliseconds_a_turn(run_turns, config):
    gc.collect()  # Otherwise a full collection can fall on the same side in every round.
    start = time.perf_counter()
    run_turns(config)
    return (time.perf_counter() - start) * 1000 / TURNS


def overhead(label, run_turns, records, *, is_one_thread=False):
    """Alternate rounds without the recorder and with it, so that both meet the same load."""
    plain_times, added_times = [], []
    for number in range(ROUNDS):
        if number == 0 or not is_one_thread:
            plain, recorded = new_thread(), new_thread(CallRecorder(records))
        plain_times.append(milliseconds_a_turn(run_turns, plain))
        added_times.append(milliseconds_a_turn(run_turns, recorded) - plain_times[-1])
    detail = f"a turn without it takes {median(plain_times):.1f} ms"
    report(label, median(added_times), TARGET_MS, detail, unit=" ms")


def turns_of(graph):
    def run_turns(config):
        for _ in range(TURNS):
            graph.invoke(SAID, config)

    return run_turns


def on_sqlite(path):
    with SqliteSaver.from_conn_string(path) as saver:
        overhead("SQLite, new threads", turns_of(agent(saver)), path)
        overhead("SQLite, trimmed", turns_of(agent(saver, keep_three)), path)
        overhead("SQLite, records in another file", turns_of(agent(saver)), f"{path}.calls")
        overhead("SQLite, 400 turns", turns_of(agent(saver)), path, is_one_thread=True)


def on_async_sqlite(path):
    async def run_turns(graph, config):
        for _ in range(TURNS):
            await graph.ainvoke(SAID, config)

    with asyncio.Runner() as runner:
        connection = AsyncSqliteSaver.from_conn_string(path)
        graph = agent(runner.run(connection.__aenter__()))
        overhead("SQLite, async", lambda config: runner.run(run_turns(graph, config)), path)
        runner.run(connection.__aexit__(None, None, None))


def on_postgres(url):
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        overhead("Postgres", turns_of(agent(saver)), url)


def bytes_after(turns, folder):
    path = folder / f"{turns}.calls"
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = agent(saver)
        config = {"configurable": {"thread_id": "recorded-"}, "callbacks": [CallRecorder(path)]}
        for _ in range(turns):
            graph.invoke(SAID, config, durability="exit")
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT sum(payload) FROM dbstat").fetchone()[0]


def growth(folder):
    short, long = bytes_after(50, folder), bytes_after(500, folder)
    report("Ten times the turns", long / short, TARGET_GROWTH, f"{long / 500:.0f} bytes a turn")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        on_sqlite(f"{data}/sync.db")
        on_async_sqlite(f"{data}/async.db")
        if len(sys.argv) > 1:
            on_postgres(sys.argv[1])
        growth(Path(data))
