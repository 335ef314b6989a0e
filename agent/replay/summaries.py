"""The model calls that middleware makes for itself: counting them, and paying for each once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from ..problems import Problem
from ..tokens import count_tokens
from .pausing import Pause
from .player import MODEL_TYPE, RecordedModel
from .tally import Tally


class Summaries:
    """What a real model answered, so that a replay can be repeated exactly and for free.

    A place is the positions of a policy and a conversation.
    """

    def __init__(self) -> None:
        self.is_waiting = False
        """Whether a call is under way."""
        self._replies: dict[object, list[BaseMessage | None]] = defaultdict(list)

    def add(
        self, place: tuple[int, int], sent: Sequence[BaseMessage], reply: BaseMessage | None
    ) -> None:
        """`None` is a prompt that was too long, after which LangChain tries a shorter one."""
        self._replies[place, _digest(sent)].append(reply)

    def model(self, place: tuple[int, int], name: str) -> BaseChatModel:
        served: dict[int, int] = defaultdict(int)

        def answer(sent: Sequence[BaseMessage]) -> BaseMessage:
            digest = _digest(sent)
            replies = self._replies.get((place, digest), [])[served[digest] :]
            served[digest] += 1
            if not replies:
                raise Problem("The comparison got no summary of these messages.")
            if replies[0] is None:
                raise ContextOverflowError
            return replies[0]

        return RecordedModel(answer=answer, name=name, cache=False)


class SummaryMeter(BaseCallbackHandler):
    ignore_chain = True

    def __init__(
        self, tally: Tally, pause: Pause, summaries: Summaries | None, place: tuple[int, int]
    ) -> None:
        self._tally = tally
        self._pause = pause
        self._summaries = summaries
        self._place = place
        self._sent: dict[UUID, list[BaseMessage]] = {}

    def on_chat_model_start(
        self,
        serialized: Any,  # noqa: ARG002
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **details: Any,
    ) -> None:
        if details.get("invocation_params", {}).get("_type") != MODEL_TYPE:
            self._pause()
            self._sent[run_id] = messages[0]
            if self._summaries:
                self._summaries.is_waiting = True

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = response.generations[0][0]
        if (sent := self._sent.pop(run_id, None)) and isinstance(reply, ChatGeneration):
            self._tally.add_summary(count_tokens(sent), count_tokens([reply.message]))
            if self._summaries:
                self._summaries.is_waiting = False
                self._summaries.add(self._place, sent, reply.message)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (sent := self._sent.pop(run_id, None)) and self._summaries:
            self._summaries.is_waiting = False
            if isinstance(error, ContextOverflowError):
                self._summaries.add(self._place, sent, None)


def _digest(sent: Sequence[BaseMessage]) -> int:
    return hash(tuple(str(message.text) for message in sent))
