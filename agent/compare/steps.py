"""Finding the step that lost a value, by replaying its conversation again."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from ..analysis.matching import mentions
from ..middleware.messages import to_message
from ..middleware.recorder.table import RecordedCall
from ..middleware.values import Message
from ..policies.spec import Policy
from ..problems import Problem
from ..values import INPUT_NODE, ModelCall, Step, Write
from ..workspace.turns.running import TurnRecorder
from .needed import ValueFinder, texts
from .player import THREAD, Player, Probing, script_of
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


class _StopReplay(BaseException):
    """No later step is needed. This is not an `Exception`, so that no middleware catches it."""


def steps_around(
    loss: LostValue, conversation: Conversation, policy: Policy, summarizer: BaseChatModel
) -> LossSteps:
    """Return the step that caused the loss, among its neighbours."""
    script = script_of(conversation.messages)
    search = _CauseSearch(loss)
    builder = _StepBuilder(search)
    player = Player.of(policy, summarizer)
    callbacks = [TurnRecorder(builder.add_call)]
    probing = Probing([loss.ask] if loss.ask else [], builder.add_probe, callbacks)
    with suppress(_StopReplay):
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
            raise _StopReplay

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
            raise _StopReplay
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


class _StepBuilder:
    """Builds steps from a graph's stream.

    The checkpoint reader cannot serve here. A checkpoint for each step would serialize the whole
    history each time, while these steps share their messages.
    """

    def __init__(self, search: _CauseSearch) -> None:
        self._search = search
        self._last = Step(THREAD, "", None, 0, (), (), ())
        self._count = 0
        self._state: dict[str, Any] = {}
        self._tasks: list[dict[str, Any]] = []
        self._calls: list[ModelCall] = []
        # For each stored message, by its `id()`: the message, its content and its parsed form.
        self._parsed: dict[int, tuple[BaseMessage, object, Message]] = {}

    def add_call(self, call: RecordedCall) -> None:
        reply = to_message(call.reply) if call.reply else None
        sent = tuple(map(self._message, call.sent))
        self._calls.append(ModelCall(call.purpose, call.model, sent, reply))

    def add_probe(self, _: int, sent: list[Message]) -> None:
        """Add a step for the probe's call. The graph reports none, as the call gets no reply."""
        self.close_step()
        self._tasks = [{"name": "model", "result": {}}]
        self._calls = [ModelCall("reply", "", tuple(sent), Message("", "assistant", ""))]

    def add_event(self, mode: str, event: Any) -> None:
        if mode == "values":
            self._state = event
        elif mode == "tasks" and "result" in event:
            if event["error"] is None:
                self._tasks.append(event)
        else:
            # A node or a turn starts, so the nodes before it have finished their step.
            self.close_step()
            if mode == "input":
                self._tasks = [{"name": INPUT_NODE, "result": {"messages": event}}]

    def close_step(self) -> None:
        if not self._tasks:
            return
        stored = self._state.get("messages", ())
        after = tuple(map(self._message, stored))
        self._parsed = {
            id(message): (message, message.content, parsed)
            for message, parsed in zip(stored, after, strict=True)
        }
        nodes = tuple(dict.fromkeys(task["name"] for task in self._tasks))
        last = self._last
        self._count += 1
        self._last = Step(
            thread=THREAD,
            checkpoint=str(self._count),
            parent=last.checkpoint or None,
            turn=last.turn + 1 if INPUT_NODE in nodes else last.turn,
            nodes=nodes,
            before=last.after,
            after=after,
            fields_before=last.fields_after,
            fields_after={name: v for name, v in self._state.items() if name != "messages"},
            returned=tuple(
                Write(task["name"], name, self._written(value))
                for task in self._tasks
                for name, value in task["result"].items()
            ),
            calls=tuple(self._calls),
        )
        self._tasks, self._calls = [], []
        self._search.add(self._last)

    def _written(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._written, value))
        return self._message(value) if isinstance(value, BaseMessage) else value

    def _message(self, message: BaseMessage) -> Message:
        """Parse a message. An unchanged message gives the same object, which the steps share."""
        if id(message) in self._parsed:
            _, content, parsed = self._parsed[id(message)]
            if content is message.content:
                return parsed
        return to_message(message)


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
