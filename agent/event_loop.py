"""Waiting for async code from a thread."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")

# A wrapping hook holds a thread while the hooks inside it run, so a small pool would deadlock.
_MAX_THREADS = 2_000
_loop_lock = threading.Lock()
_this_thread = threading.local()


def wait_for(work: Awaitable[T]) -> T:
    """Run the awaitable on the shared event loop, and return its result or raise its error."""
    if getattr(_this_thread, "runs_loop", False):
        if asyncio.iscoroutine(work):
            work.close()
        raise RuntimeError("This call would block the event loop. Await its async form instead.")
    return _start(work).result()


@contextmanager
def entered(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Hold an async context manager open on the shared event loop.

    One task both enters and leaves it, which the task groups of MCP clients require.
    """
    value: Future[T] = Future()
    released: Future[None] = Future()

    async def hold() -> None:
        try:
            async with manager as result:
                value.set_result(result)
                await asyncio.shield(asyncio.wrap_future(released))
        except BaseException as error:
            if value.done():
                raise
            value.set_exception(error)

    holding = _start(hold())
    try:
        yield value.result()
    finally:
        released.set_result(None)
        holding.result()


def _start(work: Awaitable[T]) -> Future[T]:
    result: Future[T] = Future()

    async def run() -> None:
        try:
            result.set_result(await work)
        except BaseException as error:
            result.set_exception(error)

    with _loop_lock:
        loop = _loop(os.getpid())
    asyncio.run_coroutine_threadsafe(run(), loop)
    return result


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """Start the process's one loop. An async client stays bound to the first loop that it met.

    The process id is the cache's key, because the loop's thread does not survive a fork.
    """
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
    threading.Thread(target=_run_forever, args=(loop,), name="async", daemon=True).start()
    return loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    _this_thread.runs_loop = True
    while True:
        # A task that raises one of these stops the loop. The task keeps the error, so whoever
        # awaits it gets the error once the loop runs again.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
