"""A page's comparison, and the opening of one loss, as jobs in worker processes.

One process reads the conversations into a file, and a second replays them. They are apart because
reading and replaying each need most of the memory that a worker may take. The replay leaves its
losses in files too, so the server receives little more than the table's figures.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import settings
from ..hosting.process import releasing_memory, tune_process
from ..middleware import tokens
from ..middleware.pin.middleware import note_cache
from ..middleware.recall.quoting import choice_cache
from ..middleware.recall.search import block_cache
from ..models.offline.clauses import clauses_of
from ..models.offline.facts import read_result
from ..models.providers import ModelChoice, build_model
from ..policies.spec import Policy
from ..worker import Job, JobCall, Report, Worker
from .compare import compare, failure_of
from .needed import values_to_watch
from .scores import LostValue, Score
from .sources import Dataset, FileList
from .steps import LossSteps, steps_around
from .summaries import PaidSummaries, repeating_model
from .transcripts.conversation import Probe

# LangChain and the tokenizer's vocabulary take 200 MB of this. The process then holds up to 256 MB
# and the server 242 MB, and the two must fit in 500 MB.
WORKER = Worker(memory_mb=268)
_CLIENT_MB = 50
"""What a real model's client takes besides."""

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
    without_key = ModelChoice(setup.model.name, base_url=setup.model.base_url)
    return Results(dataset, replace(setup, model=without_key), scores, suggested, summaries)


def start_comparison(
    folder: Path, source: Dataset | ReadingJob, setup: Setup, visitor: str
) -> Job[Results]:
    """Start a job whose results lie in `folder`. Once it replays, it reports the share done."""
    tokens.wait_for_vocabulary()  # The server downloads it, and a worker only loads it.
    memory_mb = WORKER.memory_mb if setup.model.is_offline else WORKER.memory_mb + _CLIENT_MB
    if isinstance(source, Dataset):
        return WORKER.start_chain(
            [JobCall(_compare_job, (folder, setup, visitor, source), memory_mb)]
        )
    read = JobCall(source, (folder,), WORKER.memory_mb)
    return WORKER.start_chain([read, JobCall(_compare_job, (folder, setup, visitor), memory_mb)])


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
    return WORKER.start(_open_loss_job, folder, results, slot, loss)


def _prepare_worker() -> None:
    tune_process()
    os.environ["THREADGLASS_VOCABULARY_DOWNLOAD"] = "0"
    with releasing_memory():
        tokens.wait_for_vocabulary()


def _compare_job(
    report: Report, folder: Path, setup: Setup, visitor: str, dataset: Dataset
) -> Results:
    def after_replay(done: int, total: int) -> None:
        if done % len(setup.policies) == 0:
            _forget_texts()
        if 100 * done // total > 100 * (done - 1) // total:
            report(done / total)

    report(0.0)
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


def _forget_texts() -> None:
    """Empty the caches in which `recall`, `pin` and the offline model keep what they have read.

    They are sized for a server, and together would fill a worker's memory. The next conversation
    has other texts anyway.
    """
    for cache in (note_cache, choice_cache, block_cache):
        cache.clear()
    for parser in (clauses_of, read_result):
        parser.cache_clear()  # type: ignore[attr-defined]


def _open_loss_job(
    _: Report, folder: Path, results: Results, slot: int, loss: LostValue
) -> Sequence[LossSteps]:
    _prepare_worker()
    return FileList(folder / "steps", [open_loss(results, slot, loss)])
