"""Replaying conversations under several policies, in this process or on every core."""

import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from langchain_core.language_models import BaseChatModel

from ..analysis.matching import check_fact
from ..analysis.probes import Probe
from ..middleware import tokens
from ..middleware.values import Message
from ..models.failures import explain
from ..models.providers import ModelChoice
from ..policies.spec import Policy
from ..problems import Problem
from ..sandbox.faults import CodeProblem
from .player import Player, Probing
from .scores import LostValue, Score
from .scoring import Expectations, Scorer
from .summaries import PaidSummaries, PaidSummary, SummaryCallback
from .transcripts.conversation import Conversation

Summarizer = BaseChatModel | Callable[[], BaseChatModel]
"""A model, or a picklable function with which each process makes its own model."""
OnPrompt = Callable[[int, int, int, Sequence[Message]], None]
"""Takes the positions of the policy, the conversation and the call, and what was sent."""

# A fork starts with LangChain imported and the vocabulary loaded, which saves seconds. Windows has
# no fork, and on macOS it is not safe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

# On a public server, these limits fail one policy and let the others finish. Ordinary hooks take a
# tenth of this time for a call.
HOOK_SECONDS_A_CALL = 0.1
SPARE_HOOK_SECONDS = 15.0
MAX_RECALL_TOKENS = 1_000_000


def compare(
    conversations: Sequence[Conversation],
    policies: Sequence[Policy],
    *,
    summarizer: Summarizer,
    choice: ModelChoice | None = None,
    watch: Sequence[str] = (),
    probes: Sequence[Probe] = (),
    processes: int = 1,
    progress: Callable[[int, int], None] | None = None,
    on_prompt: OnPrompt | None = None,
    summaries: PaidSummaries | None = None,
    players: Sequence[Player] = (),
    is_public: bool = False,
) -> list[Score]:
    """Return one score for each policy, in order.

    Args:
        choice: Names the summarizer in a failure's text, and the key to leave out of that text.
        probes: These are asked in each conversation that holds their answer.
        progress: Takes the number of finished replays, and the number of all.
        summaries: This is filled with what the summarizer answered.
        players: These stand in for the policies' own. They need `processes=1`.
        is_public: Fail hooks that are slow throughout, and `recall` on a huge conversation.
    """
    tokens.wait_for_vocabulary()
    facts = tuple(dict.fromkeys(map(check_fact, watch)))
    replayer = _Replayer(
        policies, summarizer, choice or ModelChoice(), facts, probes, bool(on_prompt), is_public
    )
    # Players are built first, so that a file which does not load is one error and not many.
    replayer.players = players or replayer.build_players()
    if any(policy.has_code for policy in policies):
        processes = 1  # The sandbox has processes of its own, which a fork cannot share.

    baseline = Score(Policy(), unstated=facts, unasked=tuple(probes))
    scores = [replace(baseline, policy=policy, usage={}, baseline=baseline) for policy in policies]
    losses: list[list[LostValue]] = [[] for _ in policies]
    with closing(_replay_all(replayer, conversations, processes)) as replays:
        for done, replay in enumerate(replays, 1):
            if replay.slot == 0:
                baseline.add(replay.baseline)
            scores[replay.slot].add(replay.score)
            losses[replay.slot] += replay.score.losses
            if summaries is not None and replay.summaries:
                summaries[replay.slot, replay.position] = replay.summaries
            if on_prompt:
                for call, sent in enumerate(replay.prompts):
                    on_prompt(replay.slot, replay.position, call, sent)
            if progress:
                progress(done, len(conversations) * len(policies))

    baseline.estimated = tokens.is_estimated()
    for score, lost in zip(scores, losses, strict=True):
        score.estimated = baseline.estimated
        lost.sort(key=_listing_order)
        score.losses = lost
    return scores


def _listing_order(loss: LostValue) -> int:
    if loss.watched:
        return 0
    return 1 if loss.ask else 2


class _Replay(NamedTuple):
    """The outcome of conversation number `position` under policy number `slot`."""

    slot: int
    position: int
    score: Score
    baseline: Score
    prompts: list[list[Message]]
    summaries: list[PaidSummary]


@dataclass
class _Replayer:
    """Replays one conversation at a time under every policy."""

    policies: Sequence[Policy]
    summarizer: Summarizer
    choice: ModelChoice
    watch: Sequence[str]
    probes: Sequence[Probe]
    keeps_prompts: bool
    is_public: bool
    players: Sequence[Player] = ()
    _abandoned_slots: set[int] = field(default_factory=set)
    _hooks_overtime: float = 0

    def build_players(self) -> list[Player]:
        model = self.summarizer if isinstance(self.summarizer, BaseChatModel) else self.summarizer()
        return [Player.of(policy, model) for policy in self.policies]

    def replay(self, position: int, conversation: Conversation) -> Iterator[_Replay]:
        self.players = self.players or self.build_players()
        expected = Expectations(position, conversation, self.watch, self.probes)
        baseline = expected.baseline()
        for slot, policy in enumerate(self.policies):
            if not self.players[slot].has_middleware and not self.keeps_prompts:
                # The baseline is this score already, and takes no run of the graph.
                yield _Replay(slot, position, baseline, baseline, prompts=[], summaries=[])
                continue
            scorer = Scorer(expected, policy)
            replay = _Replay(slot, position, scorer.score, baseline, prompts=[], summaries=[])
            if slot in self._abandoned_slots:
                replay.score.failed = 1
                yield replay
                continue
            try:
                self._play(expected, scorer, replay)
            except MemoryError:
                raise
            except (Exception, SystemExit) as error:
                replay.score.failed = 1
                replay.score.failure = failure_of(error, self.choice)
                replay.score.failure_at = position
                if policy.has_code:
                    # An endless hook would use up its time again in every conversation.
                    self._abandoned_slots.add(slot)
            scorer.finish()
            yield replay

    def _play(self, expected: Expectations, scorer: Scorer, replay: _Replay) -> None:
        """Play the conversation into `scorer`, and add its prompts and summaries to `replay`."""
        policy = self.policies[replay.slot]
        if self.is_public and policy.has_recall and expected.tokens > MAX_RECALL_TOKENS:
            raise Problem(
                "On this server, recall takes conversations of up to {limit} tokens."
                " Run Threadglass on your own machine for longer ones.",
                limit=MAX_RECALL_TOKENS,
            )
        started, summaries = time.monotonic(), 0

        def score(add: Callable[..., None], *call: object) -> None:
            nonlocal started, summaries
            # The time that a summary took is not the hooks'.
            if self.is_public and policy.has_code and summaries == len(replay.summaries):
                self._charge_hooks(time.monotonic() - started)
            add(*call)
            started, summaries = time.monotonic(), len(replay.summaries)

        def on_call(sent: list[Message]) -> None:
            score(scorer.add_call, sent)
            if self.keeps_prompts:
                replay.prompts.append(sent)

        counted = SummaryCallback(replay.summaries, scorer.add_summary)
        # A summary that a probe sets off counts in no score.
        uncounted = SummaryCallback(replay.summaries, None)
        asks = [probe.ask for probe in expected.probes]
        probing = Probing(asks, partial(score, scorer.add_probe), [uncounted])
        self.players[replay.slot].play(expected.script, on_call, [counted], probing=probing)

    def _charge_hooks(self, seconds: float) -> None:
        """Fail hooks that are slow on average, since other visitors wait for the worker."""
        self._hooks_overtime += seconds - HOOK_SECONDS_A_CALL
        if self._hooks_overtime > SPARE_HOOK_SECONDS:
            self._hooks_overtime = SPARE_HOOK_SECONDS
            raise Problem(
                "The hooks take over {limit} ms a call on average, which is too slow for this"
                " server. Run Threadglass on your own machine to compare them.",
                limit=round(HOOK_SECONDS_A_CALL * 1000),
            )


def failure_of(error: BaseException, choice: ModelChoice) -> Problem:
    """Return the error as a `Problem` that holds no key and can be kept with the results."""
    # The result is a copy, because a raised exception holds its frames and so the conversations.
    data = explain(error, choice).to_data()
    if not isinstance(error, CodeProblem):
        return Problem.from_data(data)
    copy = CodeProblem.from_data(data)
    copy.printed = error.printed
    return copy


def _replay_all(
    replayer: _Replayer, conversations: Sequence[Conversation], processes: int
) -> Generator[_Replay, None, None]:
    """Yield the replays in the order of the conversations, and then of the policies."""
    processes = min(processes, len(conversations))
    if processes <= 1:
        for position, conversation in enumerate(conversations):
            yield from replayer.replay(position, conversation)
        return
    context = multiprocessing.get_context(START_METHOD)
    # A player cannot be pickled, so each process builds its own.
    pool = ProcessPoolExecutor(processes, context, _start_process, (replace(replayer, players=()),))
    try:
        for replays in pool.map(_replay_in_process, range(len(conversations)), conversations):
            yield from replays
    except BrokenProcessPool as error:
        raise Problem("A process that replayed conversations ended unexpectedly.") from error
    finally:
        pool.shutdown(cancel_futures=True)


_process_replayer: _Replayer


def _start_process(replayer: _Replayer) -> None:
    global _process_replayer
    # Ctrl-C reaches the whole process group, and only the parent should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    _process_replayer = replayer


def _replay_in_process(position: int, conversation: Conversation) -> Iterable[_Replay]:
    return list(_process_replayer.replay(position, conversation))
