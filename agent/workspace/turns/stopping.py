"""Stopping a turn at once, even while its model hangs.

Python cannot interrupt a blocked call. So the graph runs in a thread that can be left behind, and
from then on it may neither write nor call a model.
"""

import asyncio
import copy
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.base import BaseCheckpointSaver

from ...problems import Problem

P = ParamSpec("P")
T = TypeVar("T")


class Stop(BaseCallbackHandler):
    raise_error = True
    ignore_chain = True

    def __init__(self) -> None:
        self._requested = False
        self._changed = threading.Condition()

    def request(self) -> None:
        with self._changed:
            self._requested = True
            self._changed.notify_all()

    def check(self, *_: Any, **__: Any) -> None:
        if self._requested:
            raise Problem("The turn was stopped.")

    on_chat_model_start = on_llm_new_token = check

    def run(self, work: Callable[[], T]) -> T:
        """Return when `work` does, or raise as soon as a stop is requested."""
        result: Future[T] = Future()

        def run_and_tell() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)
            with self._changed:
                self._changed.notify_all()

        self.check()
        threading.Thread(target=run_and_tell, name="graph", daemon=True).start()
        with self._changed:
            self._changed.wait_for(lambda: result.done() or self._requested)
        if not result.done():
            self.check()
        return result.result()

    def guard(self, write: Callable[P, T]) -> Callable[P, T]:
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            with self._changed:
                self.check()
                return write(*args, **kwargs)

        return guarded

    def guard_saver(self, saver: BaseCheckpointSaver[str]) -> BaseCheckpointSaver[str]:
        guarded = copy.copy(saver)
        vars(guarded).update(put=self.guard(saver.put), put_writes=self.guard(saver.put_writes))
        # The savers are sync, and a graph need not be.
        for name in ("get_tuple", "put", "put_writes", "get_delta_channel_history"):
            vars(guarded)[f"a{name}"] = partial(asyncio.to_thread, getattr(guarded, name))
        return guarded
