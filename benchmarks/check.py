"""What a memory test costs: `python -m benchmarks.check`, in about two minutes.

`check_memory` is timed against the same graph on a stock `SqliteSaver`, which says the same lines
and asks each probe from their last checkpoint. `--help` is timed against a `trace` of one turn.
A time is CPU time. It fails if it misses a target.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.report import cpu_seconds, model
from threadglass.agent import TrimMiddleware, check_memory

SIZES = ((5, 1), (100, 10), (400, 10), (400, 40))
"""Lines and probes."""
MOST_TIMES_A_BARE_GRAPH = 4
MOST_TIMES_A_TRACE = 1


def play_bare(graph: Any, lines: list[str], probes: list[dict[str, Any]], path: Path) -> None:
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph = graph.copy({"checkpointer": saver})
        config = {"configurable": {"thread_id": "t"}}
        for line in lines:
            graph.invoke({"messages": line}, config)
        end = graph.get_state(config).config
        for probe in probes:
            graph.invoke({"messages": probe["ask"]}, end)


def measure(name: str, middleware: list[Any], line_count: int, probe_count: int) -> bool:
    graph = create_agent(model("Noted: parcel {} is on its way."), middleware=middleware)
    lines = [f"My order is {1000 + number}." for number in range(line_count)]
    probes = [{"ask": "Which was the last?", "expect": [str(999 + line_count)]}] * probe_count
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        play_bare(graph, lines, probes, Path(folder, "bare.db"))
        bare = time.process_time() - start
    start = time.process_time()
    check_memory(graph, lines, probes)
    ours = time.process_time() - start
    print(
        f"{name:<16} {line_count} lines, {probe_count} probes: {ours:.2f} s, {ours / bare:.1f}"
        f" times the bare graph's {bare:.2f} s (target: {MOST_TIMES_A_BARE_GRAPH})"
    )
    return ours <= MOST_TIMES_A_BARE_GRAPH * bare


def measure_help() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "one.db")
        play_bare(create_agent(model("Noted.")), ["My order is 1042."], [], path)
        trace, helped = cpu_seconds("trace", path, "1042"), cpu_seconds("--help")
    print(f"--help: {helped:.2f} s, {helped / trace:.2f} of a trace's {trace:.2f} s")
    return helped <= MOST_TIMES_A_TRACE * trace


def main() -> int:
    met = [measure_help()]
    for name, middleware in (("trimmed", [TrimMiddleware(messages=6)]), ("nothing trimmed", [])):
        met += [measure(name, middleware, *size) for size in SIZES]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
