"""Playing a check's cases in the demo agent's graph, with no database."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import AgentState
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.store.base import BaseStore

from ...demo.agent import SYSTEM_PROMPTS
from ...demo.tools import DEMO_TOOLS
from ...middleware.messages import to_message
from ...middleware.values import Message
from ...models.failures import explain
from ...models.offline.model import OfflineChatModel
from ...models.providers import ModelChoice
from ...policies.build import build_middleware, with_sync_hooks
from ...policies.spec import Policy
from ...problems import Problem
from ...sandbox.hooks import PRINTED
from ...to_langchain import to_langchain
from ...values import Step
from ...workspace.turns.agent import Context, Graph
from ...workspace.turns.queue import Stop
from ...workspace.turns.recording_store import RecordingStore
from ...workspace.turns.running import TurnRecorder
from ...workspace.turns.streamed_steps import StepBuilder
from ..translated import Language
from .cases import Case

_MAX_ROUNDS = 5
"""The longest turn calls the model four times. A model that loops is ended soon after that."""


class Printed(NamedTuple):
    step: int
    """The index of the hook's step. A hook that failed has the index after the last step."""
    hook: str
    text: str


@dataclass(slots=True)
class PlayedCase:
    case: Case
    steps: list[Step] = field(default_factory=list)
    printed: list[Printed] = field(default_factory=list)


class _PrintCollector(BaseCallbackHandler):
    ignore_chain = True
    ignore_llm = True
    ignore_chat_model = True

    def __init__(self, played: PlayedCase) -> None:
        self._played = played

    def on_custom_event(self, name: str, data: Any, **_: Any) -> None:
        if name == PRINTED:
            self._played.printed.append(Printed(len(self._played.steps), *data))


def build_graph(policy: Policy, language: Language, *, with_tools: bool) -> Graph:
    model = OfflineChatModel()
    middleware = [with_sync_hooks(item) for item in build_middleware(policy, model)]
    tools = DEMO_TOOLS if with_tools else ()
    return create_agent(model, tools, system_prompt=SYSTEM_PROMPTS[language], middleware=middleware)


def play_turns(graph: Graph, store: BaseStore, played: PlayedCase) -> Iterator[Problem | None]:
    """Play the case's lines into `played`. After each turn, yield why it failed, or `None`."""
    case = played.case
    earlier = _answered(tuple(case.earlier))
    builder = StepBuilder(case.thread, played.steps.append, earlier)
    graph = graph.copy({"store": RecordingStore(store, builder.add_store_write, Stop())})
    # Without a checkpointer only the messages carry over to the next turn, which is quicker.
    if set(graph.stream_channels_list) - AgentState.__annotations__.keys():
        graph.checkpointer = InMemorySaver()
    max_steps = _MAX_ROUNDS * len(graph.nodes)
    config: RunnableConfig = {
        "configurable": {"thread_id": case.thread, "user_id": case.user},
        "callbacks": [TurnRecorder(builder.add_call), _PrintCollector(played)],
        "recursion_limit": max_steps,
        "max_concurrency": 1,  # Nothing here waits, so more threads would only cost time.
    }
    # The stored messages are part of each input. A checkpointer merges them with its own, by id.
    stored = [to_langchain(message) for message in earlier]
    for line in case.lines:
        question = HumanMessage(line)
        builder.add_event("input", [question])
        stream: Iterator[Any] = graph.stream(
            {"messages": [*stored, question]},
            config,
            context=Context(user_id=case.user),
            stream_mode=["values", "tasks"],
        )
        problem = None
        try:
            for mode, event in stream:
                builder.add_event(mode, event)
                if mode == "values":
                    stored = event["messages"]
        except GraphRecursionError:
            problem = Problem(
                "The turn was ended after {limit} steps, as the model kept calling tools.",
                limit=max_steps,
            )
        except Exception as error:
            problem = explain(error, ModelChoice(), list(map(to_message, stored)))
        builder.close_step()
        yield problem


@cache
def _answered(lines: tuple[str, ...]) -> tuple[Message, ...]:
    """Return the thread that these lines make with no hook. They have no blanks, so are few."""
    if not lines:
        return ()
    graph = build_graph(Policy(), "en", with_tools=True)
    messages: list[AnyMessage] = []
    for line in lines:
        messages = graph.invoke({"messages": [*messages, HumanMessage(line)]})["messages"]
    return tuple(map(to_message, messages))
