"""A page's comparison, and the opening of one loss or call, as jobs in worker processes.

One process reads the conversations into a file, and a second replays them. They are apart because
reading and replaying each need most of the memory that a worker may take. The replay leaves its
losses in files too, so the server receives little more than the table's figures.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from langchain_core.language_models import BaseChatModel

from .. import settings
from ..analysis.probes import Probe
from ..analysis.window.contents import OpenCall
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
from .budget import Search, search
from .calls import MOST_BARS, call_behind
from .compare import compare, failure_of
from .needed import values_to_watch
from .scores import LostValue, Score
from .sources import Dataset, FileList
from .steps import LossSteps, steps_around
from .summaries import PaidSummaries, repeating_model
from .transcripts.conversation import Conversation

T = TypeVar("T")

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
    budget: int | None = None
    """If this is given, settings of the policies that fit it are found and compared too."""


@dataclass(frozen=True, eq=False)
class Results:
    """A finished comparison. It can outlive a session, so it holds no key."""

    dataset: Dataset
    setup: Setup
    scores: Sequence[Score]
    """The scores of the setup's policies, and then those of the settings that were found."""
    suggested: Sequence[str]
    """Values worth watching, if nothing was watched or probed."""
    summaries: PaidSummaries
    search: Search | None

    def score(self, slot: int | None) -> Score:
        """Return the score of policy number `slot`. `None` stands for keeping everything."""
        score = self.scores[0].baseline if slot is None else self.scores[slot]
        assert score
        return score


def results_of(
    dataset: Dataset,
    setup: Setup,
    visitor: str = "",
    progress: Callable[[float], None] = lambda _: None,
    after_conversation: Callable[[], None] = lambda: None,
) -> Results:
    """Compare in this process. A model on the host's key is charged to `visitor`."""
    if setup.model.is_offline:
        summarizer = build_model(setup.model, local=False)
    else:
        from ..hosting.budget import model_for

        summarizer = model_for(visitor, setup.model)
    run = partial(
        compare,
        summarizer=summarizer,
        choice=setup.model,
        watch=setup.watch,
        probes=setup.probes,
        is_public=not settings.is_local(),
    )
    passes = 2 if setup.budget else 1
    is_paid = not setup.model.is_offline
    summaries: PaidSummaries = {}
    tried: dict[Policy, PaidSummaries] = {}

    def after_replay(done: int, total: int) -> None:
        if done % len(setup.policies) == 0:
            after_conversation()
        progress(done / total / passes)

    def replay(conversations: Sequence[Conversation], policy: Policy) -> Score:
        tried[policy] = {}
        paid = tried[policy] if is_paid else None
        return run(
            conversations, [policy], progress=lambda *_: after_conversation(), summaries=paid
        )[0]

    def after_policies(done: int) -> None:
        progress((1 + done / len(setup.policies)) / passes)

    conversations = dataset.conversations
    paid = summaries if is_paid else None
    scores = run(conversations, setup.policies, progress=after_replay, summaries=paid)
    searched = None
    if setup.budget:
        searched, found = search(conversations, scores, setup.budget, replay, after_policies)
        for slot, score in enumerate(found, len(scores)):
            summaries |= {(slot, at): paid for (_, at), paid in tried[score.policy].items()}
        scores += found
    suggested = []
    if not scores[0].watched_earlier and not scores[0].losable_probes:
        suggested = values_to_watch(conversations)
    without_key = replace(setup, model=ModelChoice(setup.model.name, base_url=setup.model.base_url))
    return Results(dataset, without_key, scores, suggested, summaries, searched)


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


def can_open_in_server(results: Results, slot: int | None, conversation: int) -> bool:
    """Return whether replaying that conversation is so light that it need not wait for a worker."""
    score = results.score(slot)
    if score.policy.has_code or score.policy.has_file or conversation in results.dataset.long:
        return False
    # A policy cuts elsewhere if its token counts differ from those of the comparison.
    return score.estimated == tokens.is_estimated()


def open_loss(results: Results, slot: int, loss: LostValue) -> LossSteps:
    """Replay a loss of policy number `slot` in this process."""
    conversation = results.dataset.conversations[loss.conversation]
    summarizer = _free_summarizer(results, slot, loss.conversation)
    return steps_around(loss, conversation, results.score(slot).policy, summarizer)


def open_call(results: Results, slot: int | None, at: int) -> OpenCall:
    """Replay bar number `at` of a policy's picture in this process."""
    score = results.score(slot)
    conversation = results.dataset.conversations[score.longest_at]
    summarizer = _free_summarizer(results, slot, score.longest_at)
    return call_behind(score.bars[at], conversation, score.policy, summarizer)


def open_in_worker(folder: Path, opener: Callable[[], T]) -> Job[Sequence[T]]:
    """Start a picklable `opener` as a job. Its result has one item, in a file in `folder`."""
    return WORKER.start(_open_job, folder, opener)


def _free_summarizer(results: Results, slot: int | None, conversation: int) -> BaseChatModel:
    """Return a model that writes the comparison's summaries again, and calls no real one."""
    model = results.setup.model
    if model.is_offline:
        return build_model(model, local=False)
    paid = [] if slot is None else results.summaries.get((slot, conversation), [])
    return repeating_model(paid, model.name)


def _prepare_worker() -> None:
    tune_process()
    os.environ["THREADGLASS_VOCABULARY_DOWNLOAD"] = "0"
    with releasing_memory():
        tokens.wait_for_vocabulary()


def _compare_job(
    report: Report, folder: Path, setup: Setup, visitor: str, dataset: Dataset
) -> Results:
    reported = 0.0

    def progress(share: float) -> None:
        nonlocal reported
        if int(100 * share) > int(100 * reported):
            reported = share
            report(share)

    report(0.0)
    _prepare_worker()
    try:
        results = results_of(dataset, setup, visitor, progress, _forget_texts)
    except MemoryError:
        raise
    except Exception as error:
        raise failure_of(error, setup.model) from None

    for number, score in enumerate([*results.scores, results.score(None)]):
        score.losses = FileList(folder / f"losses-{number}", score.losses, batch=100)
        score.longest = FileList(folder / f"calls-{number}", score.longest, batch=1000)
        score.bars = FileList(folder / f"bars-{number}", score.bars, batch=MOST_BARS)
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


def _open_job(_: Report, folder: Path, opener: Callable[[], T]) -> Sequence[T]:
    _prepare_worker()
    return FileList(folder / "opened", [opener()])
