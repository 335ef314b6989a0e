"""Heavy jobs, each in a process of its own.

On a public server the operating system limits that process's memory, and a second job waits for
the first. So the code of a job needs no accounting and no checks for cancellation: a job that takes
too much fails alone, and Cancel ends its process.

The server writes one pickle to the process's stdin: the function, its arguments and the limit. The
process answers on its stdout with pickled pairs of a kind and a value.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from . import settings
from .problems import Problem

T = TypeVar("T")

Report = Callable[[Any], None]
"""A job's function calls this to send its progress, or a part of its result, to the server."""

ABANDONED_SECONDS = 120

_ROOT = Path(__file__).parents[1]
# The root is on the path only for the first import, or our `agent/` would hide a user's.
_PROGRAM = (
    f"import sys; sys.path.insert(0, {str(_ROOT)!r}); import threadglass; del sys.path[0];"
    " from threadglass.agent.worker import serve; serve()"
)


class Worker:
    """A queue of jobs. On a public server it runs one at a time, in at most `memory_mb`.

    The limit covers the whole process. The libraries that a job imports count towards it.
    """

    def __init__(self, memory_mb: int) -> None:
        self.memory_mb = memory_mb
        self._one_at_a_time = threading.Lock()

    def start(
        self, function: Callable[..., T], *arguments: object, on_report: Report | None = None
    ) -> "Job[T]":
        """Queue `function(report, *arguments)`, which must be a module's own function.

        The arguments, the reports and the result are pickled. `on_report` runs in another thread.
        """
        if settings.is_local():
            job: Job[T] = Job(function, arguments, on_report, None)
            threading.Thread(target=job.run, name="worker", daemon=True).start()
        else:
            job = Job(function, arguments, on_report, self.memory_mb)
            threading.Thread(target=self._run_in_turn, args=[job], daemon=True).start()
        return job

    def _run_in_turn(self, job: "Job[Any]") -> None:
        with self._one_at_a_time:
            job.run()


class Job(Generic[T]):
    """One call in a worker process. Once `finished` is set, it has a `result`, a `problem` or an
    `ended_by`."""

    def __init__(
        self,
        function: Callable[..., T],
        arguments: tuple[object, ...],
        on_report: Report | None,
        memory_mb: int | None,
    ) -> None:
        self.result: T | None = None
        self.problem: Problem | None = None
        self.ended_by: Literal["cancel", "absence"] | None = None
        self.finished = threading.Event()
        self._request = pickle.dumps((memory_mb, function, arguments))
        self._on_report = on_report
        self._memory_mb = memory_mb
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._polled_at = time.monotonic()

    @property
    def is_waiting(self) -> bool:
        """Whether the job is still behind another."""
        return self._process is None and not self.finished.is_set()

    def poll(self) -> bool:
        """Return whether the job has finished. A public server ends a job that no page polls."""
        self._polled_at = time.monotonic()
        return self.finished.is_set()

    def wait(self) -> T:
        """Return the result, or raise the job's `Problem`. The job must not be cancelled."""
        while not self.poll():
            self.finished.wait(1)
        if self.problem:
            raise self.problem
        return self.result  # type: ignore[return-value]

    def cancel(self) -> None:
        self._end("cancel")

    def run(self) -> None:
        try:
            with self._lock:
                if self.ended_by:
                    return
                command = [sys.executable, "-P", "-c", _PROGRAM]
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                self._process = process
            if self._memory_mb:
                threading.Thread(target=self._end_if_abandoned, daemon=True).start()
            with suppress(BrokenPipeError), process:
                try:
                    self._exchange(process)
                finally:
                    process.kill()
        except (OSError, EOFError, pickle.UnpicklingError):
            # A library that is written in Rust or C aborts the process when it is refused memory.
            if not self.ended_by:
                self.problem = _stopped(self._memory_mb)
        finally:
            self._request = b""  # It may hold a key.
            self.finished.set()

    def _exchange(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):  # The read below reports a process that has died.
            process.stdin.write(self._request)
            process.stdin.flush()
        self._request = b""
        kind, value = pickle.load(process.stdout)
        while kind == "report":
            if self._on_report:
                self._on_report(value)
            kind, value = pickle.load(process.stdout)
        with self._lock:
            if self.ended_by:
                return
            if kind == "result":
                self.result = value
            else:
                self.problem = value
            self.finished.set()

    def _end(self, cause: Literal["cancel", "absence"]) -> None:
        with self._lock:
            if self.finished.is_set() or self.ended_by:
                return
            self.ended_by = cause
            if self._process:
                self._process.kill()
            else:
                self._request = b""
                self.finished.set()

    def _end_if_abandoned(self) -> None:
        while time.monotonic() - self._polled_at < ABANDONED_SECONDS:
            if self.finished.wait(1):
                return
        self._end("absence")


def _stopped(memory_mb: int | None) -> Problem:
    if memory_mb is None:
        return Problem("The process that did this work ended unexpectedly.")
    return Problem(
        "This needs more than the {limit} MB of memory that a job may take on this server."
        " Run Threadglass on your own computer for it.",
        limit=memory_mb,
    )


def serve() -> None:
    """Run one job. This is the worker process's whole program."""
    # Whatever the job prints goes to stderr, so that stdout carries only our pickles.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sending = threading.Lock()

    def send(kind: str, value: object) -> None:
        content = pickle.dumps((kind, value))
        with sending:
            answers.write(content)
            answers.flush()

    memory_mb, function, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    if sys.platform == "linux" and memory_mb:
        import resource

        os.nice(10)  # Visitors' turns go first.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb * settings.MB,) * 2)
    refusal = _stopped(memory_mb)
    try:
        send("result", function(lambda value: send("report", value), *arguments))
    except MemoryError:
        send("problem", refusal)
    except Problem as problem:
        send("problem", problem)
    except Exception as error:
        # Only the kind is passed on, since an error's text can hold a key.
        send("problem", Problem("The work failed with {error}.", error=type(error).__name__))


def _exit_with_server() -> None:
    # The server never writes again, so this read returns only when the server has gone.
    os.read(0, 1)
    os._exit(1)
