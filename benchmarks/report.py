"""What a report costs: `python -m benchmarks.report`, in about two minutes.

`threadglass report` is timed against `threadglass trace` on the same thread, at 250 and 500 turns.
A time is the CPU time of the whole command, and the least of three. It fails if it misses a target.
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware, wrap_model_call
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.sqlite import SqliteSaver

from harness.server import ROOT
from threadglass.agent import CallRecorder, TrimMiddleware

TURNS = (250, 500)
ROUNDS = 3
MOST_TIMES_A_TRACE = 4
MOST_MB = 5
PROGRAM = "from threadglass.agent.cli.main import main; main()"


@wrap_model_call
def send_six(request: Any, handler: Callable[[Any], Any]) -> Any:
    return handler(request.override(messages=request.messages[-6:]))


def model(reply: str) -> GenericFakeChatModel:
    return GenericFakeChatModel(messages=(reply.format(number) for number in count()))


POLICIES: dict[str, list[Any]] = {
    "nothing trimmed": [],
    "request trimmed": [send_six],
    "pii and trim": [PIIMiddleware("email"), TrimMiddleware(messages=6)],
    "summarize": [
        SummarizationMiddleware(
            model("Summary {}."), trigger=("messages", 20), keep=("messages", 4)
        )
    ],
}


def cpu_seconds(*arguments: object) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(ROUNDS):
        start = used()
        command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
        times.append(used() - start)
    return min(times)


def measure(name: str, path: Path) -> bool:
    """Print a line for each length of the thread. Return whether all met their targets."""
    out, is_met = path.with_suffix(".html"), True
    config: Any = {"configurable": {"thread_id": "t"}, "callbacks": [CallRecorder(path)]}
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saver.conn.execute("PRAGMA synchronous=OFF")
        replying = model("Noted: parcel {} is on its way to you.")
        agent = create_agent(replying, middleware=POLICIES[name], checkpointer=saver)
        for turn in range(1, max(TURNS) + 1):
            said = f"My order is {1041 + turn}. Write to buyer{turn}@example.com."
            agent.invoke({"messages": said}, config)
            if turn not in TURNS:
                continue
            trace = cpu_seconds("trace", path, "1042", "--thread", "t")
            report = cpu_seconds("report", path, "--thread", "t", "--fact", "1042", "--out", out)
            size = out.stat().st_size / 1e6
            print(
                f"{name:<16} {turn} turns, {path.stat().st_size / 1e6:3.0f} MB: a file of"
                f" {size:.2f} MB (target: {MOST_MB}) in {report:.2f} s, {report / trace:.1f} times"
                f" the trace's {trace:.2f} s (target: {MOST_TIMES_A_TRACE})"
            )
            is_met &= size < MOST_MB and report <= MOST_TIMES_A_TRACE * trace
    return is_met


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        met = [measure(name, Path(folder, f"{at}.db")) for at, name in enumerate(POLICIES)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
