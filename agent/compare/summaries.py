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

from ..middleware.tokens import count_tokens
from ..problems import Problem
from .pausing import Pause
from .player import MODEL_TYPE, RecordedModel
from .scores import Score

Place = tuple[int, int]
"""The positions of a policy and a conversation."""


class Summaries:
    """What a real model answered, so that a replay can be repeated exactly and for free."""

    def __init__(self) -> None:
        self.is_waiting = False
        """Whether a call is under way."""
        self.replies: dict[Place, list[tuple[int, BaseMessage | None]]] = defaultdict(list)
        """With a digest of each prompt. `None` is one that was too long: a shorter one follows."""

    def model(self, place: Place, name: str) -> BaseChatModel:
        unserved = list(self.replies[place])

        def answer(sent: Sequence[BaseMessage]) -> BaseMessage:
            digests = [digest for digest, _ in unserved]
            if _digest(sent) not in digests:
                raise Problem("The comparison got no summary of these messages.")
            if (reply := unserved.pop(digests.index(_digest(sent)))[1]) is None:
                raise ContextOverflowError
            return reply

        return RecordedModel(answer=answer, name=name, cache=False)


class SummaryMeter(BaseCallbackHandler):
    ignore_chain = True

    def __init__(self, score: Score, pause: Pause, summaries: Summaries, place: Place) -> None:
        self._score, self._pause, self._summaries, self._place = score, pause, summaries, place
        self._sent: dict[UUID, list[BaseMessage]] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:  # noqa: ARG002
        if run.get("invocation_params", {}).get("_type") != MODEL_TYPE:
            self._pause()
            self._sent[run["run_id"]], self._summaries.is_waiting = messages[0], True

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply, self._summaries.is_waiting = response.generations[0][0], False
        if (sent := self._sent.pop(run_id, None)) and isinstance(reply, ChatGeneration):
            self._score.summary_calls += 1
            self._score.summary_input_tokens += count_tokens(sent)
            self._score.summary_output_tokens += count_tokens([reply.message])
            self._summaries.replies[self._place].append((_digest(sent), reply.message))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._summaries.is_waiting = False
        if (sent := self._sent.pop(run_id, None)) and isinstance(error, ContextOverflowError):
            self._summaries.replies[self._place].append((_digest(sent), None))


def _digest(sent: Sequence[BaseMessage]) -> int:
    return hash(tuple(str(message.text) for message in sent))
