"""A page's comparison, and the opening of one loss, as jobs in worker processes.

One job reads the conversations into a file, and a second job replays them. They are apart because
reading and replaying each need most of the memory that a worker may take. The replay leaves its
losses in files too, so the server receives little more than the table's figures.
"""

import copy
import gc
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import cachetools

from .. import settings
from ..hosting.process import releasing_memory, tune_process
from ..middleware import tokens
from ..middleware.selector import LruCache
from ..models.providers import ModelChoice, build_model
from ..policies.spec import Policy
from ..problems import Problem
from ..worker import Job, Report, Worker
from .compare import compare, failure_of
from .needed import values_to_watch
from .scores import LostValue, Score
from .sources import Dataset, FileList, ScratchFolder
from .steps import LossSteps, steps_around
from .summaries import PaidSummaries, repeating_model
from .transcripts.conversation import Probe

# LangChain and the tokenizer's vocabulary take 200 MB of this. The process then holds up to 256 MB
# and the server 242 MB, and the two must fit in 500 MB.
WORKER = Worker(memory_mb=275)
# A real model's client takes up to 50 MB more. The copy shares the first worker's queue.
_WORKER_WITH_CLIENT = copy.copy(WORKER)
_WORKER_WITH_CLIENT.memory_mb += 50

ReadingJob = Callable[[Report, Path], Dataset]
"""A picklable job that reads conversations into the given folder."""


@dataclass(frozen=True)
class Setup:
    """What to compare, apart from the conversations."""

    policies: Sequence[Policy]
    watch: Sequence[str] = ()
    probes: Sequence[Probe] = ()
    model: ModelChoice = ModelChoice()  # noqa: RUF009
    """The model that writes summaries."""

    def without_key(self) -> "Setup":
        return replace(self, model=ModelChoice(self.model.name, base_url=self.model.base_url))


@dataclass(frozen=True, eq=False)
class Results:
    """A finished comparison. It can outlive a session, so it holds no key."""

    dataset: Dataset
    setup: Setup
    scores: Sequence[Score]
    suggested: Sequence[str]
    """Values worth watching, if nothing was watched or probed."""
    summaries: PaidSummaries


def results_of(
    dataset: Dataset,
    setup: Setup,
    visitor: str = "",
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Compare in this process. A model on the host's key is charged to `visitor`."""
    summaries: PaidSummaries = {}
    if setup.model.is_offline:
        summarizer = build_model(setup.model, local=False)
    else:
        from ..hosting.budget import model_for

        summarizer = model_for(visitor, setup.model)
    scores = compare(
        dataset.conversations,
        setup.policies,
        summarizer=summarizer,
        choice=setup.model,
        watch=setup.watch,
        probes=setup.probes,
        progress=progress,
        summaries=None if setup.model.is_offline else summaries,
        is_public=not settings.is_local(),
    )
    suggested = []
    if not scores[0].watched and not scores[0].probes:
        suggested = values_to_watch(dataset.conversations)
    return Results(dataset, setup.without_key(), scores, suggested, summaries)


class Comparison:
    """A comparison that runs in the background from the moment it is made.

    Once `finished` is set, it has `results`, a `problem` or an `ended_by`. `owner` is the object
    that keeps the source's files from being deleted. It is held for as long as they are needed.
    """

    def __init__(
        self, source: Dataset | ReadingJob, setup: Setup, visitor: str = "", owner: object = None
    ) -> None:
        self.results: Results | None = None
        self.problem: Problem | None = None
        self.ended_by: Literal["cancel", "absence"] | None = None
        self.is_reading = not isinstance(source, Dataset)
        self.finished = threading.Event()
        self._owner = owner
        self._folder = ScratchFolder()
        self._progress = deque([0.0], maxlen=1)
        self._job: Job[Any] | None = None
        self._lock = threading.Lock()
        # Only the thread is given the key, so the key goes when the thread ends.
        threading.Thread(target=self._run, args=(source, setup, visitor), daemon=True).start()

    @property
    def progress(self) -> float:
        return self._progress[-1]

    @property
    def is_waiting(self) -> bool:
        return bool(self._job and self._job.is_waiting)

    def poll(self) -> bool:
        """Return whether this has ended. A public server ends a comparison that no page polls."""
        if self._job:
            self._job.poll()
        return self.finished.is_set() or self.ended_by is not None

    def cancel(self) -> None:
        with self._lock:
            if not self.finished.is_set():
                self.ended_by = "cancel"
                if self._job:
                    self._job.cancel()

    def _run(self, source: Dataset | ReadingJob, setup: Setup, visitor: str) -> None:
        results = None
        try:
            if isinstance(source, Dataset):
                dataset = source
            else:
                dataset = self._run_job(WORKER, source, self._folder.path)
                self._owner = None
            if dataset:
                self.is_reading = False
                tokens.wait_for_vocabulary()  # The server downloads it, and a worker only loads it.
                worker = WORKER if setup.model.is_offline else _WORKER_WITH_CLIENT
                arguments = (self._folder.path, dataset, setup, visitor)
                results = self._run_job(worker, _compare_job, *arguments)
        finally:
            with self._lock:
                if not self.ended_by:
                    self.results = results
                self.finished.set()

    def _run_job(self, worker: Worker, function: Callable[..., Any], *arguments: object) -> Any:
        """Return the job's result. Return `None`, and note the cause, if the job gives none."""
        with self._lock:
            if self.ended_by:
                return None
            job = self._job = _start(worker, function, *arguments, on_report=self._progress.append)
        job.finished.wait()
        with self._lock:
            self.problem = job.problem
            self.ended_by = self.ended_by or job.ended_by
        return job.result


def can_open_in_server(results: Results, slot: int, loss: LostValue) -> bool:
    """Return whether `open_loss` is so light that it need not wait for a worker."""
    policy = results.setup.policies[slot]
    if policy.has_code or policy.has_file or loss.conversation in results.dataset.long:
        return False
    # A policy cuts elsewhere if its token counts differ from those of the comparison.
    return results.scores[slot].estimated == tokens.is_estimated()


def open_loss(results: Results, slot: int, loss: LostValue) -> LossSteps:
    """Replay a loss of policy number `slot` in this process. No real model is called again."""
    model = results.setup.model
    if model.is_offline:
        summarizer = build_model(model, local=False)
    else:
        paid = results.summaries.get((slot, loss.conversation), [])
        summarizer = repeating_model(paid, model.name)
    conversation = results.dataset.conversations[loss.conversation]
    return steps_around(loss, conversation, results.setup.policies[slot], summarizer)


def open_loss_in_worker(
    folder: Path, results: Results, slot: int, loss: LostValue
) -> Job[Sequence[LossSteps]]:
    """Start `open_loss` as a job. Its result has one item, which lies in a file in `folder`."""
    return _start(WORKER, _open_loss_job, folder, results, slot, loss)


def _start(
    worker: Worker,
    function: Callable[..., Any],
    *arguments: object,
    on_report: Report | None = None,
) -> Job[Any]:
    if not settings.is_local():
        # NumPy and the sandbox reserve memory for each core, which would count against the limit.
        # A worker inherits these variables.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("TOKIO_WORKER_THREADS", "2")
    return worker.start(function, *arguments, on_report=on_report)


def _prepare_worker() -> None:
    tune_process()
    if not settings.is_local():
        threading.stack_size(2 * 1024 * 1024)  # The default of 8 MB counts against the limit.
    os.environ["THREADGLASS_VOCABULARY_DOWNLOAD"] = "0"
    with releasing_memory():
        tokens.wait_for_vocabulary()


def _compare_job(
    report: Report, folder: Path, dataset: Dataset, setup: Setup, visitor: str
) -> Results:
    def after_replay(done: int, total: int) -> None:
        if done % len(setup.policies) == 0:
            for texts_cache in _text_caches():
                texts_cache.clear()
        if 100 * done // total > 100 * (done - 1) // total:
            report(done / total)

    _prepare_worker()
    try:
        results = results_of(dataset, setup, visitor, after_replay)
    except MemoryError:
        raise
    except Exception as error:
        raise failure_of(error, setup.model) from None

    baseline = results.scores[0].baseline
    assert baseline
    for number, score in enumerate([*results.scores, baseline]):
        score.losses = FileList(folder / f"losses-{number}", score.losses, batch=100)
        score.longest = FileList(folder / f"calls-{number}", score.longest, batch=1000)
    return results


@cache
def _text_caches() -> list[Any]:
    """Return the caches in which `recall`, `pin` and the offline model keep what they have read.

    They are sized for a server, and together would fill a worker's memory. They are emptied after
    each conversation, since the next conversation has other texts.
    """
    kinds = (LruCache, cachetools.LRUCache)
    return [item for item in gc.get_objects() if type(item) in kinds]


def _open_loss_job(
    _: Report, folder: Path, results: Results, slot: int, loss: LostValue
) -> Sequence[LossSteps]:
    _prepare_worker()
    return FileList(folder / "steps", [open_loss(results, slot, loss)])
