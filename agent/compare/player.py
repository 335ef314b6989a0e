"""Playing a script through a real `create_agent` graph, in place of the model and the tools."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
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
from langgraph.types import Command

from ..approvals import asked_calls, decisions
from ..middleware.messages import to_message
from ..middleware.recall.migration import StateWithArchive
from ..middleware.thinking import bound
from ..middleware.values import Message
from ..policies.build import Middleware, build_middleware
from ..policies.hooks import with_sync_hooks
from ..policies.spec import Policy
from ..problems import Problem
from ..to_langchain import to_langchain
from .script import Script, script_of

THREAD = "replay"
MODEL_TYPE = "recorded"

OnCall = Callable[[list[Message]], None]
OnEvent = Callable[[str, Any], None]
"""Takes the graph's `values` and `tasks` streams, and before each turn its `input` messages."""


class _Finished(BaseException):
    """The last reply called a tool, or a probe has reached the model.

    Not an `Exception`, which retrying middleware would catch.
    """


class Probing(NamedTuple):
    """Questions to ask from a conversation's end, each apart from the others."""

    asks: Sequence[str]
    on_call: Callable[[int, list[Message]], None]
    """Takes a question's position and what was sent: nothing, if a hook ended the turn."""
    callbacks: Sequence[BaseCallbackHandler] = ()


class _Tape:
    """Where a replay stands in its script."""

    def __init__(self, script: Script, on_call: OnCall) -> None:
        self.script = script
        self.on_call = on_call
        self.calls_made = 0
        self.reply_is_due = False
        self.probed: list[Message] | None = None
        """What the probe that is being asked was sent."""
        self._unserved: list[tuple[ToolCall, list[AnyMessage]]] = []
        self._answered_node: str | None = None
        self._lock = threading.Lock()

    def next_input(self) -> list[AnyMessage]:
        self.reply_is_due = True
        return [to_langchain(message) for message in self.script.before(self.calls_made)]

    def reply(self, sent: Sequence[BaseMessage]) -> AnyMessage:
        if self.probed is not None:
            self.probed += map(to_message, sent)
            raise _Finished
        # A wrapper that calls the model twice must not get the reply that follows a tool's result.
        node = ensure_config()["metadata"].get("langgraph_checkpoint_ns")
        if not self.reply_is_due or (node and node == self._answered_node):
            raise Problem("The policy made a model call that the recording has no answer for.")
        self._answered_node = node
        self.on_call([to_message(message) for message in sent])
        reply = bound(
            to_langchain(self.script.messages[self.script.replies[self.calls_made]]), sent
        )
        assert isinstance(reply, AIMessage)
        self.calls_made += 1
        self.reply_is_due = False
        self._unserved = []
        if reply.tool_calls and self.calls_made < len(self.script.replies):
            # By position, since ids recur. The last call also brings whatever else was recorded
            # before the next reply, so a missing result or an interruption stays as it was.
            following, last = self.next_input(), len(reply.tool_calls) - 1
            for at, call in enumerate(reply.tool_calls):
                self._unserved.append((call, following[at : None if at == last else at + 1]))
        return reply

    def results(self, call: ToolCall) -> list[AnyMessage]:
        with self._lock:
            if not self._unserved:
                raise _Finished
            likeness = [(own["id"] == call["id"], own == call) for own, _ in self._unserved]
            return self._unserved.pop(likeness.index(max(likeness)))[1]


_BLANK_TAPE = _Tape(script_of(()), lambda _: None)


class RecordedTools(AgentMiddleware[AgentState[Any], Any]):
    """Answers every tool call from the tape, so no tool has to be declared."""

    def __init__(self) -> None:
        self.tape = _BLANK_TAPE

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> ToolMessage | Command[Any]:  # noqa: ARG002
        results = self.tape.results(request.tool_call)
        if len(results) == 1 and isinstance(results[0], ToolMessage):
            return results[0]
        return Command(update={"messages": results})


class RecordedModel(BaseChatModel):
    answer: Callable[[Sequence[BaseMessage]], BaseMessage]

    @property
    def _llm_type(self) -> str:
        return MODEL_TYPE

    def bind_tools(self, *_: Any, **__: Any) -> "RecordedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.answer(messages))])


class _NewestValues(InMemorySaver):
    """It forgets a field's older values, or every turn would store the history once more."""

    is_frozen = False
    """While it is, each turn starts from the same checkpoint."""

    def put_writes(self, *args: Any, **named: Any) -> None:
        if not self.is_frozen:
            super().put_writes(*args, **named)

    def put(self, config: RunnableConfig, checkpoint: Any, *rest: Any, **named: Any) -> Any:
        if self.is_frozen:
            return config
        saved = super().put(config, checkpoint, *rest, **named)
        newest = {key[:3]: key for key, (kind, _) in self.blobs.items() if kind != "empty"}
        current = checkpoint["channel_versions"]
        for key in list(self.blobs):
            if newest.get(key[:3]) != key and current.get(key[2]) != key[3]:
                del self.blobs[key]
        return saved


class Player:
    """Plays one script at a time under one list of middleware.

    With `checkpoints`, or middleware that declares state, a turn finds the whole state that the
    last one left. Otherwise only the messages carry over, which is quicker.
    """

    def __init__(self, middleware: Sequence[Middleware], *, checkpoints: bool) -> None:
        self._tools = RecordedTools()
        stateless = (self._tools.state_schema, StateWithArchive)
        has_state = any(item.state_schema not in stateless for item in middleware)
        self._saver = _NewestValues() if checkpoints or has_state else None
        self._middleware = [*map(with_sync_hooks, middleware), self._tools]
        self._model = RecordedModel(answer=lambda sent: self._tools.tape.reply(sent), cache=False)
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
        self._tools.tape = _Tape(script, on_call)
        config: RunnableConfig = {
            "configurable": {"thread_id": THREAD},
            "callbacks": list(callbacks),
            "recursion_limit": (2 * len(self._middleware) + 4) * (len(script.replies) + 2),
        }
        try:
            with suppress(_Finished):
                self._play_turns(config, on_event)
            if probing:
                self._probe(probing, config | {"callbacks": list(probing.callbacks)}, on_event)
        finally:
            # A graph is freed only by a full collection, and must not hold a conversation so long.
            self._tools.tape, self._stored = _BLANK_TAPE, []
            if self._saver:
                self._saver.is_frozen = False
                self._saver.delete_thread(THREAD)

    def _play_turns(self, config: RunnableConfig, on_event: OnEvent | None) -> None:
        tape = self._tools.tape
        while tape.calls_made < len(tape.script.replies):
            self._play_turn(self._stored, tape.next_input(), config, on_event)
            if tape.reply_is_due:
                raise Problem("The policy ended a turn before the recorded reply.")

    def _probe(self, probing: Probing, config: RunnableConfig, on_event: OnEvent | None) -> None:
        tape, stored = self._tools.tape, self._stored
        if self._saver:
            self._saver.is_frozen = True
        for at, ask in enumerate(probing.asks):
            tape.probed = []
            said = [*map(to_langchain, tape.script.rest), HumanMessage(ask, id=f"probe-{at}")]
            with suppress(_Finished):
                self._play_turn(stored, said, config, on_event)
            probing.on_call(at, tape.probed)

    def _play_turn(
        self,
        stored: list[AnyMessage],
        said: list[AnyMessage],
        config: RunnableConfig,
        on_event: OnEvent | None,
    ) -> None:
        options = {
            "stream_mode": ["values", "tasks"] if on_event else ["values"],
            "durability": "exit" if self._saver else None,
        }
        if on_event:
            on_event("input", said)
        state: dict[str, Any] = {}
        entry: Any = {"messages": said if self._saver else stored + said}
        while entry:
            with closing(self._graph.stream(entry, config, **options)) as run:
                for mode, event in run:
                    state = event if mode == "values" else state
                    self._stored = state.get("messages", self._stored)
                    if on_event:
                        on_event(mode, event)
            # The recording shows that the calls were run, so a pause before them is approved.
            asked = [paused.value for paused in state.get("__interrupt__", ())]
            entry = asked_calls(asked) and Command(resume=decisions(asked, approved=True))
