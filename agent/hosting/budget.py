"""The daily budgets of an API key that the host shares with its visitors."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from .. import settings
from ..middleware.recorder.request import tool_definitions
from ..middleware.tokens import count_tokens, tool_tokens
from ..models.providers import ModelChoice, build_model, uses_host_key
from ..problems import Problem
from ..replies import FinalProblem
from .backends import backend
from .host_records import HostRecords


def model_for(visitor: str, choice: ModelChoice) -> BaseChatModel:
    """Build the visitor's model. On a public server, a model on the host's key is metered."""
    local = settings.is_local()
    model = build_model(choice, local=local)
    if not local and uses_host_key(choice, local=local):
        Budget(backend().records, visitor).meter(model)
    return model


class Budget(BaseCallbackHandler):
    """A callback that counts a model's tokens, and refuses a call once a budget is spent.

    It is set on the model itself, so it meters turns, summaries, tickets and replays alike.
    """

    raise_error = True

    def __init__(self, records: HostRecords, visitor: str) -> None:
        self._records = records
        self._visitor = visitor

    def meter(self, model: BaseChatModel) -> None:
        # The budget comes before the model's check of replies, since a bad reply is paid for too.
        assert isinstance(model.callbacks, list)
        model.callbacks = [self, *model.callbacks]

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],  # noqa: ARG002
        messages: list[list[BaseMessage]],
        *,
        invocation_params: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        # The cost is charged first, so that simultaneous calls cannot all slip under the limit.
        cost = count_tokens(messages[0]) + tool_tokens(tool_definitions(invocation_params or {}))
        if refusal := _refusal(*self._records.spend(self._visitor, cost)):
            self._records.spend(self._visitor, -cost)
            raise FinalProblem.of(refusal)

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        generation = response.generations[0][0]
        if isinstance(generation, ChatGeneration):
            usage = getattr(generation.message, "usage_metadata", None) or {}
            cost = usage.get("output_tokens") or count_tokens([generation.message])
            self._records.spend(self._visitor, cost)


def _refusal(by_visitor: int, by_everybody: int) -> Problem | None:
    limits = settings.limits()
    if by_visitor > limits.visitor_key_tokens:
        return Problem(
            "You have used your {limit} tokens of the host's key for today."
            " Enter your own key, or choose the offline model.",
            limit=limits.visitor_key_tokens,
        )
    if by_everybody > limits.daily_key_tokens:
        return Problem(
            "The host's key has used its {limit} tokens for today."
            " Enter your own key, or choose the offline model.",
            limit=limits.daily_key_tokens,
        )
    return None
