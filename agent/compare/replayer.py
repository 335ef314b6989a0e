"""Replaying and scoring one conversation under each policy."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from langchain_core.language_models import BaseChatModel

from ..middleware.values import Message
from ..models.providers import ModelChoice
from ..policies.spec import Policy
from ..problems import Problem
from .failure import failure_of
from .pausing import Pause, go_on
from .player import Player, Probing
from .scores import Score
from .size import check_recall
from .summaries import Summaries, SummaryMeter
from .tally import Stakes, Tally
from .transcripts.conversation import Conversation, Probe

Summarizer = BaseChatModel | Callable[[], BaseChatModel]
"""A model, or a picklable function with which each process makes its own."""
Replayed = tuple[Score, Sequence[Sequence[Message]]]
"""One conversation's score under one policy, and its prompts if they are kept."""

# Ordinary hooks take a tenth of this for a call.
CODE_SECONDS_A_CALL = 0.1
SPARE_CODE_SECONDS = 15.0


@dataclass
class Replayer:
    policies: Sequence[Policy]
    summarizer: Summarizer
    choice: ModelChoice
    watch: tuple[str, ...]
    keeps_prompts: bool = False
    pause: Pause = go_on
    summaries: Summaries | None = None
    is_shared: bool = False
    probes: Sequence[Probe] = ()
    _given_up: set[int] = field(default_factory=set, init=False)
    _spare_seconds: float = field(default_factory=lambda: SPARE_CODE_SECONDS, init=False)

    @cached_property
    def players(self) -> Sequence[Player]:
        """Built once in each process."""
        model = self.summarizer if isinstance(self.summarizer, BaseChatModel) else self.summarizer()
        return [Player.of(policy, model) for policy in self.policies]

    def run(self, position: int, conversation: Conversation) -> Iterator[Replayed]:
        """The baseline, and then each policy."""
        self.pause()
        stakes = Stakes(position, conversation, self.watch, self.probes, self.pause)
        yield stakes.baseline(), ()
        for slot in range(len(self.players)):
            yield self._replay(slot, stakes)

    def _replay(self, slot: int, stakes: Stakes) -> Replayed:
        tally, place = Tally(stakes), (slot, stakes.position)
        score = tally.score
        prompts: list[list[Message]] = []
        if slot in self._given_up:
            score.failed = 1
            return score, prompts
        known = self.summaries or Summaries()
        meter = SummaryMeter(score, self.pause, known, place)
        # What a probe's summary costs counts in no score.
        probes = Score(Policy())
        probe_meter = SummaryMeter(probes, self.pause, known, place)
        has_code = self.policies[slot].has_code
        since, summaries = time.monotonic(), 0

        def count(add: Callable[[], None]) -> None:
            nonlocal since, summaries
            # The wait for a summary is not the hooks' doing.
            made = score.summary_calls + probes.summary_calls
            if has_code and self.is_shared and summaries == made:
                self._charge(time.monotonic() - since)
            self.pause()
            add()
            since, summaries = time.monotonic(), made

        def on_call(sent: list[Message]) -> None:
            count(partial(tally.add_call, sent))
            if self.keeps_prompts:
                prompts.append(sent)

        def on_probe(at: int, sent: list[Message]) -> None:
            count(partial(tally.add_probe, at, sent))

        probing = Probing([probe.ask for probe in stakes.probes], on_probe, [probe_meter])
        try:
            if self.is_shared:
                check_recall(self.policies[slot], stakes.tokens)
            self.players[slot].play(stakes.script, on_call, [meter], probing=probing)
        except (Exception, SystemExit) as error:
            score.failure = failure_of(error, self.choice)
            score.failed, score.failure_at = 1, stakes.position
            if has_code:  # An endless hook would use up its time again in every conversation.
                self._given_up.add(slot)
        return tally.finish(), prompts

    def _charge(self, seconds: float) -> None:
        self._spare_seconds += CODE_SECONDS_A_CALL - seconds
        if self._spare_seconds < 0:
            self._spare_seconds = 0
            raise Problem(
                "The hooks take over {limit} ms a call on average, which is too slow for this"
                " server. Run Threadglass on your own machine to compare them.",
                limit=round(CODE_SECONDS_A_CALL * 1000),
            )
