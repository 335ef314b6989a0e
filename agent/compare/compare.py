"""Replaying conversations under several policies, in this process or in many."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from itertools import starmap

from ..analysis.matching import check_fact
from ..middleware import tokens
from ..middleware.values import Message
from ..models.providers import ModelChoice
from ..policies.spec import Policy
from ..problems import Problem
from .pausing import Pause, go_on
from .player import Player
from .replayer import Replayed, Replayer, Summarizer
from .scores import Score
from .summaries import Summaries
from .transcripts.conversation import Conversation, Probe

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
    probes: Sequence[Probe] = (),
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
    pause: Pause = go_on,
    summaries: Summaries | None = None,
    on_prompt: OnPrompt | None = None,
    players: Sequence[Player] = (),
    is_shared: bool = False,
) -> list[Score]:
    """One score for each policy, in order.

    `probes` join those of each conversation that holds their answer. `choice` names the summarizer
    in a failure, and the key to leave out of it. `summaries` is filled, and `players` stand in for
    the policies' own, only with one worker. `is_shared` fails what a public server cannot
    afford: sandboxed hooks that are slow throughout, and `recall` on a huge conversation.
    """
    tokens.wait_for_vocabulary()
    facts = tuple(dict.fromkeys(map(check_fact, watch)))
    choice = choice or ModelChoice()
    replayer = Replayer(
        policies, summarizer, choice, facts, bool(on_prompt), pause, summaries, is_shared, probes
    )
    if any(policy.has_code for policy in policies):
        workers = 1  # The sandbox has processes of its own, which a fork cannot share.
    # Also with several workers: a file that does not load is one error, not a failure a replay.
    replayer.players = players or replayer.players
    baseline = Score(Policy(), unstated=facts, unasked=tuple(probes))
    scores = [replace(baseline, policy=p, losses=[], baseline=baseline) for p in policies]
    with closing(_replays(replayer, conversations, min(workers, len(conversations)))) as results:
        for position, replays in enumerate(results):
            baseline.add(next(replays)[0])
            for slot, (score, prompts) in enumerate(replays):
                scores[slot].add(score)
                if on_prompt:
                    for call, sent in enumerate(prompts):
                        on_prompt(slot, position, call, sent)
                if progress:
                    progress(position * len(scores) + slot + 1, len(conversations) * len(scores))
                pause()
    for score in (baseline, *scores):
        score.estimated = tokens.is_estimated()
        score.losses.sort(key=lambda loss: (not loss.watched, loss.ask is None))
    return scores


def _replays(
    replayer: Replayer, conversations: Sequence[Conversation], workers: int
) -> Generator[Iterator[Replayed], None, None]:
    if workers <= 1:
        yield from starmap(replayer.run, enumerate(conversations))
        return
    context = multiprocessing.get_context(START_METHOD)
    # A copy, which has no graphs yet and so can be pickled.
    copy = replace(replayer, pause=go_on, summaries=None)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (copy,))
    try:
        yield from map(iter, pool.map(_work, range(len(conversations)), conversations))
    except BrokenProcessPool as error:
        raise Problem("A process that replayed conversations ended unexpectedly.") from error
    finally:
        pool.shutdown(cancel_futures=True)


_worker_replayer: Replayer


def _start_worker(replayer: Replayer) -> None:
    global _worker_replayer
    # Ctrl-C reaches the whole process group, and only the parent should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    _worker_replayer = replayer


def _work(position: int, conversation: Conversation) -> list[Replayed]:
    return list(_worker_replayer.run(position, conversation))
