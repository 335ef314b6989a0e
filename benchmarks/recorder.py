"""What `CallRecorder` adds to a call of an instant model, and how its table grows."""

import asyncio
import gc
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.checkpoints.graphs import agent, keep_three, on
from tests.postgres import Postgres, find_programs
from threadglass.agent import CallRecorder

from .pages import report

SAID = {"messages": [("user", "My locker is 7731, on the second floor, next to the lifts.")]}
ROUNDS, TURNS = 40, 10
MOST_MS = 2


def configs(records, name):
    return on(f"plain-{name}"), on(f"recorded-{name}") | {"callbacks": [CallRecorder(records)]}


def overhead(label, run, records, *, is_one_thread=False):
    """Rounds of ten turns without it and ten with it, so that neither pays for the other."""
    pairs = []
    for round_ in range(ROUNDS):
        pairs.append([])
        for config in configs(records, label if is_one_thread else f"{label}{round_}"):
            gc.collect()  # Or a full collection can fall on the same side in every round.
            start = time.perf_counter()
            run(config)
            pairs[-1].append((time.perf_counter() - start) * 1000 / TURNS)
    compare(label, pairs)


def compare(label, pairs):
    plain = median(without for without, _ in pairs)
    added = median(with_it - without for without, with_it in pairs)
    detail = f"{added:.2f} ms, on a turn of {plain:.1f} ms"
    report(f"{label}, against {MOST_MS} ms", added / MOST_MS, 1, detail)


def turns_of(graph):
    return lambda config: [graph.invoke(SAID, config) for _ in range(TURNS)]


def on_sqlite(path):
    with SqliteSaver.from_conn_string(path) as saver:
        overhead("SQLite, new threads", turns_of(agent(saver)), path)
        overhead("SQLite, trimmed", turns_of(agent(saver, keep_three)), path)
        overhead("SQLite, records in another file", turns_of(agent(saver)), f"{path}.calls")
        overhead("SQLite, 400 turns", turns_of(agent(saver)), path, is_one_thread=True)


def on_async_sqlite(path):
    async def turns(graph, config):
        for _ in range(TURNS):
            await graph.ainvoke(SAID, config)

    with asyncio.Runner() as runner:
        opening = AsyncSqliteSaver.from_conn_string(path)
        graph = agent(runner.run(opening.__aenter__()))
        overhead("SQLite, async", lambda config: runner.run(turns(graph, config)), path)
        runner.run(opening.__aexit__(None, None, None))


def on_postgres():
    server = Postgres(find_programs())
    server.start()
    try:
        with PostgresSaver.from_conn_string(url := server.new_database()) as saver:
            saver.setup()
            overhead("Postgres", turns_of(agent(saver)), url)
    finally:
        server.stop()


def growth(folder):
    sizes = []
    for turns in (50, 500):
        path = folder / f"{turns}.calls"
        with SqliteSaver.from_conn_string(":memory:") as saver:
            graph, config = agent(saver), configs(path, "")[1]
            for _ in range(turns):
                graph.invoke(SAID, config, durability="exit")
        with closing(sqlite3.connect(path)) as connection:
            [(size,)] = connection.execute("SELECT sum(payload) FROM dbstat")
        sizes.append(size)
    report("Ten times the turns", sizes[1] / sizes[0], 11, f"{sizes[1] / 500:.0f} bytes a turn")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        on_sqlite(f"{data}/sync.db")
        on_async_sqlite(f"{data}/async.db")
        on_postgres()
        growth(Path(data))
