"""A loss, opened where it happened: the step that caused it, among its neighbours."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import cached
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from ..analysis.matching import mentions
from ..middleware.messages import to_message
from ..middleware.recorder.table import Call
from ..middleware.values import Message
from ..policies.spec import Policy
from ..problems import Problem
from ..values import INPUT_NODE, ModelCall, Step, Write
from ..workspace.turns.recorder import TurnRecorder
from .needed import ValueFinder, texts
from .pausing import Pause, go_on
from .player import THREAD, Player, Probing
from .scores import Loss
from .script import script_of
from .transcripts.conversation import Conversation

# Every step lists the whole history, so all of them would take the square of its length.
REACH = 20


@dataclass(frozen=True, slots=True)
class Scene:
    steps: list[Step]
    cause: int
    """The step that last removed the value, or the call itself if only its request lacked it."""
    turns: int
    """In the whole conversation."""


class _Enough(BaseException):
    """The rest of the conversation is out of reach."""


def scene_of(
    loss: Loss,
    conversation: Conversation,
    policy: Policy,
    summarizer: BaseChatModel,
    pause: Pause = go_on,
) -> Scene:
    script = script_of(conversation.messages)
    search = _Search(loss, pause)
    builder = _StepBuilder(search)
    player = Player.of(policy, summarizer)
    # A crash is its `Score`'s to report.
    with suppress(_Enough):
        with suppress(Exception, SystemExit):
            callbacks = [TurnRecorder(builder.add_call)]
            probing = Probing([loss.ask] if loss.ask else [], builder.add_probe, callbacks)
            player.play(script, lambda _: None, callbacks, builder.add_event, probing)
        builder.close_step()
    if not search.is_confirmed:
        raise Problem("Replayed again, the policy did not lose this value at that call.")
    turns = (
        1 + bool(loss.ask) + sum(not script.messages[at].tool_calls for at in script.replies[:-1])
    )
    return Scene(search.steps, search.cause, max(turns, search.steps[-1].turn))


class _Search:
    """Takes steps in order, and keeps those within reach of the likeliest cause so far."""

    def __init__(self, loss: Loss, pause: Pause) -> None:
        self.steps: list[Step] = []
        self.cause = 0
        self.is_confirmed = False
        self._loss = loss
        self._pause = pause
        self._recent: deque[Step] = deque(maxlen=REACH + 1)
        self._calls = 0
        self._finder = ValueFinder([loss.value])
        # By hash, so that it keeps no text that a policy wrote and dropped.
        self._mentions = cached({}, key=hash)(partial(mentions, fact=loss.value))

    def add(self, step: Step) -> None:
        self._pause()
        self._recent.append(step)
        is_cause = False
        if not self.is_confirmed:
            reply = next((call for call in step.calls or () if call.purpose == "reply"), None)
            was_stored = self._holds(step.before)
            if reply and self._calls == self._loss.call:
                # The system prompt is not searched.
                has_prompt = reply.sent[:1] != step.before[:1]
                sent = [m for m in reply.sent if not (has_prompt and m.role == "system")]
                if self._holds(sent):
                    raise _Enough
                self.is_confirmed, is_cause = True, was_stored or not self.steps
            else:
                is_cause = was_stored and not self._holds(step.after)
            self._calls += bool(reply)
        if is_cause:
            self.steps, self.cause = list(self._recent), len(self._recent) - 1
        elif self.steps and len(self.steps) <= self.cause + REACH:
            self.steps.append(step)
        elif self.is_confirmed:
            if self._loss.ask:
                self.steps.append(step)  # The probe's own call, however far.
            raise _Enough

    def _holds(self, messages: Sequence[Message]) -> bool:
        if self._loss.watched or self._loss.ask:
            return any(map(self._mentions, texts(messages)))
        return bool(self._finder.held(messages))


class _StepBuilder:
    """Steps from a graph's stream. Checkpoints would store the history again at every step."""

    def __init__(self, search: _Search) -> None:
        self._search = search
        self._last = Step(THREAD, "", None, 0, (), (), ())
        self._state: dict[str, Any] = {}
        self._results: list[dict[str, Any]] = []
        self._calls: list[ModelCall] = []
        self._read: dict[int, tuple[BaseMessage, object, Message]] = {}

    def add_call(self, call: Call) -> None:
        reply = to_message(call.reply) if call.reply else None
        sent = tuple(map(self._message, call.sent))
        self._calls.append(ModelCall(call.purpose, call.model, sent, reply))

    def add_probe(self, _: int, sent: list[Message]) -> None:
        """Its call gets no reply, so the graph reports no step for it."""
        self.close_step()
        self._results = [{"name": "model", "result": {}}]
        self._calls = [ModelCall("reply", "", tuple(sent), Message("", "assistant", ""))]

    def add_event(self, mode: str, event: Any) -> None:
        if mode == "values":
            self._state = event
        elif mode == "tasks" and "result" in event:
            self._results += [event] * (event["error"] is None)
        else:
            # A node or a turn starts, so the nodes before it have made their step.
            self.close_step()
            if mode == "input":
                self._results = [{"name": INPUT_NODE, "result": {"messages": event}}]

    def close_step(self) -> None:
        if not self._results:
            return
        last, stored = self._last, self._state.get("messages", ())
        after = tuple(map(self._message, stored))
        self._read = {id(m): (m, m.content, read) for m, read in zip(stored, after, strict=True)}
        nodes = tuple(dict.fromkeys(task["name"] for task in self._results))
        self._last = Step(
            thread=THREAD,
            checkpoint=str(int(last.checkpoint or 0) + 1),
            parent=last.checkpoint or None,
            turn=last.turn + (INPUT_NODE in nodes),
            nodes=nodes,
            before=last.after,
            after=after,
            fields_before=last.fields_after,
            fields_after={name: v for name, v in self._state.items() if name != "messages"},
            returned=tuple(
                Write(task["name"], name, self._written(value))
                for task in self._results
                for name, value in task["result"].items()
            ),
            calls=tuple(self._calls),
        )
        self._results, self._calls = [], []
        self._search.add(self._last)

    def _written(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._written, value))
        return self._message(value) if isinstance(value, BaseMessage) else value

    def _message(self, message: BaseMessage) -> Message:
        """The same object for as long as it stays, so that the steps share it."""
        known = self._read.get(id(message))
        return known[2] if known and known[1] is message.content else to_message(message)
