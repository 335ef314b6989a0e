"""Playing a recorded conversation through a real `create_agent` graph.

The graph runs the policy's real middleware. Its model and its tools answer from the recording.
"""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState, ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from ..approvals import asked_calls, decisions
from ..middleware.messages import to_message
from ..middleware.recall.migration import StateWithArchive
from ..middleware.thinking import bound
from ..middleware.values import Message
from ..policies.build import Middleware, build_middleware, with_sync_hooks
from ..policies.spec import Policy
from ..problems import Problem
from ..to_langchain import to_langchain
from ..workspace.turns.agent import Context

THREAD = "replay"
USER_ID = "user"
MODEL_TYPE = "recorded"

OnCall = Callable[[list[Message]], None]
"""Takes what a model call was sent."""
OnEvent = Callable[[str, Any], None]
"""Takes the graph's `values` and `tasks` streams, and before each turn its `input` messages."""


@dataclass(frozen=True, slots=True)
class Script:
    """A recorded conversation, cut at its model calls."""

    system_prompt: str
    messages: tuple[Message, ...]
    """The messages after the system prompt, up to the last assistant message."""
    replies: tuple[int, ...]
    """The positions of the assistant's messages. Each is the reply to one model call."""
    rest: tuple[Message, ...]
    """The messages after the last reply. Only a probe's call is sent them."""

    @property
    def system(self) -> list[Message]:
        """The system prompt as a message, if there is one."""
        return [Message("", "system", self.system_prompt)] if self.system_prompt else []

    def before(self, call: int) -> Sequence[Message]:
        """Return the messages between the previous call's reply and this call's."""
        start = self.replies[call - 1] + 1 if call else 0
        return self.messages[start : self.replies[call]]


def script_of(recorded: Sequence[Message]) -> Script:
    system = [m.text for m in takewhile(lambda message: message.role == "system", recorded)]
    messages = recorded[len(system) :]
    # The graph merges messages by id, so each needs an id of its own.
    if len({message.id for message in messages if message.id}) < len(messages):
        messages = [replace(message, id=f"m{at}") for at, message in enumerate(messages, 1)]
    replies = tuple(at for at, message in enumerate(messages) if message.role == "assistant")
    end = replies[-1] + 1 if replies else 0
    return Script("\n\n".join(system), tuple(messages[:end]), replies, tuple(messages[end:]))


class Probing(NamedTuple):
    """Questions to ask at a conversation's end, each apart from the others."""

    asks: Sequence[str]
    on_call: Callable[[int, list[Message]], None]
    """Takes a question's position and what was sent, which is empty if a hook ended the turn."""
    callbacks: Sequence[BaseCallbackHandler] = ()


class StopReplay(BaseException):
    """No later call is needed. This is not an `Exception`, so that no middleware catches it."""


class _EndOfRecording(BaseException):
    """The last reply called a tool, or a probe has reached the model.

    This is not an `Exception`, because retrying middleware would catch that.
    """


class _Cursor:
    """The point that a replay has reached in its script. It answers the model and tool calls."""

    def __init__(self, script: Script, on_call: OnCall) -> None:
        self.script = script
        self.on_call = on_call
        self.calls_made = 0
        self.reply_is_due = False
        self.probed: list[Message] | None = None
        """While a probe is asked, this collects what its call is sent."""
        self._results: list[tuple[ToolCall, list[AnyMessage]]] = []
        self._answered_node: str | None = None
        self._lock = threading.Lock()

    def next_input(self) -> list[AnyMessage]:
        self.reply_is_due = True
        return [to_langchain(message) for message in self.script.before(self.calls_made)]

    def reply(self, sent: Sequence[BaseMessage]) -> AnyMessage:
        if self.probed is not None:
            self.probed += map(to_message, sent)
            raise _EndOfRecording
        # A wrapper that calls the model twice must not get the reply that follows a tool's result.
        node = ensure_config()["metadata"].get("langgraph_checkpoint_ns")
        if not self.reply_is_due or (node and node == self._answered_node):
            raise Problem("The policy made a model call that the recording has no answer for.")
        self._answered_node = node
        self.on_call([to_message(message) for message in sent])
        recorded = self.script.messages[self.script.replies[self.calls_made]]
        reply = bound(to_langchain(recorded), sent)
        assert isinstance(reply, AIMessage)
        self.calls_made += 1
        self.reply_is_due = False
        self._results = []
        if reply.tool_calls and self.calls_made < len(self.script.replies):
            self._prepare_results(reply.tool_calls)
        return reply

    def _prepare_results(self, calls: Sequence[ToolCall]) -> None:
        """Pair each tool call with a recorded message. Ids can recur, so this goes by position.

        The last call also brings all else that was recorded before the next reply. So a missing
        result or a user's interruption is replayed as it was.
        """
        following = self.next_input()
        last = len(calls) - 1
        for at in range(last):
            self._results.append((calls[at], following[at : at + 1]))
        self._results.append((calls[last], following[last:]))

    def results(self, call: ToolCall) -> list[AnyMessage]:
        with self._lock:
            if not self._results:
                raise _EndOfRecording
            # A middleware may have edited the call, so the closest recorded call answers it.
            likeness = [(known["id"] == call["id"], known == call) for known, _ in self._results]
            _, messages = self._results.pop(likeness.index(max(likeness)))
            return messages


_NO_CURSOR = _Cursor(script_of(()), lambda _: None)


class RecordedTools(AgentMiddleware[AgentState[Any], Any]):
    """Answers every tool call from the recording, so that no tool has to be declared."""

    def __init__(self) -> None:
        self.cursor = _NO_CURSOR

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> ToolMessage | Command[Any]:  # noqa: ARG002
        results = self.cursor.results(request.tool_call)
        if len(results) == 1 and isinstance(results[0], ToolMessage):
            return results[0]
        return Command(update={"messages": results})


class RecordedModel(BaseChatModel):
    """A chat model whose replies come from a function."""

    answer: Callable[[Sequence[BaseMessage]], BaseMessage]

    @property
    def _llm_type(self) -> str:
        return MODEL_TYPE

    def bind_tools(self, *_: Any, **__: Any) -> "RecordedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.answer(messages))])


class _NewestValuesSaver(InMemorySaver):
    """Forgets each field's older values. Otherwise every turn would store the history again."""

    is_frozen = False
    """While this is true nothing is saved, so each turn starts from the same checkpoint."""

    def put_writes(self, *args: Any, **named: Any) -> None:
        if not self.is_frozen:
            super().put_writes(*args, **named)

    def put(self, config: RunnableConfig, checkpoint: Any, *rest: Any, **named: Any) -> Any:
        if self.is_frozen:
            return config
        saved = super().put(config, checkpoint, *rest, **named)
        newest = {}
        for (thread, namespace, channel, version), (kind, _) in self.blobs.items():
            if kind != "empty":
                newest[thread, namespace, channel] = version
        for thread, namespace, channel, version in list(self.blobs):
            is_newest = newest.get((thread, namespace, channel)) == version
            if not is_newest and checkpoint["channel_versions"].get(channel) != version:
                del self.blobs[thread, namespace, channel, version]
        return saved


class Player:
    """Plays one script at a time under one list of middleware.

    With `checkpoints`, or with middleware that declares state, a turn finds the whole state that
    the last turn left. Otherwise only the messages carry over, which is quicker.
    """

    def __init__(self, middleware: Sequence[Middleware], *, checkpoints: bool) -> None:
        self.has_middleware = bool(middleware)
        self._tools = RecordedTools()
        stateless = (self._tools.state_schema, StateWithArchive)
        has_state = any(item.state_schema not in stateless for item in middleware)
        self._saver = _NewestValuesSaver() if checkpoints or has_state else None
        self._middleware = [*map(with_sync_hooks, middleware), self._tools]
        self._model = RecordedModel(answer=lambda sent: self._tools.cursor.reply(sent), cache=False)
        self._graph: Any = None
        self._system_prompt = ""
        self._stored: list[AnyMessage] = []

    @classmethod
    def of(cls, policy: Policy, summarizer: BaseChatModel) -> "Player":
        return cls(build_middleware(policy, summarizer), checkpoints=policy.has_file)

    def play(
        self,
        script: Script,
        on_call: OnCall,
        callbacks: Sequence[BaseCallbackHandler] = (),
        on_event: OnEvent | None = None,
        probing: Probing | None = None,
    ) -> None:
        """Call `on_call` with what the model is sent, once for each recorded reply."""
        if self._graph is None or script.system_prompt != self._system_prompt:
            self._system_prompt = script.system_prompt
            self._graph = create_agent(
                self._model,
                system_prompt=script.system_prompt or None,
                middleware=self._middleware,
                checkpointer=self._saver,
            )
        self._graph.store = InMemoryStore()
        self._tools.cursor = _Cursor(script, on_call)
        steps_for_a_call = 2 * len(self._middleware) + 4
        config: RunnableConfig = {
            "configurable": {"thread_id": THREAD, "user_id": USER_ID},
            "callbacks": list(callbacks),
            "recursion_limit": steps_for_a_call * (len(script.replies) + 2),
            # Recorded tools never wait, and each thread's stack counts against a worker's memory.
            "max_concurrency": 2,
        }
        try:
            with suppress(_EndOfRecording):
                self._play_turns(config, on_event)
            if probing:
                self._probe(probing, config | {"callbacks": list(probing.callbacks)}, on_event)
        finally:
            # Only a full garbage collection frees a graph, so it must let the messages go now.
            self._tools.cursor = _NO_CURSOR
            self._stored = []
            self._graph.store = None
            if self._saver:
                self._saver.is_frozen = False
                self._saver.delete_thread(THREAD)

    def _play_turns(self, config: RunnableConfig, on_event: OnEvent | None) -> None:
        cursor = self._tools.cursor
        while cursor.calls_made < len(cursor.script.replies):
            self._play_turn(self._stored, cursor.next_input(), config, on_event)
            if cursor.reply_is_due:
                raise Problem("The policy ended a turn before the recorded reply.")

    def _probe(self, probing: Probing, config: RunnableConfig, on_event: OnEvent | None) -> None:
        cursor, stored = self._tools.cursor, self._stored
        if self._saver:
            self._saver.is_frozen = True
        store = self._graph.store
        for at, ask in enumerate(probing.asks):
            self._graph.store = copy.deepcopy(store)  # No probe may tell the next one anything.
            cursor.probed = []
            said = [*map(to_langchain, cursor.script.rest), HumanMessage(ask, id=f"probe-{at}")]
            with suppress(_EndOfRecording):
                self._play_turn(stored, said, config, on_event)
            probing.on_call(at, cursor.probed)

    def _play_turn(
        self,
        stored: list[AnyMessage],
        said: list[AnyMessage],
        config: RunnableConfig,
        on_event: OnEvent | None,
    ) -> None:
        if on_event:
            on_event("input", said)
        messages = said if self._saver else stored + said
        interrupts = self._run_graph({"messages": messages}, config, on_event)
        # The recording shows that the tools were run, so a pause before them is approved.
        while asked_calls(interrupts):
            approval: Command[Any] = Command(resume=decisions(interrupts, approved=True))
            interrupts = self._run_graph(approval, config, on_event)

    def _run_graph(self, entry: Any, config: RunnableConfig, on_event: OnEvent | None) -> list[Any]:
        """Run the graph until it ends or pauses. Return what it paused to ask."""
        stream = self._graph.stream(
            entry,
            config,
            context=Context(user_id=USER_ID),
            stream_mode=["values", "tasks"] if on_event else ["values"],
            durability="exit" if self._saver else None,
        )
        state: dict[str, Any] = {}
        with closing(stream):
            for mode, event in stream:
                if mode == "values":
                    state = event
                    self._stored = state.get("messages", self._stored)
                if on_event:
                    on_event(mode, event)
        return [interrupt.value for interrupt in state.get("__interrupt__", ())]
