"""Streaming one run of a graph, sync or async, and the callbacks that watch the run."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakSet

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.types import Interrupt

from ...event_loop import wait_for
from ...middleware.recorder.callback import CallCallback, purpose_of
from ...middleware.recorder.table import RecordedCall
from ...replies import reply_fault
from ...sandbox.hooks import PRINTED
from ...values import OUTPUT_FIELDS
from .agent import Graph, is_async, output_fields
from .queue import Runner

MAX_TURN_PRINTED = 8_000

_WANTS_ASYNC = re.compile("Synchronous implementation of|No synchronous function|sync invocation")
_found_async: WeakSet[Any] = WeakSet()
"""A node of each graph that turned out to be async only when it ran. Copies share their nodes."""


def stream(
    graph: Graph, graph_input: Any, config: RunnableConfig, context: Any, runner: Runner | None
) -> list[Interrupt] | None:
    """Run the graph, and keep as much of the reply as has arrived in the runner, if any.

    Return None if the graph ran to its end. If it paused, return its interrupts. A graph that was
    compiled with `interrupt_before` pauses with none.
    """
    interrupts: list[Interrupt] | None = None
    replies: dict[str | None, str] = {}
    if names := output_fields(graph):
        config = config | {
            "metadata": config.get("metadata", {}) | {OUTPUT_FIELDS: json.dumps(names)}
        }
    options: dict[str, Any] = {
        "context": context,
        "stream_mode": ["messages", "updates"] if runner else ["updates"],
        "durability": "sync" if graph.checkpointer else None,
    }

    def take(mode: str, event: Any) -> None:
        nonlocal interrupts
        if runner and mode == "messages":
            # This stream also carries removals, tool results and the summarizer's words.
            chunk, metadata = event
            if isinstance(chunk, AIMessageChunk) and purpose_of(metadata) == "reply":
                runner.reply = replies[chunk.id] = replies.get(chunk.id, "") + chunk.text
        elif "__interrupt__" in event:
            interrupts = [*(interrupts or ()), *event["__interrupt__"]]

    async def run_async(start: Any) -> None:
        async for mode, event in graph.astream(start, config, **options):
            take(mode, event)

    first_node = next(iter(graph.nodes.values()))
    if first_node in _found_async or is_async(graph):
        wait_for(run_async(graph_input))
        return interrupts
    try:
        for mode, event in graph.stream(graph_input, config, **options):
            take(mode, event)
    except (NotImplementedError, TypeError) as error:
        # `is_async` cannot see a wrapping hook that is only async.
        if not _WANTS_ASYNC.search(str(error)):
            raise
        _found_async.add(first_node)
        # With a checkpointer, the graph goes on from where it failed.
        wait_for(run_async(None if graph.checkpointer else graph_input))
    return interrupts


class TurnRecorder(CallCallback):
    """Records the model calls of our own runs. A record that cannot be saved fails the turn."""

    raise_error = True
    ignore_chain = True

    def __init__(self, save: Callable[[RecordedCall], None]) -> None:
        super().__init__()
        self._save = save

    def save(self, call: RecordedCall) -> None:
        # LangChain reports a cut or refused reply as a success. Our model raises just after this.
        if call.reply and reply_fault(call.reply, call.provider):
            call = call._replace(reply=None)
        self._save(call)


class HookOutput(BaseCallbackHandler):
    """Collects what sandboxed hooks print, in the form of `Turn.printed`."""

    ignore_chain = True
    ignore_llm = True
    ignore_chat_model = True

    def __init__(self) -> None:
        self.printed: list[Sequence[str]] = []

    def on_custom_event(self, name: str, data: Any, **_: Any) -> None:
        if name != PRINTED:
            return
        hook, text = data
        if sum(len(earlier) for _parent, _hook, earlier in self.printed) > MAX_TURN_PRINTED:
            text = "…"
        parent = get_config()["configurable"]["checkpoint_map"][""]
        self.printed.append([parent, hook, text])
