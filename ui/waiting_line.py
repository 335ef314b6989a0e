"""Serving a crowd's page runs a few at a time, in the order in which they came.

Python runs one thread at a time. A hundred runs that take turns all end late, and switching between
them is work too. Nobody waits for a slow run, or while the server has nothing to compute.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from streamlit.runtime.scriptrunner import RerunData, ScriptRunner

AT_ONCE = 2
SLOW_SECONDS = 0.5
LOOK_SECONDS = 0.02

_head_of_line = threading.Lock()
_changed = threading.Condition()
_starts: list[float] = []
"""When each of the current runs began, oldest first."""


@contextmanager
def place_in_line() -> Iterator[None]:
    with _head_of_line, _changed:
        while len(_starts) >= AT_ONCE and time.monotonic() < _starts[-AT_ONCE] + SLOW_SECONDS:
            cpu = time.process_time()
            has_changed = _changed.wait(LOOK_SECONDS)
            if not has_changed and time.process_time() - cpu < LOOK_SECONDS / 2:
                break  # The runs are waiting, as for a distant database.
        start = time.monotonic()
        _starts.append(start)
    try:
        yield
    finally:
        with _changed:
            _starts.remove(start)
            _changed.notify()


@cache
def line_up_runs() -> None:
    """Patch Streamlit so that each run waits for its place. No public hook precedes callbacks."""
    run_script = ScriptRunner._run_script

    def run_in_turn(runner: ScriptRunner, rerun: RerunData) -> None:
        with place_in_line():
            run_script(runner, rerun)

    ScriptRunner._run_script = run_in_turn  # type: ignore[assignment]
