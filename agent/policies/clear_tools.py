"""`clear-tools`: LangChain's request editor, made to drop the thinking that it leaves stale."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Annotated, Any

from langchain.agents import middleware
from langchain.agents.middleware import ClearToolUsesEdit, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from ..middleware.thinking import bind_response, shared_length, without_stale_thinking
from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Sentence
from .rule import KEEP, TOKENS, Call, CountOrZero, Rule, shrinking, under_limits


class ClearTools(Rule):
    kind = "clear-tools"
    description = Sentence(
        "Past that many tokens, hides all but the kept tool results from the model. It edits"
        " the request, so it runs after the others."
    )
    position = 4
    sweep = ("keep",)

    keep: Annotated[CountOrZero, KEEP] = 3
    tokens: Annotated[CountOrZero, TOKENS] = 0

    def constructor(self) -> Call:
        edit = Call(ClearToolUsesEdit, trigger=self.tokens, keep=self.keep)
        return Call(ContextEditingMiddleware, edits=[edit], token_counter=count_tokens)

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:
        for keep in shrinking(self.keep):
            yield {"tokens": tokens, "keep": keep}

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        results = [message for message in seen if message.role == "tool"]
        if len(results) > self.keep:
            return under_limits(seen, None, self.tokens)
        return Sentence(
            "tool results: {value}, and it keeps the last {limit}",
            value=len(results),
            limit=self.keep,
        )


class ContextEditingMiddleware(middleware.ContextEditingMiddleware[Any, Any]):
    """LangChain's class, except that it drops the thinking of Claude's that an edit makes stale.

    It takes the same arguments.

    Example:
        ```python
        from langchain.agents import create_agent
        from langchain.agents.middleware import ClearToolUsesEdit

        def build_agent(model, tools):
            clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=2000, keep=3)])
            return create_agent(model, tools, middleware=[clearing])
        ```
    """

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        def call(edited: ModelRequest[Any]) -> ModelResponse[Any]:
            unchanged = shared_length(request.messages, edited.messages)
            sent = without_stale_thinking(edited, trusted=unchanged)
            return bind_response(handler(sent), sent)

        return super().wrap_model_call(request, call)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | AIMessage:
        async def call(edited: ModelRequest[Any]) -> ModelResponse[Any]:
            unchanged = shared_length(request.messages, edited.messages)
            sent = without_stale_thinking(edited, trusted=unchanged)
            return bind_response(await handler(sent), sent)

        return await super().awrap_model_call(request, call)
