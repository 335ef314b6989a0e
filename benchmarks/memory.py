"""What `recall` and `pin` add to a call at 5,000 messages, and what the stored list takes.

A change to either must also keep its scores in `docs/results.md`, to within a point.
"""

import asyncio
import json
import tempfile
import time
from itertools import count, cycle, islice, pairwise
from pathlib import Path
from statistics import median, quantiles
from typing import Annotated

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages

from threadglass.agent import PinFactsMiddleware, RecallMiddleware
from threadglass.agent.compare.player import RecordedModel
from threadglass.agent.compare.sources import sample_conversations

from .pages import report

MESSAGES, MOST_MS = 5_000, 30
CHAT = sample_conversations("en")[0]
SAID = [m.text for m in CHAT.messages if m.text and m.role in ("user", "assistant")]
SERDE = JsonPlusSerializer()
NUMBERS = count()


def lines():
    """Return the sample chat's lines without end, numbered so that no cache has met them."""
    return (f"{text} ({next(NUMBERS)})" for text in cycle(SAID))


def plain_chat():
    said = lines()
    while True:
        yield from (HumanMessage(next(said)), AIMessage(next(said)))


def chat_with_tools():
    said = lines()
    for n in NUMBERS:
        call = {"name": "find", "args": {"order": f"A-{n}"}, "id": f"c{n}"}
        rows = [{"sku": f"S{n}-{at}", "price": n % 97 + at, "status": "packed"} for at in range(5)]
        yield from (HumanMessage(next(said)), AIMessage("", tool_calls=[call]))
        yield ToolMessage(json.dumps(rows), name="find", tool_call_id=call["id"])
        yield AIMessage([{"type": "text", "text": next(said)}])


def request_of(history):
    # Each turn of an agent gets new message objects from its checkpointer.
    messages = SERDE.loads_typed(SERDE.dumps_typed(history))
    return ModelRequest(model=None, messages=messages, state={"messages": messages})


def time_calls(label, memory, chat):
    history, times = list(islice(chat(), MESSAGES)), []
    for probe in CHAT.probes * 4:
        history.append(HumanMessage(probe.ask))
        request = request_of(history)
        start = time.perf_counter()
        memory.wrap_model_call(request, lambda _: ModelResponse([]))
        times.append((time.perf_counter() - start) * 1000)
        history.append(AIMessage("Noted."))
    cold, *warm = times
    detail = (
        f"{median(warm):.1f} ms, {quantiles(warm, n=20)[-1]:.1f} for one in 20, {cold:.0f} cold"
    )
    report(f"{label}, against {MOST_MS} ms", median(warm) / MOST_MS, 1, detail)


async def longest_stall(memory):
    """Report the event loop's longest wait during a cold call, against that call's time."""

    async def model(_):
        return ModelResponse([])

    request = request_of([*islice(plain_chat(), MESSAGES), HumanMessage(CHAT.probes[0].ask)])
    call = asyncio.create_task(memory.awrap_model_call(request, model))
    ticks = [time.perf_counter()]
    while not call.done():
        await asyncio.sleep(0.001)
        ticks.append(time.perf_counter())
    stall = max(later - earlier for earlier, later in pairwise(ticks))
    whole = ticks[-1] - ticks[0]
    report(
        "The loop's longest wait",
        stall / whole,
        0.5,
        f"{stall * 1000:.0f} of {whole * 1000:.0f} ms",
    )


def add_batches(messages, updates):
    for update in updates:
        messages = add_messages(messages, update)
    return messages


class SmallOnDisk(AgentState):
    messages: Annotated[list, DeltaChannel(add_batches)]


def file_size(path, state_schema):
    said = lines()
    model = RecordedModel(answer=lambda _: AIMessage(next(said)))
    with SqliteSaver.from_conn_string(str(path)) as saver:
        memory = [RecallMiddleware(tokens=2000)]
        agent = create_agent(
            model, middleware=memory, state_schema=state_schema, checkpointer=saver
        )
        for _ in range(150):
            agent.invoke(
                {"messages": [HumanMessage(next(said))]}, {"configurable": {"thread_id": "t"}}
            )
    return path.stat().st_size / 1e6


if __name__ == "__main__":
    for name, middleware in [
        ("recall", RecallMiddleware(tokens=4000)),
        ("pin", PinFactsMiddleware()),
    ]:
        time_calls(f"{name}, a plain chat", middleware, plain_chat)
        time_calls(f"{name}, with tools", middleware, chat_with_tools)
    time_calls("recall in 32,000 tokens", RecallMiddleware(tokens=32_000), plain_chat)
    asyncio.run(longest_stall(RecallMiddleware(tokens=4000)))
    with tempfile.TemporaryDirectory() as folder:
        whole = file_size(Path(folder, "whole.db"), None)
        small = file_size(Path(folder, "small.db"), SmallOnDisk)
    report(
        "150 turns with a DeltaChannel",
        small / whole,
        0.1,
        f"{small:.1f} MB against {whole:.1f} MB",
    )
