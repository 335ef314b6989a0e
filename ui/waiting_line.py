"""Serving a crowd's page runs one at a time, in the order in which they came.

Python runs one thread at a time. A hundred runs that take turns all end late, and switching between
them is work too. Nobody waits for a slow run, or while the server has nothing to compute.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from streamlit.runtime.scriptrunner import RerunData, ScriptRunner

SLOW_SECONDS = 0.25
LOOK_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class _Run:
    slow_from: float
    has_ended: threading.Event = field(default_factory=threading.Event)


_head_of_line = threading.Lock()
_latest = _Run(slow_from=0)


@contextmanager
def place_in_line() -> Iterator[None]:
    global _latest
    with _head_of_line:
        _wait_for(_latest)
        run = _latest = _Run(time.monotonic() + SLOW_SECONDS)
    try:
        yield
    finally:
        run.has_ended.set()


def _wait_for(run: _Run) -> None:
    while time.monotonic() < run.slow_from:
        cpu = time.process_time()
        if run.has_ended.wait(LOOK_SECONDS):
            return
        if time.process_time() - cpu < LOOK_SECONDS / 2:
            return  # The run is waiting too, as for a distant database.


@cache
def line_up_runs() -> None:
    """Patch Streamlit so that each run waits for its place. No public hook precedes callbacks."""
    run_script = ScriptRunner._run_script

    def run_in_turn(runner: ScriptRunner, rerun: RerunData) -> None:
        with place_in_line():
            run_script(runner, rerun)

    ScriptRunner._run_script = run_in_turn  # type: ignore[assignment]
