"""`CallRecorder`: the record of model calls, for somebody's own program."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..values import CHECKPOINTER_KEY
from .callback import CallCallback, running_configurable
from .databases import warn_once
from .table import Call, PackedCall
from .writer import writer_for, writing_threads

IN_THREADGLASS = "__threadglass"
"""In the `configurable` of our own runs, in which a user's `CallRecorder` must write nothing."""

_PROBE = "a text that a cipher would hide"


class CallRecorder(CallCallback):
    """Record what each model call was sent, so that Threadglass can show it beside the steps.

    A call is in the database before the graph goes on. A fault is logged, and never raised.

    Example:
        config = {"configurable": {"thread_id": "anna"}, "callbacks": [CallRecorder("agent.db")]}
        agent.invoke({"messages": [("user", "Hello")]}, config)

    Args:
        db: A SQLite path or a Postgres URL, which may be the checkpoints' own.
    """

    run_inline = True

    def __init__(self, db: str | os.PathLike[str]) -> None:
        super().__init__()
        self._location = str(db)
        if "://" not in self._location:
            self._location = os.path.expanduser(db)  # noqa: PTH111
            # In a graph's factory, `langgraph dev` refuses to name the working folder.
            with suppress(Exception):
                self._location = str(Path(self._location).absolute())
        self._has_seen_encryption = False

    def wants(self, configurable: Mapping[str, Any]) -> bool:
        if configurable.get(IN_THREADGLASS):
            return False
        if configurable.get("thread_id") is None or not configurable.get("checkpoint_map"):
            warn_once("CallRecorder skips calls outside a graph with a thread_id.")
            return False
        if self._is_encrypted(configurable):
            warn_once("CallRecorder writes nothing: the checkpoints are encrypted, and it is not.")
            return False
        return True

    def save(self, call: Call) -> None:
        writer_for(self._location).waiting.append(PackedCall(call))

    def on_chain_start(self, *_: Any, **__: Any) -> None:
        # A subgraph may have no checkpointer, so its parent's is looked at on the way in.
        self._is_encrypted(running_configurable())

    @property
    def on_llm_end(self) -> Callable[..., Any]:
        return self._then_written(super().on_llm_end)

    @property
    def on_llm_error(self) -> Callable[..., Any]:
        return self._then_written(super().on_llm_error)

    def _then_written(self, handle: Callable[..., None]) -> Callable[..., Any]:
        """On an event loop, return a coroutine function. LangChain awaits it, and no loop waits."""
        writer = writer_for(self._location)

        def in_this_thread(*args: Any, **named: Any) -> None:
            handle(*args, **named)
            writer.flush()

        async def in_another_thread(*args: Any, **named: Any) -> None:
            handle(*args, **named)
            await asyncio.get_running_loop().run_in_executor(writing_threads(), writer.flush)

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return in_this_thread
        return in_another_thread

    def _is_encrypted(self, configurable: Mapping[str, Any]) -> bool:
        serializer = getattr(configurable.get(CHECKPOINTER_KEY), "serde", None)
        if serializer is None:
            return self._has_seen_encryption
        # LangGraph's own has a `cipher`, which may call a key server. Any other is tried.
        if (
            hasattr(serializer, "cipher")
            or _PROBE.encode() not in serializer.dumps_typed(_PROBE)[1]
        ):
            self._has_seen_encryption = True
            return True
        return False
