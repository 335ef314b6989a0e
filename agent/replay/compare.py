"""Replaying conversations under several policies, in this process or in many."""

import multiprocessing
import signal
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from .. import tokens
from ..analysis.matching import check_fact
from ..models.providers import ModelChoice
from ..policies.spec import Policy
from ..problems import Problem
from ..values import Message
from .bench import Bench, Job, Outcome, Summarizer
from .pausing import Pause, go_on
from .scores import Losses, Score
from .summaries import Summaries
from .transcripts.conversation import Conversation

OnPrompt = Callable[[int, int, int, Sequence[Message]], None]
"""Takes the positions of the policy, the conversation and the call, and what was sent."""

# A fork starts with LangChain imported and the vocabulary loaded, which saves seconds. Windows has
# none, and on macOS it is not safe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def compare(
    conversations: Sequence[Conversation],
    policies: Sequence[Policy],
    *,
    summarizer: Summarizer,
    choice: ModelChoice | None = None,
    watch: Sequence[str] = (),
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
    pause: Pause = go_on,
    summaries: Summaries | None = None,
    on_prompt: OnPrompt | None = None,
) -> list[Score]:
    """One score for each policy, in order.

    `choice` names the summarizer in a failure, and the key to leave out of it. `summaries` is
    filled only with one worker.
    """
    tokens.wait_for_vocabulary()
    facts = tuple(dict.fromkeys(map(check_fact, watch)))
    job = Job(tuple(policies), summarizer, choice or ModelChoice(), facts, on_prompt is not None)
    # Also with several workers: a file that does not load is one error, not a failure a replay.
    bench = Bench(job, pause, summaries)
    workers = min(workers, len(conversations))
    outcomes = _spread(job, conversations, workers) if workers > 1 else bench.run_all(conversations)

    def reported() -> Iterator[Outcome]:
        done = 0
        for outcome in outcomes:
            yield outcome
            done += outcome.slot < len(policies)
            for call, sent in enumerate(outcome.prompts):
                assert on_prompt
                on_prompt(outcome.slot, outcome.conversation, call, sent)
            if progress and outcome.slot < len(policies):
                progress(done, len(conversations) * len(policies))
            pause()

    with closing(outcomes):
        return add_up(job, reported())


def add_up(job: Job, outcomes: Iterable[Outcome]) -> list[Score]:
    totals = [_Total() for _ in range(len(job.policies) + 1)]
    stated: set[str] = set()
    for outcome in outcomes:
        totals[outcome.slot].add(outcome)
        stated.update(outcome.stated)
    unstated = tuple(fact for fact in job.watch if fact not in stated)
    baseline = replace(totals.pop().score(Policy()), unstated=unstated)
    return [
        replace(total.score(policy), baseline=baseline, unstated=unstated)
        for policy, total in zip(job.policies, totals, strict=True)
    ]


@dataclass(slots=True)
class _Total:
    counts: Counter[str] = field(default_factory=Counter)
    forgotten: Losses = field(default_factory=Losses)
    lost: Losses = field(default_factory=Losses)
    first_failed: Outcome | None = None

    def add(self, outcome: Outcome) -> None:
        self.counts.update(outcome.counts)
        self.forgotten.extend(outcome.forgotten)
        self.lost.extend(outcome.lost)
        if outcome.failure:
            self.counts["failed"] += 1
            self.first_failed = self.first_failed or outcome

    def score(self, policy: Policy) -> Score:
        counts: dict[str, Any] = dict(self.counts)
        if first := self.first_failed:
            counts |= {"failure": first.failure, "failure_at": first.conversation}
        self.forgotten.extend(self.lost)
        return Score(policy, estimated=tokens.is_estimated(), losses=self.forgotten, **counts)


_worker_bench: Bench


def _spread(
    job: Job, conversations: Sequence[Conversation], workers: int
) -> Generator[Outcome, None, None]:
    context = multiprocessing.get_context(START_METHOD)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (job,))
    try:
        for outcomes in pool.map(_work, range(len(conversations)), conversations):
            yield from outcomes
    except BrokenProcessPool as error:
        raise Problem("A process that replayed conversations ended unexpectedly.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: Job) -> None:
    global _worker_bench
    # Ctrl-C reaches the whole process group, and only the parent should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    _worker_bench = Bench(job)


def _work(position: int, conversation: Conversation) -> list[Outcome]:
    return list(_worker_bench.run(position, conversation))
