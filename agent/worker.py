"""Heavy jobs, each in a process of its own.

On a public server the operating system limits that process's memory, and a second job waits for
the first. So the code of a job needs no accounting and no checks for cancellation: a job that takes
too much fails alone, and Cancel ends its process.

The server writes a pickled `JobCall` to the process's stdin. The process answers on its stdout with
pickled pairs of a kind and a value. The server replies only to the kind "question".
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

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
_UNDER_A_LIMIT = {
    # NumPy and the sandbox reserve memory for each core, which would count against the limit.
    "OPENBLAS_NUM_THREADS": "1",
    "TOKIO_WORKER_THREADS": "2",
    # A Rust library hangs for ever if it is refused memory while it prints a backtrace.
    "RUST_BACKTRACE": "0",
}

# This is set only in a worker process.
_send: Callable[[str, object], None] | None = None


class JobCall(NamedTuple):
    """`function(report, *arguments)`. The function must be a module's own, as all is pickled."""

    function: Callable[..., Any]
    arguments: tuple[object, ...]
    memory_mb: int | None
    """The limit covers the whole process, with the libraries that the function imports."""


class Worker:
    """A queue of jobs. On a public server it runs one at a time, by default in `memory_mb`."""

    def __init__(self, memory_mb: int) -> None:
        self.memory_mb = memory_mb
        self._one_at_a_time = threading.Lock()

    def start(
        self, function: Callable[..., T], *arguments: object, on_report: Report | None = None
    ) -> "Job[T]":
        """Queue a job of one `JobCall`. `on_report` runs in another thread."""
        return self.start_chain([JobCall(function, arguments, self.memory_mb)], on_report)

    def start_chain(self, calls: Sequence[JobCall], on_report: Report | None = None) -> "Job[Any]":
        """Queue a job whose calls each get a new process, and so the whole of their memory.

        The result of each call is added to the arguments of the next.
        """
        turn = self._one_at_a_time
        if settings.is_local():
            turn = threading.Lock()  # Nothing waits, and nothing is limited.
            calls = [call._replace(memory_mb=None) for call in calls]
        job: Job[Any] = Job(calls, on_report)
        threading.Thread(target=job.run, args=[turn], name="worker", daemon=True).start()
        return job


class Job(Generic[T]):
    """Once `finished` is set, a job has a `result`, a `problem` or an `ended_by`."""

    def __init__(self, calls: Sequence[JobCall], on_report: Report | None) -> None:
        self.result: T | None = None
        self.problem: Problem | None = None
        self.ended_by: Literal["cancel", "absence"] | None = None
        self.finished = threading.Event()
        self.progress: Any = None
        """The latest report, unless `on_report` takes the reports."""
        self._calls = list(calls)
        self._on_report = on_report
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
        self._finish("ended_by", "cancel")

    def run(self, turn: threading.Lock) -> None:
        with turn:
            if not settings.is_local():
                threading.Thread(target=self._end_if_abandoned, daemon=True).start()
            try:
                kind, value = self._run_next_call()
                while kind == "result" and self._calls:
                    kind, value = self._run_next_call(value)
                self._finish(kind, value)
            finally:
                self._finish("problem", _stopped(None))  # No fault may leave a page waiting.

    def _run_next_call(self, *earlier_result: object) -> tuple[str, Any]:
        from .scratch import ScratchFolder  # Its libraries would take 3 MB of each job's memory.

        with self._lock:
            if self.finished.is_set():
                return "ended_by", self.ended_by
            call = self._calls.pop(0)
            temporary = ScratchFolder()  # A process that is killed cannot remove its own files.
            environment = {**os.environ, "TMPDIR": str(temporary.path)}
            if call.memory_mb:
                environment |= _UNDER_A_LIMIT
            command, pipe = [sys.executable, "-P", "-c", _PROGRAM], subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
            self._process = process
        try:
            return self._exchange(process, call._replace(arguments=call.arguments + earlier_result))
        except (OSError, EOFError, pickle.UnpicklingError):
            # A library that is written in Rust or C aborts the process when it is refused memory.
            return "problem", _stopped(call.memory_mb)
        finally:
            with suppress(OSError), process:
                process.kill()
            process.wait()
            temporary.delete()

    def _exchange(self, process: subprocess.Popen[bytes], call: JobCall) -> tuple[str, Any]:
        assert process.stdin and process.stdout
        pickle.dump((os.getpid(), call), process.stdin)
        process.stdin.flush()
        while True:
            kind, value = pickle.load(process.stdout)
            if kind == "question":
                function, argument = value
                pickle.dump(function(argument), process.stdin)
                process.stdin.flush()
            elif kind != "report":
                return kind, value
            elif self._on_report:
                self._on_report(value)
            else:
                self.progress = value

    def _finish(self, outcome: str, value: object) -> None:
        """Set `result`, `problem` or `ended_by`. Only the first outcome counts."""
        with self._lock:
            if self.finished.is_set():
                return
            setattr(self, outcome, value)
            self._calls.clear()  # They may hold a key.
            if self._process:
                self._process.kill()
            self.finished.set()

    def _end_if_abandoned(self) -> None:
        while time.monotonic() - self._polled_at < ABANDONED_SECONDS:
            if self.finished.wait(1):
                return
        self._finish("ended_by", "absence")


def _stopped(memory_mb: int | None) -> Problem:
    if memory_mb is None:
        return Problem("The process that did this work ended unexpectedly.")
    return Problem(
        "This needs more than the {limit} MB of memory that a job may take on this server."
        " Run Threadglass on your own computer for it.",
        limit=memory_mb,
    )


def in_server(function: Callable[[Any], T], argument: object) -> T:
    """Return `function(argument)`. A job has the server compute it, with what that has loaded."""
    if _send is None:
        return function(argument)
    _send("question", (function, argument))
    answer: T = pickle.load(sys.stdin.buffer)
    return answer


def serve() -> None:
    """Make one call. This is the worker process's whole program."""
    global _send
    # Whatever the job prints goes to stderr, so that stdout carries only our pickles.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sending = threading.Lock()

    def send(kind: str, value: object) -> None:
        content = pickle.dumps((kind, value))
        with sending:
            answers.write(content)
            answers.flush()

    _send = send
    server, (function, arguments, memory_mb) = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux" and memory_mb:
        import resource

        # A library that is refused memory prints a panic. The page tells of that failure instead.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        os.nice(10)  # Visitors' turns go first.
        threading.stack_size(2 * 1024 * 1024)  # The default of 8 MB counts against the limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb * settings.MB,) * 2)
    if os.name != "nt":  # On Windows, a process keeps the id of a parent that has gone.
        threading.Thread(target=_exit_with, args=[server], daemon=True).start()
    failure = _stopped(memory_mb)
    try:
        send("result", function(lambda value: send("report", value), *arguments))
        return
    except MemoryError:
        pass  # Until this block ends, the error's traceback holds all that the job took.
    except Problem as problem:
        failure = problem
    except Exception as error:
        # Only the kind is passed on, since an error's text can hold a key.
        failure = Problem("The work failed with {error}.", error=type(error).__name__)
    send("problem", failure)


def _exit_with(server: int) -> None:
    while os.getppid() == server:
        time.sleep(0.5)
    os._exit(1)
