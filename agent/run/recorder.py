"""A record of what each model call was really sent. No checkpoint shows that."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.config import get_config

from ..middleware.values import Purpose
from ..replies import reply_fault

_HOOK_NODE = re.compile(r"\.(before|after)_(model|agent)$")

IN_THREADGLASS = "__threadglass"
"""In the `configurable` of our own runs, in which a user's `CallRecorder` must write nothing."""

Parents = Mapping[str, str]
"""By namespace, the checkpoint that the calling node and each graph around it started from."""
Sink = Callable[[Parents, dict[str, Any]], None]
"""Takes a dict of `ModelCall`'s fields, in which the messages are still LangChain's."""


def purpose_of(metadata: Mapping[str, Any]) -> Purpose:
    if source := metadata.get("lc_source"):
        return "summary" if source == "summarization" else "other"
    # A hook that asks a model something of its own is not answering the user.
    return "other" if _HOOK_NODE.search(metadata.get("langgraph_node", "")) else "reply"


def model_of(serialized: Mapping[str, Any] | None, metadata: Mapping[str, Any]) -> str:
    return str(metadata.get("ls_model_name") or (serialized or {}).get("name") or "")


class TurnRecorder(BaseCallbackHandler):
    raise_error = True

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._open: dict[UUID, tuple[Parents, dict[str, Any], str]] = {}

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        metadata = metadata or {}
        record = {
            "purpose": purpose_of(metadata),
            "model": model_of(serialized, metadata),
            "sent": messages[0],
            "reply": None,
        }
        parents = dict(get_config()["configurable"].get("checkpoint_map", {}))
        self._open[run_id] = (parents, record, metadata.get("ls_provider", ""))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if run_id not in self._open:  # A model that takes plain text, not messages.
            return
        parents, record, provider = self._open.pop(run_id)
        generation = response.generations[0][0]
        # A cut or refused reply ends its call well, and fails in the model's own check after this.
        if isinstance(generation, ChatGeneration) and not reply_fault(generation.message, provider):
            record["reply"] = message_chunk_to_message(generation.message)
        self._sink(parents, record)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:  # noqa: ARG002
        if run_id in self._open:
            self._sink(*self._open.pop(run_id)[:2])
