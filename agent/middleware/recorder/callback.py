"""The callbacks that record model calls: `CallRecorder`, and the base that our own runs share."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, LLMResult

from ..values import CHECKPOINTER_KEY, Purpose
from .databases import warn_once
from .request import context_limit, tool_definitions
from .table import PackedCall, RecordedCall, new_order
from .task import READ_KEY, location_of, running_configurable, selection_in
from .writer import writer_for, writing_threads

IN_THREADGLASS = "__threadglass"
"""Our own runs have this key in their `configurable`. A user's `CallRecorder` skips those runs."""

_HOOK_NODE = re.compile(r"\.(before|after)_(model|agent)$")
_PROBE = "a text that a cipher would hide"


class CallCallback(BaseCallbackHandler):
    """A callback that hands each chat model call to `save`, once the call has ended."""

    ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True
    run_inline = True

    def __init__(self) -> None:
        self._running: dict[UUID, RecordedCall] = {}

    def wants(self, configurable: Mapping[str, Any]) -> bool:  # noqa: ARG002
        """Return whether to record a call that starts under this config."""
        return True

    def save(self, call: RecordedCall) -> None:
        raise NotImplementedError

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        invocation_params: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        configurable = running_configurable()
        if not self.wants(configurable):
            return
        metadata, parameters = metadata or {}, invocation_params or {}
        location = location_of(configurable)
        selection = selection_in(messages[0], configurable)
        self._running[run_id] = RecordedCall(
            thread=str(configurable.get("thread_id")),
            parents=location.parents,
            order=new_order(),
            purpose=purpose_of(metadata),
            model=str(metadata.get("ls_model_name") or (serialized or {}).get("name") or ""),
            provider=metadata.get("ls_provider", ""),
            sent=_without_temporary_ids(messages[0], configurable),
            tools=tool_definitions(parameters),
            node=location.node,
            subgraph=location.subgraph,
            selected_by=selection.selector if selection else None,
            is_only_selected=bool(selection and selection.is_whole_request(messages[0])),
            continues=_continued_id(serialized or {}, parameters, messages[0]),
            context_limit=context_limit(parameters),
        )

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._running.pop(run_id, None)
        if call is None:
            return
        first = next((choices[0] for choices in response.generations if choices), None)
        if isinstance(first, ChatGeneration):
            reply = message_chunk_to_message(first.message)
            call = call._replace(reply=reply, usage=getattr(reply, "usage_metadata", None))
        self.save(call)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:  # noqa: ARG002
        if call := self._running.pop(run_id, None):
            self.save(call)


class CallRecorder(CallCallback):
    """Record what each model call was sent, so that Threadglass can show it beside the steps.

    A call is in the database before the graph goes on. A fault is logged, and never raised.

    Example:
        ```python
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        def build_agent(model, tools):
            agent = create_agent(model, tools, checkpointer=InMemorySaver())
            return agent.with_config(callbacks=[CallRecorder("calls.db")])
        ```

    Args:
        db: A SQLite path or a Postgres URL, which may be the checkpoints' own.
    """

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
        if self._detect_encryption(configurable):
            warn_once("CallRecorder writes nothing: the checkpoints are encrypted, and it is not.")
            return False
        return True

    def save(self, call: RecordedCall) -> None:
        writer_for(self._location).waiting.append(PackedCall(call))

    def on_chain_start(self, *_: Any, **__: Any) -> None:
        # A subgraph may have no checkpointer, so its parent's is examined on the way in.
        self._detect_encryption(running_configurable())

    # These two are properties, because one recorder serves both sync and async programs.
    @property
    def on_llm_end(self) -> Callable[..., Any]:
        return self._with_flush(super().on_llm_end)

    @property
    def on_llm_error(self) -> Callable[..., Any]:
        return self._with_flush(super().on_llm_error)

    def _with_flush(self, handle: Callable[..., None]) -> Callable[..., Any]:
        """Return a handler that runs `handle`, and then writes the call to the database.

        On an event loop the handler is async. LangChain awaits it, so the loop is not blocked.
        """
        writer = writer_for(self._location)

        def in_this_thread(*args: Any, **kwargs: Any) -> None:
            handle(*args, **kwargs)
            writer.flush()

        async def in_another_thread(*args: Any, **kwargs: Any) -> None:
            handle(*args, **kwargs)
            await asyncio.get_running_loop().run_in_executor(writing_threads(), writer.flush)

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return in_this_thread
        return in_another_thread

    def _detect_encryption(self, configurable: Mapping[str, Any]) -> bool:
        """Return whether the checkpoints are encrypted, and remember a yes for subgraphs."""
        serializer = getattr(configurable.get(CHECKPOINTER_KEY), "serde", None)
        if serializer is None:
            return self._has_seen_encryption
        # LangGraph's own encryption has a `cipher`. It is not tried, as it may call a key server.
        is_encrypted = (
            hasattr(serializer, "cipher")
            or _PROBE.encode() not in serializer.dumps_typed(_PROBE)[1]
        )
        if is_encrypted:
            self._has_seen_encryption = True
        return is_encrypted


def purpose_of(metadata: Mapping[str, Any]) -> Purpose:
    source = metadata.get("lc_source")
    if source == "summarization":
        return "summary"
    # A hook that asks a model something of its own is not answering the user.
    if source or _HOOK_NODE.search(metadata.get("langgraph_node", "")):
        return "other"
    return "reply"


def _continued_id(
    model: Mapping[str, Any], parameters: Mapping[str, Any], sent: Sequence[BaseMessage]
) -> str | None:
    """Return the id of the response or the conversation that OpenAI is asked to go on from."""
    if model.get("kwargs", {}).get("use_previous_response_id"):
        # langchain-openai picks the id like this, after the callbacks have seen the request.
        for message in reversed(sent):
            response_id = str(message.response_metadata.get("id"))
            if isinstance(message, AIMessage) and response_id.startswith("resp_"):
                return response_id
    for arguments in (parameters.get("extra_body"), parameters):
        match arguments:
            case {"previous_response_id": str(continued)} | {
                "conversation": str(continued) | {"id": str(continued)}
            }:
                return continued or None
    return None


def _without_temporary_ids(
    sent: list[BaseMessage], configurable: Mapping[str, Any]
) -> list[BaseMessage]:
    """Return the messages, without the ids that the state lacks.

    A message that is built for each call gets a new id each time, and would be stored again.
    """
    try:
        stored_ids = {message.id for message in configurable[READ_KEY]("messages", False)}
    except Exception:
        return list(sent)  # This graph has no list named `messages`.
    stored_ids.add(None)
    return [
        message if message.id in stored_ids else message.model_copy(update={"id": None})
        for message in sent
    ]
