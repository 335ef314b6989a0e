from __future__ import annotations

import asyncio
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from langchain_core.runnables import RunnableConfig
from parts import replying, saying

if TYPE_CHECKING:
    from langgraph_sdk.runtime import ServerRuntime


def no_argument():
    turns = []

    def count(state, runtime):
        turns.append(state)
        return f"turn {len(turns)} of this graph"

    return replying(count)


def config_only(config: RunnableConfig):
    return saying(f"{config['configurable'].get('tier')} {config['configurable'].get('graph_id')}")


def any_name(settings=None):
    return saying(settings["configurable"].get("tier"))


def runtime_only(runtime: ServerRuntime):
    run = runtime.execution_runtime
    return saying(f"{runtime.access_context} {runtime.user} {run and run.context['tier']}")


def config_then_runtime(options, server: ServerRuntime):
    return saying(f"{options['configurable'].get('tier')} {server.access_context}")


def runtime_then_config(server: ServerRuntime[dict], options):
    return config_then_runtime(options, server)


async def awaited(config):
    await asyncio.sleep(0)
    return config_only(config)


sync_connections = []
async_connections = []


def using(connections):
    return replying(lambda state, runtime: f"{len(connections)} open, used {connections[-1].pop()}")


@contextmanager
def managed(config):
    sync_connections.append(["once"])
    yield using(sync_connections)
    sync_connections.pop()


@asynccontextmanager
async def managed_async(runtime: ServerRuntime):
    task = asyncio.current_task()
    async_connections.append(["once"])
    yield using(async_connections).compile()
    if asyncio.current_task() is task:
        async_connections.pop()


async def from_store(runtime: ServerRuntime):
    store = runtime.store
    last = await store.aget(("last",), "line")

    def remember(state, runtime):
        store.put(("last",), "line", {"text": state["messages"][-1].text})
        return f"before: {last and last.value['text']}"

    return replying(remember).compile(store=store)
