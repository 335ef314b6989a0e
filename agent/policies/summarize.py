"""`summarize`: LangChain's summarizer, made to fail rather than keep half a summary."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from langchain.agents import middleware
from langchain.agents.middleware import AgentState
from langchain_core.messages import AnyMessage, BaseMessage
from langgraph.runtime import Runtime

from ..middleware.thinking import without_thinking
from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Problem, Sentence
from ..replies import EMPTY, UnusableReply, check_reply
from ..values import Step
from .rule import (
    KEEP,
    MESSAGES,
    MODEL,
    TOKENS,
    Call,
    Count,
    Option,
    Remark,
    Rule,
    shrinking,
    under_limits,
)

Update = dict[str, Any] | None


class Summarize(Rule):
    kind = "summarize"
    description = Sentence(
        "At either size, a summary replaces all but the kept messages. The summarizer's input"
        " has no limit unless you set one; LangChain's default is 4000 tokens."
    )
    position = 3
    triggers = sweep = ("tokens", "messages")
    bounds_history = True

    tokens: Annotated[Count | None, TOKENS] = 4000
    messages: Annotated[Count | None, MESSAGES] = None
    keep: Annotated[Count, KEEP] = 10
    input: Annotated[Count | None, Option(Sentence("Input limit"))] = None

    def constructor(self) -> Call:
        triggers = [(name, value) for name, value in self.options.items() if name in self.triggers]
        return Call(
            SummarizationMiddleware,
            MODEL,
            trigger=triggers[0] if len(triggers) == 1 else triggers,
            keep=("messages", self.keep),
            token_counter=count_tokens,
            trim_tokens_to_summarize=self.input,
        )

    def options_within(self, tokens: int) -> Iterator[dict[str, int | None]]:
        # A call passes the trigger only by the summary and the messages that are kept.
        for keep in shrinking(self.keep):
            yield {"tokens": tokens, "messages": None, "keep": keep}

    def remarks(self, step: Step) -> Iterator[Remark]:
        if step.after == step.before:
            return
        yield "info", self._why_fired(step.before)
        if self._will_fire_again(step.after):
            answered = [call for call in step.calls or () if call.reply]
            warning = Sentence(
                "What it keeps reaches the trigger again, so it will summarize at every turn."
                " Tokens for this summary: {cost}.",
                cost=sum(count_tokens([*call.sent, call.reply]) for call in answered),
            )
            yield "warning", warning

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        reason = under_limits(seen, self.messages, self.tokens, fires_at=True)
        if reason is None and len(seen) <= self.keep:
            return Sentence(
                "messages: {value}, and it keeps the last {limit}", value=len(seen), limit=self.keep
            )
        return reason

    def _will_fire_again(self, kept: Sequence[Message]) -> bool:
        if self.tokens and count_tokens(kept) >= self.tokens:
            return True
        # The next turn adds at least an answer and a question.
        return self.messages is not None and len(kept) + 2 >= self.messages

    def _why_fired(self, seen: Sequence[Message]) -> Sentence:
        if self.messages and (len(seen) >= self.messages or not self.tokens):
            return Sentence(
                "Fired on the message count: {value} ≥ {limit}.",
                value=len(seen),
                limit=self.messages,
            )
        counted, reported, limit = count_tokens(seen), 0, self.tokens or 0
        # LangChain's trigger also looks at the usage that came with the last reply.
        if replies := [message for message in seen if message.role == "assistant"]:
            reported = (replies[-1].reported_input or 0) + (replies[-1].reported_output or 0)
        if counted < limit <= reported:
            return Sentence(
                "Fired on the provider's reported usage: {value} ≥ {limit}.",
                value=reported,
                limit=limit,
            )
        return Sentence("Fired on counted tokens: {value} ≥ {limit}.", value=counted, limit=limit)


class SummarizationMiddleware(middleware.SummarizationMiddleware):
    """LangChain's class, except that the summarizer is shown all that its summary replaces.

    It takes the same arguments. A summary that is cut, refused or empty raises an error, and the
    history stays as it was. A summary is never summarized alone. The messages that are kept lose
    Claude's thinking, since the summary makes that stale.

    Example:
        ```python
        from langchain.agents import create_agent

        def build_agent(model, tools):
            summarizing = SummarizationMiddleware(model, trigger=("tokens", 4000))
            return create_agent(model, tools, middleware=[summarizing])
        ```
    """

    def __init__(
        self, *args: Any, trim_tokens_to_summarize: int | None = None, **options: Any
    ) -> None:
        super().__init__(*args, trim_tokens_to_summarize=trim_tokens_to_summarize, **options)
        # Exported code passes a model of the user's own, which does not check its replies.
        self._summary_model: Any = self._summary_model | _checked_summary

    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> Update:
        with _blaming_the_summarizer():
            return _without_thinking(super().before_model(state, runtime))

    async def abefore_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> Update:
        with _blaming_the_summarizer():
            return _without_thinking(await super().abefore_model(state, runtime))

    def _determine_cutoff_index(self, messages: list[AnyMessage]) -> int:
        cutoff = super()._determine_cutoff_index(messages)
        sources = {message.additional_kwargs.get("lc_source") for message in messages[:cutoff]}
        if sources == {"summarization"}:
            return 0  # Only the last summary would be summarized.
        return cutoff


def _checked_summary(reply: BaseMessage) -> BaseMessage:
    check_reply(reply)
    # A reply of only tool calls is whole, but LangChain would take its empty text as the summary.
    if not reply.text.strip():
        raise UnusableReply.of(EMPTY)
    return reply


@contextmanager
def _blaming_the_summarizer() -> Iterator[None]:
    """Reword an unusable reply, so that the user does not take it for the answer's fault."""
    try:
        yield
    except UnusableReply as fault:
        if fault.template == EMPTY.template:
            raise Problem("The summarizer returned nothing.") from fault
        raise Problem("The summary was not used. {cause}", cause=fault) from fault


def _without_thinking(update: Update) -> Update:
    if not update:
        return update
    return update | {"messages": [without_thinking(message) for message in update["messages"]]}
