"""Running turns in the background, one at a time for each thread_id, and stopping them.

The queue holds what cannot be stored: each waiting turn's `Request`, which may have an API key.
The text itself is in the turn's row.
"""

import asyncio
import copy
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.base import BaseCheckpointSaver

from ... import settings
from ...problems import Problem
from .request import Request

P = ParamSpec("P")
T = TypeVar("T")


class Stop(BaseCallbackHandler):
    """Ends a turn at once, even while its model hangs.

    Python cannot interrupt a blocked call. So the graph runs in a thread that can be left behind,
    and from then on that thread may neither write nor call a model.
    """

    raise_error = True
    ignore_chain = True

    def __init__(self) -> None:
        self.is_requested = False
        self._changed = threading.Condition()

    def request(self) -> None:
        with self._changed:
            self.is_requested = True
            self._changed.notify_all()

    def check(self, *_: Any, **__: Any) -> None:
        if self.is_requested:
            raise Problem("The turn was stopped.")

    on_chat_model_start = check
    on_llm_new_token = check

    def run(self, work: Callable[[], T]) -> T:
        """Return when `work` does, or raise as soon as a stop is requested."""
        result: Future[T] = Future()

        def run_and_notify() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)
            with self._changed:
                self._changed.notify_all()

        self.check()
        threading.Thread(target=run_and_notify, name="graph", daemon=True).start()
        with self._changed:
            self._changed.wait_for(lambda: result.done() or self.is_requested)
        if not result.done():
            self.check()
        return result.result()

    def guard(self, write: Callable[P, T]) -> Callable[P, T]:
        """Return a version of `write` that raises once a stop has been requested."""

        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            with self._changed:
                self.check()
                return write(*args, **kwargs)

        return guarded

    def guard_saver(self, saver: BaseCheckpointSaver[str]) -> BaseCheckpointSaver[str]:
        """Return a copy of the saver whose writes are guarded, and which an async graph can use."""
        guarded = copy.copy(saver)
        vars(guarded).update(put=self.guard(saver.put), put_writes=self.guard(saver.put_writes))
        for name in ("get_tuple", "put", "put_writes", "get_delta_channel_history"):
            setattr(guarded, f"a{name}", partial(asyncio.to_thread, getattr(guarded, name)))
        return guarded


@dataclass(eq=False)
class Runner:
    """What a page can reach of the Python thread that runs one thread_id's turns."""

    stop: Stop = field(default_factory=Stop)
    streams: bool = True
    """If this is False, nobody watches, and the model is called as a plain `invoke` would."""
    reply: str = ""
    """As much of the current reply as has streamed."""


ACTIVE_RUNNERS: set[Runner] = set()
"""The runners of all visitors in this process."""


def running_turns() -> int:
    return len(ACTIVE_RUNNERS)


def running_limit_problem() -> Problem | None:
    """Return the refusal of one more turn, if the server already runs as many as it may."""
    limit = settings.limits().running_turns
    if running_turns() < limit:
        return None
    return Problem("The server is running its limit of {limit} turns. Try again.", limit=limit)


Work = Callable[[Request, Runner], None]


class TurnQueue:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        """Hold it to keep any request from joining or leaving the queue."""
        self._requests: list[Request] = []
        self._runners: dict[str, Runner] = {}

    @property
    def is_idle(self) -> bool:
        return not self._runners

    def runner(self, thread: str) -> Runner | None:
        return self._runners.get(thread)

    def requests(self, thread: str) -> list[Request]:
        """Return the thread's running request, followed by those that wait for it."""
        with self.changed:
            return [request for request in self._requests if request.thread == thread]

    def put(self, request: Request, work: Work) -> None:
        """Add a request. `work` runs each of the thread's requests in turn, and must not raise."""
        with self.changed:
            self._requests.append(request)
            if request.thread in self._runners:
                return
            runner = self._runners[request.thread] = Runner()
            ACTIVE_RUNNERS.add(runner)
            arguments = (request, runner, work)
            threading.Thread(target=self._run_all, args=arguments, name="turn", daemon=True).start()

    def take_waiting(self, thread: str) -> list[Request]:
        """Remove and return the requests behind the thread's running one."""
        with self.changed:
            waiting = self.requests(thread)[1:]
            self._requests = [request for request in self._requests if request not in waiting]
            return waiting

    def stop(self, thread: str) -> None:
        with self.changed:
            if runner := self._runners.get(thread):
                runner.stop.request()
                self.changed.notify_all()

    def stop_replay(self) -> None:
        """Stop every thread that has a request with `in_order`."""
        with self.changed:
            for thread in {request.thread for request in self._requests if request.in_order}:
                self.stop(thread)

    def wait(self, seconds: float | None, thread: str | None = None) -> bool:
        """Wait for the thread, or for every thread, to fall idle. Return False at a timeout."""
        with self.changed:
            if thread is None:
                return self.changed.wait_for(lambda: self.is_idle, seconds)
            return self.changed.wait_for(lambda: thread not in self._runners, seconds)

    def wait_until_first(self, request: Request, stop: Stop) -> None:
        """Wait until all requests that were sent earlier have ended, in any thread."""
        with self.changed:
            self.changed.wait_for(lambda: self._requests[0] is request or stop.is_requested)
        if stop.is_requested:
            raise Problem("The replay was stopped.")

    def _run_all(self, request: Request, runner: Runner, work: Work) -> None:
        while True:
            work(request, runner)
            with self.changed:
                runner.reply = ""
                self._requests.remove(request)
                self.changed.notify_all()
                waiting = self.requests(request.thread)
                if not waiting:
                    del self._runners[request.thread]
                    ACTIVE_RUNNERS.discard(runner)
                    return
                request = waiting[0]
