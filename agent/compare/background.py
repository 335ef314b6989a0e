"""Replays that a page has started. They run behind the visitors' turns, a few at a time."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from langchain_core.language_models import BaseChatModel

from .. import settings
from ..hosting.process import releasing_memory
from ..models.providers import ModelChoice, build_model
from ..policies.spec import Policy
from ..problems import Problem
from .compare import compare
from .failure import failure_of
from .pausing import Cancelled, Pause
from .scores import Loss, Score
from .shelf import Shelf
from .size import within_limits
from .steps import Scene, scene_of
from .suggestions import values_to_watch
from .summaries import Summaries
from .transcripts.conversation import Conversation, Probe

ABANDONED_SECONDS = 120

Reader = Callable[[Pause], tuple[Iterable[Conversation], Sequence[Problem]]]
"""Gives conversations, and notes on what they leave out."""

_started: set["Replay"] = set()
_starting = threading.Lock()


@dataclass(eq=False, kw_only=True)
class Replay:
    choice: ModelChoice
    problem: Problem | None = None
    ended_by: Literal["cancel", "absence"] | None = None
    looked_at: float = field(default_factory=time.monotonic)
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def is_running(self) -> bool:
        return self in _started and not self.ended_by

    @property
    def takes_a_place(self) -> bool:
        return True

    def start(self) -> None:
        with _starting:
            limit = settings.limits().running_replays
            if sum(replay.takes_a_place for replay in _started) >= limit:
                raise Problem(
                    "The server is running its limit of {limit} comparisons. Try again soon.",
                    limit=limit,
                )
            _started.add(self)
        threading.Thread(target=self.run, name="compare", daemon=True).start()

    def cancel(self) -> None:
        if not self.finished.is_set():
            self.ended_by = "cancel"

    def run(self) -> None:
        with releasing_memory():
            try:
                self._work()
            except Cancelled:
                pass
            except Exception as error:
                self.problem = failure_of(error, self.choice)
            finally:
                self._let_go()
                with _starting:
                    _started.discard(self)
                self.finished.set()

    def _work(self) -> None:
        raise NotImplementedError

    def _let_go(self) -> None:
        """Drop what only the work needed."""

    def _pause(self) -> None:
        if time.monotonic() - self.looked_at > ABANDONED_SECONDS and not settings.is_local():
            self.ended_by = self.ended_by or "absence"
        if self.ended_by:
            raise Cancelled


@dataclass(eq=False)
class Comparison(Replay):
    read: Reader | None
    policies: Sequence[Policy]
    watch: Sequence[str]
    summarizer: BaseChatModel | None = field(repr=False)
    probes: Sequence[Probe] = ()
    conversations: Shelf[Conversation] | None = None
    """`None` until they are read."""
    names: list[str] = field(default_factory=list)
    notes: Sequence[Problem] = ()
    progress: float = 0.0
    scores: list[Score] | None = None
    suggested: Sequence[str] = ()
    """Values to watch, if nothing was watched or probed."""
    summaries: Summaries = field(default_factory=Summaries)

    @property
    def takes_a_place(self) -> bool:
        # A provider's call cannot be interrupted, but it needs nothing and is the last one.
        return not (self.ended_by and self.summaries.is_waiting)

    def _work(self) -> None:
        assert self.summarizer
        if self.conversations is None:
            with releasing_memory():
                self.conversations = Shelf(self._read(), self._pause)
        scores = compare(
            self.conversations,
            self.policies,
            summarizer=self.summarizer,
            choice=self.choice,
            watch=self.watch,
            probes=self.probes,
            progress=lambda done, total: setattr(self, "progress", done / total),
            pause=self._pause,
            summaries=None if self.choice.is_offline else self.summaries,
            is_shared=not settings.is_local(),
        )
        if not (scores[0].watched or scores[0].probes):
            self.suggested = values_to_watch(self.conversations)
        self._pause()
        self.scores = scores

    def _read(self) -> Iterator[Conversation]:
        assert self.read
        conversations, self.notes = self.read(self._pause)
        for conversation in conversations if settings.is_local() else within_limits(conversations):
            self.names.append(conversation.name)
            yield conversation

    def _let_go(self) -> None:
        # The results may outlive the session, and the key must not.
        self.read = self.summarizer = None
        self.choice = ModelChoice(self.choice.name, base_url=self.choice.base_url)


@dataclass(eq=False)
class Opening(Replay):
    """The replay of one loss."""

    comparison: Comparison
    slot: int
    loss: Loss
    scene: Scene | None = None

    def _work(self) -> None:
        comparison, position = self.comparison, self.loss.conversation
        assert comparison.conversations
        if self.choice.is_offline:
            summarizer = build_model(self.choice, local=False)
        else:
            summarizer = comparison.summaries.model((self.slot, position), self.choice.name)
        conversation, policy = comparison.conversations[position], comparison.policies[self.slot]
        self.scene = scene_of(self.loss, conversation, policy, summarizer, self._pause)
