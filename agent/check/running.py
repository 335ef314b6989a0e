"""Saying a test's lines in a temporary database, and each probe in a copy of that database.

A copy keeps the thread's id and the Store as the lines left them. So an agent cannot tell a probe
from the next line, and no probe can help or harm another.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import thread as thread_pools
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..analysis.probes import Probe
from ..middleware.recorder.table import new_order
from ..models.failures import explain
from ..problems import Problem
from ..settings import UNLIMITED
from ..user_agent.store import own_stores_restored
from ..workspace.database.base import LASTING
from ..workspace.database.sqlite import SqliteDatabase
from ..workspace.turns.queue import Runner
from ..workspace.turns.request import MemoryKind, Request
from ..workspace.turns.turns import run_turn
from ..workspace.turns.workspace import Workspace
from .evidence import ProbeResult, judge

DEFAULT_SECONDS = 60
_QUOTED_CHARS = 60


class _TestWorkspace(Workspace):
    """A workspace without the limits of a public server, which hold unless a command lifts them."""

    @property
    def max_message_chars(self) -> int:
        return UNLIMITED

    def check_room(self, kind: MemoryKind, thread: str, more: int = 1, more_bytes: int = 0) -> None:
        pass


def run_test(
    lines: Sequence[Request | None], probes: Sequence[tuple[Request, Probe]], seconds: float
) -> Iterator[ProbeResult]:
    """Say the lines, and yield each probe's result. A line that is `None` restarts the savers.

    Raise a `Problem` if a turn fails, or takes more than that many seconds.
    """
    with _temporary_workspace() as workspace, own_stores_restored():
        for line in lines:
            if line is None:
                workspace.restart()
            else:
                _say(workspace, line, seconds)
        for request, probe in probes:
            with _temporary_workspace(workspace) as copy, own_stores_restored():
                asked_at = new_order().hex()
                _say(copy, replace(request, text=probe.ask), seconds)
                result = judge(copy.memory(request.memory), request.thread, probe, asked_at)
            yield result


@contextmanager
def _temporary_workspace(original: Workspace | None = None) -> Iterator[Workspace]:
    """Yield an empty workspace, or a copy of `original`."""
    with TemporaryDirectory(prefix="threadglass-check-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "check.db")
        if original:
            original.database.sql("VACUUM INTO ?", (str(path),))
        with closing(SqliteDatabase(path)) as database:
            workspace = _TestWorkspace(database)
            if original:
                _copy_in_process_threads(original, workspace)
            yield workspace


def _copy_in_process_threads(source: Workspace, target: Workspace) -> None:
    for kind, memory in source.memories().items():
        if kind != LASTING:
            for thread in memory.ledger.threads():
                memory.copy(thread, target.memory(kind), thread)


def _say(workspace: Workspace, request: Request, seconds: float) -> None:
    runner = Runner(streams=False)
    timer = threading.Timer(seconds, runner.stop.request)
    timer.start()
    try:
        # A stop leaves the whole turn behind, since a factory can hang too.
        work = partial(run_turn, workspace, replace(request, may_answer=True), runner)
        turn = runner.stop.run(work)
        cause = Problem.from_data(turn.problem) if turn and turn.problem else None
    except KeyboardInterrupt:
        runner.stop.request()
        _leave_hung_nodes()
        raise
    except Exception as error:
        cause = explain(error, request.model)
    finally:
        timer.cancel()
    if cause is None:
        return
    if runner.stop.is_requested:
        _leave_hung_nodes()
        cause = Problem("The turn did not end within {seconds} s.", seconds=f"{seconds:g}")
    text = request.text or ""
    if len(text) > _QUOTED_CHARS:
        text = text[:_QUOTED_CHARS] + "…"
    raise Problem(
        "Thread {thread} failed at “{text}”: {cause}", thread=request.thread, text=text, cause=cause
    )


def _leave_hung_nodes() -> None:
    """Let the process end. Python otherwise waits for every pool's threads, also for daemons."""
    awaited = thread_pools._threads_queues
    for worker in list(awaited):
        if worker.daemon:
            del awaited[worker]  # type: ignore[attr-defined]
