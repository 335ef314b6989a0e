"""Replaying and scoring one conversation under each policy."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel

from ..models.failures import explain
from ..models.providers import ModelChoice
from ..policies.spec import Policy
from ..problems import Problem
from ..values import Message
from .pausing import Pause, go_on
from .player import Player
from .scores import Loss
from .script import script_of
from .summaries import Summaries, SummaryMeter
from .tally import Case, Tally
from .transcripts.conversation import Conversation

Summarizer = BaseChatModel | Callable[[], BaseChatModel]
"""A model, or a picklable function with which each process makes its own."""


@dataclass(frozen=True, slots=True)
class Job:
    policies: tuple[Policy, ...]
    summarizer: Summarizer
    choice: ModelChoice
    watch: tuple[str, ...]
    keeps_prompts: bool


@dataclass(frozen=True, slots=True)
class Outcome:
    slot: int
    """The policy's position. The one after the last is the baseline."""
    conversation: int
    counts: Counter[str]
    forgotten: Sequence[Loss] = ()
    lost: Sequence[Loss] = ()
    failure: Problem | None = None
    prompts: Sequence[Sequence[Message]] = ()
    stated: Sequence[str] = ()
    """The watched facts that the conversation states. Only the baseline tells."""


class Bench:
    """One process's graphs, built once."""

    def __init__(
        self,
        job: Job,
        pause: Pause = go_on,
        summaries: Summaries | None = None,
        players: Sequence[Player] = (),
    ) -> None:
        self._job = job
        self._pause = pause
        self._summaries = summaries
        model = job.summarizer if isinstance(job.summarizer, BaseChatModel) else job.summarizer()
        self._players = players or [Player.of(policy, model) for policy in job.policies]

    def run_all(self, conversations: Iterable[Conversation]) -> Generator[Outcome, None, None]:
        for position, conversation in enumerate(conversations):
            yield from self.run(position, conversation)

    def run(self, position: int, conversation: Conversation) -> Iterator[Outcome]:
        self._pause()
        case = Case.of(position, script_of(conversation.messages), self._job.watch, self._pause)
        yield Outcome(len(self._players), position, case.baseline(self._pause), stated=case.watched)
        for slot in range(len(self._players)):
            yield self._replay(slot, case)

    def _replay(self, slot: int, case: Case) -> Outcome:
        tally = Tally(case, self._pause)
        meter = SummaryMeter(tally, self._pause, self._summaries, (slot, case.position))
        prompts = []
        failure = None

        def on_call(sent: list[Message]) -> None:
            self._pause()
            tally.add_call(sent)
            if self._job.keeps_prompts:
                prompts.append(sent)

        try:
            self._players[slot].play(case.script, on_call, [meter])
        except (Exception, SystemExit) as error:
            # A copy, since a raised exception holds its frames and they hold the history.
            failure = Problem.from_data(explain(error, self._job.choice).to_data())
        counts, position = tally.counts, case.position
        return Outcome(slot, position, counts, tally.forgotten, tally.lost, failure, prompts)
