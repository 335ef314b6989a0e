"""Where a function on a database runs: in this process, or in a worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from ..checkpoints.external.database import open_database
from ..checkpoints.external.upload import Kind, Upload, kinds_in, unpack
from ..checkpoints.reader import History
from ..problems import Problem
from ..settings import Limits
from ..worker import Job, Report, Worker

T = TypeVar("T")

# A server takes 225 MB and Compare's worker 270 MB, which leaves 195 of 690 MB for these two.
WORKER_MB = 95
CLICKS = Worker(WORKER_MB)
"""Runs what a page is waiting for."""
SCANS = Worker(WORKER_MB)
"""Audits or traces all of a database's threads, which can take minutes."""

_FIRST_RESULTS_SECONDS = 0.5


class DirectReader:
    """Reads the visitor's own threads, or a database that local mode names, in this process."""

    def __init__(self, history: History) -> None:
        self.history = history

    def call(
        self, function: Callable[..., T], *arguments: object, on_report: Report | None = None
    ) -> T:
        """Return `function(history, *arguments)`. Any `on_report` is passed on as `report=`."""
        if on_report:
            return function(self.history, *arguments, report=on_report)
        return function(self.history, *arguments)


class UploadReader:
    """Makes the same calls on an uploaded file, each in a worker process.

    `while_waiting` is called several times a second. If it raises, the process is ended.
    `calls` is the database of `CallRecorder`, if one came with the upload.
    """

    def __init__(
        self, path: str, while_waiting: Callable[[], object] = lambda: None, calls: str = ""
    ) -> None:
        self._path = path
        self._calls = calls
        self._while_waiting = while_waiting

    def call(
        self, function: Callable[..., T], *arguments: object, on_report: Report | None = None
    ) -> T:
        reports = on_report is not None
        job = CLICKS.start(
            _call, self._path, self._calls, function, arguments, reports, on_report=on_report
        )
        try:
            while not job.poll():
                self._while_waiting()
                job.finished.wait(0.1)
        finally:
            job.cancel()
        result: T = job.wait()
        return result


Reader = DirectReader | UploadReader


class Scan(Generic[T]):
    """The result of `examine(history, thread)` for each thread, kept until the thread changes.

    `unread` is the result for a thread that a worker could not read, as for lack of memory.
    `keep(thread, result)` runs in this process, and returns as much of a result as is to be kept.
    """

    def __init__(
        self,
        examine: Callable[[History, str], T],
        unread: T,
        keep: Callable[[str, T], T] = lambda _thread, result: result,
    ) -> None:
        self._keep = keep
        self._examine = examine
        self._unread = unread
        self._results: dict[str, tuple[str, T]] = {}
        self._job: Job[Problem | None] | None = None
        self._pending: Iterator[tuple[str, str]] = iter(())
        """The threads and heads that the job has yet to report on, in its order."""

    @property
    def is_running(self) -> bool:
        return self._job is not None

    def results(self, heads: Mapping[str, str]) -> dict[str, T]:
        """Return what is known of these threads. A result stands until a newer one has come."""
        return {thread: self._results[thread][1] for thread in heads if thread in self._results}

    def update(self, history: History, heads: Mapping[str, str]) -> None:
        """Examine the new and changed threads in this process. `heads` has each thread's head."""
        for thread, head in self._due(heads):
            self._results[thread] = (head, self._keep(thread, self._examine(history, thread)))

    def update_in_worker(self, location: str, calls: str, heads: Mapping[str, str]) -> None:
        """Have a worker examine the new and changed threads. Call this again while `is_running`."""
        self._collect_job()
        due = [] if self._job else self._due(heads)
        if not due:
            return
        is_first_job = not self._results
        self._pending = iter(due)
        threads = [thread for thread, _ in due]
        store = partial(self._store, self._pending)
        self._job = SCANS.start(_scan, location, calls, self._examine, threads, on_report=store)
        if is_first_job:
            # A small database is then drawn once, with all its results.
            self._job.finished.wait(_FIRST_RESULTS_SECONDS)
            self._collect_job()
            if not self._job:
                self.update_in_worker(location, calls, heads)

    def stop(self) -> None:
        """End the worker's process. The results so far are kept."""
        if self._job:
            self._job.cancel()
            self._job = None

    def _due(self, heads: Mapping[str, str]) -> list[tuple[str, str]]:
        examined = {thread: head for thread, (head, _) in self._results.items()}
        return [(thread, head) for thread, head in heads.items() if examined.get(thread) != head]

    def _store(self, pending: Iterator[tuple[str, str]], result: T) -> None:
        if due := next(pending, None):
            thread, head = due
            self._results[thread] = (head, self._keep(thread, result))

    def _collect_job(self) -> None:
        """Deal with a job that has ended. Raise the `Problem` if the whole database has one."""
        job = self._job
        if not job or not job.poll():
            return
        self._job = None
        if job.result:
            raise job.result
        # A process that failed did so on the first thread left. The next job skips that thread.
        if job.problem:
            self._store(self._pending, self._unread)


def _call(
    report: Report,
    path: str,
    calls: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    reports: bool,
) -> Any:
    options = {"report": report} if reports else {}
    with open_database(path, calls) as history:
        return function(history, *arguments, **options)


def _scan(
    report: Report,
    location: str,
    calls: str,
    examine: Callable[[History, str], object],
    threads: Sequence[str],
) -> Problem | None:
    """Report each thread's result. A `Problem` is returned, to tell it from a failed process."""
    try:
        with open_database(location, calls) as history:
            for thread in threads:
                report(examine(history, thread))
    except Problem as problem:
        return problem
    return None


def received_files(folder: Path, names: Sequence[str], stack: ExitStack) -> list[Upload]:
    """Open an upload's files, which lie in `folder` under their numbers."""
    paths = [folder / str(number) for number in range(len(names))]
    return [
        Upload(name, path.stat().st_size, stack.enter_context(path.open("rb")))
        for name, path in zip(names, paths, strict=True)
    ]


def unpack_received(_: Report, folder: Path, names: Sequence[str], limits: Limits) -> str:
    """Unpack an upload's files, and return the checkpoints' path. This is a worker's job."""
    with ExitStack() as stack:
        return str(unpack(received_files(folder, names, stack), folder, limits))


def kinds_received(_: Report, folder: Path, names: Sequence[str], limits: Limits) -> set[Kind]:
    """Return the kinds of database in an upload's files. This is a worker's job."""
    with ExitStack() as stack, TemporaryDirectory(dir=folder) as copies:
        return kinds_in(received_files(folder, names, stack), Path(copies), limits)
