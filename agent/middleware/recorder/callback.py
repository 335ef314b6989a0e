"""The callback that notes model calls, in Threadglass's own threads and in a user's program."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.config import get_config

from ..values import Purpose
from .table import Call

_HOOK_NODE = re.compile(r"\.(before|after)_(model|agent)$")
# A remote tool's definition can also hold its address and its key, which no model is sent.
_TOOL_FIELDS = {
    *("type", "name", "description", "parameters", "input_schema", "strict", "format"),
    *("function", "function_declarations", "toolSpec", "server_label"),
}


class CallCallback(BaseCallbackHandler):
    """A callback that hands each chat model call to `save`, once the call has ended."""

    ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._open: dict[UUID, Call] = {}

    def wants(self, configurable: Mapping[str, Any]) -> bool:  # noqa: ARG002
        return True

    def save(self, call: Call) -> None:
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
        metadata, configurable = metadata or {}, running_configurable()
        if not self.wants(configurable):
            return
        self._open[run_id] = Call(
            thread=str(configurable.get("thread_id")),
            parents=dict(configurable.get("checkpoint_map", {})),
            order=time.time_ns().to_bytes(8) + run_id.bytes[-4:],
            purpose=purpose_of(metadata),
            model=str(metadata.get("ls_model_name") or (serialized or {}).get("name") or ""),
            provider=metadata.get("ls_provider", ""),
            sent=_without_passing_ids(messages[0], configurable),
            tools=_definitions(invocation_params or {}),
        )

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if call := self._open.pop(run_id, None):
            first = next((each[0] for each in response.generations if each), None)
            if isinstance(first, ChatGeneration):
                reply = message_chunk_to_message(first.message)
                call = call._replace(reply=reply, usage=getattr(reply, "usage_metadata", None))
            self.save(call)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:  # noqa: ARG002
        if call := self._open.pop(run_id, None):
            self.save(call)


def purpose_of(metadata: Mapping[str, Any]) -> Purpose:
    if source := metadata.get("lc_source"):
        return "summary" if source == "summarization" else "other"
    # A hook that asks a model something of its own is not answering the user.
    return "other" if _HOOK_NODE.search(metadata.get("langgraph_node", "")) else "reply"


def running_configurable() -> Mapping[str, Any]:
    """Return the running node's `configurable`, or an empty one outside a graph."""
    with suppress(RuntimeError):
        return get_config().get("configurable", {})
    return {}


def _without_passing_ids(
    sent: list[BaseMessage], configurable: Mapping[str, Any]
) -> list[BaseMessage]:
    """Drop the ids of the messages that the state lacks.

    A message that is built for each call gets a new id each time, and would be stored again.
    """
    try:
        stored = {message.id for message in configurable["__pregel_read"]("messages", False)}
    except Exception:
        return list(sent)  # This graph has no such list.
    stored.add(None)
    return [m if m.id in stored else m.model_copy(update={"id": None}) for m in sent]


def _definitions(parameters: Mapping[str, Any]) -> list[Any]:
    definitions = []
    for tool in parameters.get("tools") or parameters.get("functions") or ():
        fields = tool.model_dump(exclude_none=True) if _is_pydantic(tool) else tool
        if isinstance(fields, dict):
            definitions.append({key: fields[key] for key in fields if key in _TOOL_FIELDS})
        else:
            definitions.append({"name": getattr(tool, "__name__", type(tool).__name__)})
    return definitions


def _is_pydantic(tool: object) -> bool:
    return hasattr(type(tool), "model_dump")
