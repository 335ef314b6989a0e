"""Finding the step that lost a value, by replaying its conversation again."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel

from ..analysis.matching import mentions
from ..middleware.values import Message
from ..policies.spec import Policy
from ..problems import Problem
from ..values import Step
from ..workspace.turns.running import TurnRecorder
from ..workspace.turns.streamed_steps import StepBuilder
from .needed import ValueFinder, texts
from .player import THREAD, Player, Probing, StopReplay, script_of
from .scores import LostValue
from .transcripts.conversation import Conversation

# Only this many steps are kept on each side of the cause. Every step lists the whole history, so
# all steps together would take the square of its length.
REACH = 20


class LossSteps(NamedTuple):
    steps: list[Step]
    cause: int
    """The step that last removed the value, or the call itself if only its request lacked it."""
    turns: int
    """The number of turns in the whole conversation."""


def steps_around(
    loss: LostValue, conversation: Conversation, policy: Policy, summarizer: BaseChatModel
) -> LossSteps:
    """Return the step that caused the loss, among its neighbours."""
    script = script_of(conversation.messages)
    search = _CauseSearch(loss)
    builder = StepBuilder(THREAD, search.add)
    player = Player.of(policy, summarizer)
    callbacks = [TurnRecorder(builder.add_call)]
    probing = Probing([loss.ask] if loss.ask else [], builder.add_probe, callbacks)
    with suppress(StopReplay):
        try:
            player.play(script, lambda _: None, callbacks, builder.add_event, probing)
        except MemoryError:
            raise
        except (Exception, SystemExit):
            pass  # The score reports the crash, and the steps before it can still be shown.
        builder.close_step()
    if not search.is_confirmed:
        raise Problem("Replayed again, the policy did not lose this value at that call.")

    turns = 1 + sum(not script.messages[at].tool_calls for at in script.replies[:-1])
    if loss.ask:
        turns += 1
    steps = [_with_plain_values(step) for step in search.steps]
    return LossSteps(steps, search.cause, max(turns, steps[-1].turn))


class _CauseSearch:
    """Takes steps in order, and keeps those within reach of the likeliest cause so far."""

    def __init__(self, loss: LostValue) -> None:
        self.steps: list[Step] = []
        self.cause = 0
        self.is_confirmed = False
        """Whether the loss's call has been made, and lacked the value again."""
        self._loss = loss
        self._recent: deque[Step] = deque(maxlen=REACH + 1)
        self._calls_made = 0
        self._finder = ValueFinder([loss.value])
        # The key is a text's hash, so that no text stays after the policy has dropped it.
        self._mentions: dict[int, bool] = {}

    def add(self, step: Step) -> None:
        self._recent.append(step)
        if not self.is_confirmed and self._is_new_cause(step):
            self.steps = list(self._recent)
            self.cause = len(self.steps) - 1
        elif self.steps and len(self.steps) <= self.cause + REACH:
            self.steps.append(step)
        elif self.is_confirmed:
            if self._loss.ask:
                self.steps.append(step)  # The probe's own call is kept, however far it is.
            raise StopReplay

    def _is_new_cause(self, step: Step) -> bool:
        was_stored = self._holds(step.before)
        reply = next((call for call in step.calls or () if call.purpose == "reply"), None)
        if reply:
            self._calls_made += 1
        if not reply or self._calls_made != self._loss.call + 1:
            return was_stored and not self._holds(step.after)

        sent = reply.sent
        if sent[:1] != step.before[:1]:
            # The request has a system prompt, which is not searched.
            sent = tuple(message for message in sent if message.role != "system")
        if self._holds(sent):
            raise StopReplay
        self.is_confirmed = True
        return was_stored or not self.steps

    def _holds(self, messages: Sequence[Message]) -> bool:
        if not (self._loss.watched or self._loss.ask):
            return bool(self._finder.held(messages))
        for text in texts(messages):
            if hash(text) not in self._mentions:
                self._mentions[hash(text)] = mentions(text, self._loss.value)
            if self._mentions[hash(text)]:
                return True
        return False


def _with_plain_values(step: Step) -> Step:
    """Return a step that can leave this process, whatever a user's middleware put in the state."""
    return replace(
        step,
        fields_before=_plain(step.fields_before),
        fields_after=_plain(step.fields_after),
        returned=tuple(replace(write, value=_plain(write.value)) for write in step.returned),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or type(value) in (str, int, float, bool, Message):
        return value
    return repr(value)
