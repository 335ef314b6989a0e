"""Replaying and scoring one conversation under each policy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from langchain_core.language_models import BaseChatModel

from ..models.failures import explain
from ..models.providers import ModelChoice
from ..policies.spec import Policy
from ..problems import Problem
from ..values import Message
from .pausing import Pause, go_on
from .player import Player
from .scores import Score
from .script import script_of
from .summaries import Summaries, SummaryMeter
from .tally import Stakes, Tally
from .transcripts.conversation import Conversation

Summarizer = BaseChatModel | Callable[[], BaseChatModel]
"""A model, or a picklable function with which each process makes its own."""
Replayed = tuple[Score, Sequence[Sequence[Message]]]
"""One conversation's score under one policy, and its prompts if they are kept."""


@dataclass
class Replayer:
    policies: Sequence[Policy]
    summarizer: Summarizer
    choice: ModelChoice
    watch: tuple[str, ...]
    keeps_prompts: bool = False
    pause: Pause = go_on
    summaries: Summaries | None = None

    @cached_property
    def players(self) -> Sequence[Player]:
        """Built once in each process."""
        model = self.summarizer if isinstance(self.summarizer, BaseChatModel) else self.summarizer()
        return [Player.of(policy, model) for policy in self.policies]

    def run(self, position: int, conversation: Conversation) -> Iterator[Replayed]:
        """The baseline, and then each policy."""
        self.pause()
        stakes = Stakes(position, script_of(conversation.messages), self.watch, self.pause)
        yield stakes.baseline(), ()
        for slot in range(len(self.players)):
            yield self._replay(slot, stakes)

    def _replay(self, slot: int, stakes: Stakes) -> Replayed:
        tally, place = Tally(stakes), (slot, stakes.position)
        score, prompts = tally.score, []
        meter = SummaryMeter(score, self.pause, self.summaries or Summaries(), place)

        def on_call(sent: list[Message]) -> None:
            self.pause()
            tally.add_call(sent)
            if self.keeps_prompts:
                prompts.append(sent)

        try:
            self.players[slot].play(stakes.script, on_call, [meter])
        except (Exception, SystemExit) as error:
            # A copy, since a raised exception holds its frames and they hold the history.
            score.failure = Problem.from_data(explain(error, self.choice).to_data())
            score.failed, score.failure_at = 1, stakes.position
        return score, prompts
