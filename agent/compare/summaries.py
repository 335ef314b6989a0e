"""The model calls that middleware makes for itself: counting them, and paying for each once."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from ..middleware.messages import to_message
from ..middleware.values import Message
from ..problems import Problem
from .player import MODEL_TYPE, RecordedModel


class PaidSummary(NamedTuple):
    prompt_digest: bytes
    reply: BaseMessage | None
    """It is `None` if the prompt was too long. The middleware then sends a shorter one."""


PaidSummaries = dict[tuple[int, int], list[PaidSummary]]
"""The summaries of each replay, by the positions of its policy and its conversation."""
OnSummary = Callable[[list[Message], Message], None]


class SummaryCallback(BaseCallbackHandler):
    """Appends each summary to `paid`, and passes its prompt and its text to `on_summary`."""

    ignore_chain = True

    def __init__(self, paid: list[PaidSummary], on_summary: OnSummary | None) -> None:
        self._paid = paid
        self._on_summary = on_summary
        self._prompts: dict[UUID, list[BaseMessage]] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:  # noqa: ARG002
        if run.get("invocation_params", {}).get("_type") != MODEL_TYPE:
            self._prompts[run["run_id"]] = messages[0]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        prompt = self._prompts.pop(run_id, None)
        generation = response.generations[0][0]
        if prompt and isinstance(generation, ChatGeneration):
            self._paid.append(PaidSummary(_digest(prompt), generation.message))
            if self._on_summary:
                self._on_summary(list(map(to_message, prompt)), to_message(generation.message))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        prompt = self._prompts.pop(run_id, None)
        if prompt and isinstance(error, ContextOverflowError):
            self._paid.append(PaidSummary(_digest(prompt), None))


class _RepeatingModel(RecordedModel):
    @property
    def _llm_type(self) -> str:
        """Differ from the replies' model, so that `SummaryCallback` sees these calls."""
        return "repeating"


def repeating_model(paid: Sequence[PaidSummary], name: str) -> BaseChatModel:
    """Return a model that gives the same summaries again, so that a second replay is free."""
    unused = list(paid)

    def answer(prompt: Sequence[BaseMessage]) -> BaseMessage:
        digest = _digest(prompt)
        summary = next((summary for summary in unused if summary.prompt_digest == digest), None)
        if summary is None:
            raise Problem("The comparison got no summary of these messages.")
        unused.remove(summary)
        if summary.reply is None:
            raise ContextOverflowError
        return summary.reply

    return _RepeatingModel(answer=answer, name=name, cache=False)


def _digest(prompt: Sequence[BaseMessage]) -> bytes:
    # Python's own hash of a text differs between processes.
    return hashlib.sha256(repr([str(message.text) for message in prompt]).encode()).digest()
