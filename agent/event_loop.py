"""Waiting for async code from a thread."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")

# A wrapping hook holds a thread while the hooks inside it run, so a small pool would deadlock.
_MAX_THREADS = 2_000
_loop_lock = threading.Lock()


def wait_for(work: Awaitable[T]) -> T:
    """Run the awaitable on the shared event loop, and return its result or raise its error."""
    result: Future[T] = Future()

    async def run() -> None:
        try:
            result.set_result(await work)
        except BaseException as error:  # `sys.exit` would otherwise end the loop.
            result.set_exception(error)

    with _loop_lock:
        loop = _loop(os.getpid())
    asyncio.run_coroutine_threadsafe(run(), loop)
    return result.result()


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """Start the process's one loop. An async client stays bound to the first loop that it met.

    The process id is the cache's key, because the loop's thread does not survive a fork.
    """
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
    threading.Thread(target=loop.run_forever, name="async", daemon=True).start()
    return loop
