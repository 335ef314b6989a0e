"""One run of a graph, sync or async."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakSet

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from ...event_loop import wait_for
from ...middleware.recorder.callback import purpose_of
from .agent import Graph, is_async

_WANTS_ASYNC = re.compile("Synchronous implementation of|No synchronous function|sync invocation")
_found_async: WeakSet[Any] = WeakSet()


def stream(
    graph: Graph, entry: Any, config: RunnableConfig, context: Any, on_reply: Callable[[str], None]
) -> list[Interrupt] | None:
    """Report the reply as it grows. If the graph paused, return what it asks, if anything."""
    pauses: list[Sequence[Interrupt]] = []
    replies: dict[str | None, str] = {}
    options: dict[str, Any] = {
        "context": context,
        "stream_mode": ["messages", "updates"],
        "durability": "sync" if graph.checkpointer else None,
    }

    def take(mode: str, event: Any) -> None:
        if mode == "updates":
            pauses.extend([event["__interrupt__"]] if "__interrupt__" in event else ())
        # The stream also carries removals, tool results and the summarizer's words.
        elif isinstance(chunk := event[0], AIMessageChunk) and purpose_of(event[1]) == "reply":
            replies[chunk.id] = replies.get(chunk.id, "") + chunk.text
            on_reply(replies[chunk.id])

    async def take_all(start: Any) -> None:
        async for mode, event in graph.astream(start, config, **options):
            take(mode, event)

    if graph.builder in _found_async or is_async(graph):
        wait_for(take_all(entry))
    else:
        try:
            for mode, event in graph.stream(entry, config, **options):
                take(mode, event)
        except (NotImplementedError, TypeError) as error:
            # A wrapping hook or an edge that is only async shows in no node. It goes on from there.
            if not _WANTS_ASYNC.search(str(error)):
                raise
            _found_async.add(graph.builder)
            wait_for(take_all(None if graph.checkpointer else entry))
    return [asked for pause in pauses for asked in pause] if pauses else None
