"""How fast a long thread is read: `python -m benchmarks.history [TURNS]`, by default 500.

Each reader is compared with `list(get_state_history())` on the same untrimmed thread, in one run
of about three minutes. A reader's figures are the median of three. It fails if a ratio
misses its target.
"""

import resource
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.sqlite import SqliteSaver

from threadglass.agent.analysis.audit.losses import audit_thread
from threadglass.agent.analysis.trace import trace_thread
from threadglass.agent.checkpoints.diff import changes
from threadglass.agent.checkpoints.external.database import open_database
from threadglass.agent.inspection.database import list_threads
from threadglass.agent.inspection.thread import (
    Branch,
    OverviewQuery,
    nearby_steps,
    newest_step,
    read_overview,
)
from threadglass.agent.middleware import tokens

THREAD = "long"
CONFIG: Any = {"configurable": {"thread_id": THREAD}}
ROUNDS = 3


class Cost(NamedTuple):
    cpu_seconds: float
    seconds: float
    megabytes: float
    """How far the process's peak memory rose."""
    peak_megabytes: float
    """The whole peak, with Python, the libraries and the vocabulary."""


def stock_agent(connection: sqlite3.Connection) -> Any:
    replies = (f"Noted: parcel {turn} is on its way to you." for turn in count())
    model = GenericFakeChatModel(messages=replies)
    return create_agent(model, checkpointer=SqliteSaver(connection))


def write_thread(path: str, turns: int) -> None:
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous=OFF")
        agent = stock_agent(connection)
        for turn in range(turns):
            agent.invoke(
                {"messages": f"Where is parcel {turn}? My order is {1042 + turn}."}, CONFIG
            )


def state_history(path: str) -> None:
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        assert list(stock_agent(connection).get_state_history(CONFIG))


def first_view(path: str) -> None:
    """Read what Inspect shows first: the thread list and the newest step."""
    with open_database(path) as history:
        assert list_threads(history).heads
        assert newest_step(history, THREAD)


def whole_page(path: str) -> None:
    """Read the rest of the page too. The audit and the timeline each take every step."""
    first_view(path)
    with open_database(path) as history:
        audit_thread(history, THREAD)
        overview = read_overview(history, OverviewQuery(Branch(THREAD)))
        assert overview
        assert nearby_steps(history, overview.branch, overview.landmarks, overview.telling_at).steps


def all_steps(path: str) -> None:
    with open_database(path) as history:
        assert all(changes(step.before, step.after) for step in history.steps(THREAD))


def trace(path: str) -> None:
    with open_database(path) as history:
        assert trace_thread(history, THREAD, "1042").status == "present"


def measure(work: Callable[[str], None], path: str) -> Cost:
    """Run the work in a new process, where no cache is warm and the peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_cost, work, path).result()


def _cost(work: Callable[[str], None], path: str) -> Cost:
    # A server has done this much before it is asked for a thread.
    tokens.wait_for_vocabulary()
    peak, start, cpu_start = _peak_megabytes(), time.perf_counter(), time.process_time()
    work(path)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Cost(cpu_seconds, seconds, _peak_megabytes() - peak, _peak_megabytes())


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> int:
    turns = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.db")
        # Another process writes it, because this one's children would inherit its peak memory.
        measure(partial(write_thread, turns=turns), str(path))
        print(f"{turns} turns, {path.stat().st_size / 1e6:.0f} MB")
        stock = measure(state_history, str(path))
        print(f"{'get_state_history':<18}{_columns(stock)}")
        missed = False
        for work, target in ((first_view, 100), (whole_page, 10), (all_steps, 10), (trace, 10)):
            cost = sorted(measure(work, str(path)) for _ in range(ROUNDS))[ROUNDS // 2]
            speed, cpu_speed = stock.seconds / cost.seconds, stock.cpu_seconds / cost.cpu_seconds
            memory = cost.megabytes / max(stock.megabytes, 1)
            print(
                f"{work.__name__:<18}{_columns(cost)}  {speed:.0f} times faster, {cpu_speed:.0f} in"
                f" CPU (target: {target}), in {memory:.1%} of the memory (target: under 25%)"
            )
            missed |= cpu_speed < target or memory >= 0.25
    return int(missed)


def _columns(cost: Cost) -> str:
    times = f"{cost.seconds:8.2f} s {cost.cpu_seconds:8.2f} s CPU"
    return f"{times} {cost.megabytes:+6.0f} MB to {cost.peak_megabytes:4.0f} MB"


if __name__ == "__main__":
    sys.exit(main())
