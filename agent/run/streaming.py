"""One run of a graph, sync or async."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig

from ..event_loop import wait_for
from .agent import Graph, is_async
from .recorder import purpose_of


def stream(
    graph: Graph, entry: Any, config: RunnableConfig, on_reply: Callable[[str], None]
) -> list[Any]:
    """Report the reply as it grows, and return what the graph paused to ask."""
    interrupts: list[Any] = []
    replies: dict[str | None, str] = {}
    options: dict[str, Any] = {
        "stream_mode": ["messages", "updates"],
        "durability": "sync" if graph.checkpointer else None,
    }

    def take(mode: str, event: Any) -> None:
        if mode == "updates":
            interrupts.extend(paused.value for paused in event.get("__interrupt__", ()))
        # The stream also carries removals, tool results and the summarizer's words.
        elif isinstance(chunk := event[0], AIMessageChunk) and purpose_of(event[1]) == "reply":
            replies[chunk.id] = replies.get(chunk.id, "") + chunk.text
            on_reply(replies[chunk.id])

    async def take_all() -> None:
        async for mode, event in graph.astream(entry, config, **options):
            take(mode, event)

    if is_async(graph):
        wait_for(take_all())
    else:
        for mode, event in graph.stream(entry, config, **options):
            take(mode, event)
    return interrupts
