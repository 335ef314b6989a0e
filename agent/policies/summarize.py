"""`summarize`: LangChain's summarizer, made to fail rather than keep half a summary."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from langchain.agents import middleware
from langchain.agents.middleware import AgentState
from langchain_core.messages import AnyMessage, BaseMessage
from langgraph.runtime import Runtime

from ..middleware.thinking import after_rewrite
from ..middleware.tokens import count_tokens
from ..middleware.values import Message
from ..problems import Problem, Sentence
from ..replies import EMPTY, UnusableReply, checked
from ..values import Step
from .rule import KEEP, MESSAGES, MODEL, TOKENS, Call, Count, Option, Remark, Rule, under_limits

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
        triggers = [item for item in self.options.items() if item[0] in self.triggers]
        return Call(
            SummarizationMiddleware,
            MODEL,
            trigger=triggers if triggers[1:] else triggers[0],
            keep=("messages", self.keep),
            token_counter=count_tokens,
            trim_tokens_to_summarize=self.input,
        )

    def remarks(self, step: Step) -> Iterator[Remark]:
        if step.after == step.before:
            return
        yield "info", self._trigger(step.before)
        # The summary counts too, and the next turn adds at least an answer and a question.
        is_over = self.tokens and count_tokens(step.after) >= self.tokens
        if is_over or (self.messages and len(step.after) + 2 >= self.messages):
            said = Sentence(
                "What it keeps reaches the trigger again, so it will summarize at every turn."
                " Tokens for this summary: {cost}.",
                cost=sum(count_tokens([*c.sent, c.reply]) for c in step.calls or () if c.reply),
            )
            yield "warning", said

    def why_idle(self, seen: Sequence[Message]) -> Sentence | None:
        under = under_limits(seen, self.messages, self.tokens, fires_at=True)
        if under or len(seen) > self.keep:
            return under
        values = {"value": len(seen), "limit": self.keep}
        return Sentence("messages: {value}, and it keeps the last {limit}", **values)

    def _trigger(self, seen: Sequence[Message]) -> Sentence:
        if self.messages and (len(seen) >= self.messages or not self.tokens):
            values = {"value": len(seen), "limit": self.messages}
            return Sentence("Fired on the message count: {value} ≥ {limit}.", **values)
        values = {"value": count_tokens(seen), "limit": self.tokens or 0}
        answer = next((m for m in reversed(seen) if m.role == "assistant"), None)
        reported = (answer.reported_input or 0) + (answer.reported_output or 0) if answer else 0
        if values["value"] < values["limit"] <= reported:
            values["value"] = reported
            return Sentence("Fired on the provider's reported usage: {value} ≥ {limit}.", **values)
        return Sentence("Fired on counted tokens: {value} ≥ {limit}.", **values)


class SummarizationMiddleware(middleware.SummarizationMiddleware):
    """LangChain's, except that the summarizer is shown all that its summary replaces.

    It never summarizes a summary alone, and it drops Claude's thinking from the messages that it
    keeps, since a summary makes that stale.
    """

    def __init__(
        self, *args: Any, trim_tokens_to_summarize: int | None = None, **options: Any
    ) -> None:
        super().__init__(*args, trim_tokens_to_summarize=trim_tokens_to_summarize, **options)
        # Exported code passes a model of the user's own, which checks nothing.
        self._summary_model: Any = self._summary_model | _checked_summary

    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> Update:
        with _as_summary():
            return _with_valid_thinking(super().before_model(state, runtime))

    async def abefore_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> Update:
        with _as_summary():
            return _with_valid_thinking(await super().abefore_model(state, runtime))

    def _determine_cutoff_index(self, messages: list[AnyMessage]) -> int:
        cutoff = super()._determine_cutoff_index(messages)
        sources = {message.additional_kwargs.get("lc_source") for message in messages[:cutoff]}
        return 0 if sources == {"summarization"} else cutoff


def _checked_summary(reply: BaseMessage) -> BaseMessage:
    # A reply of only tool calls is whole, but LangChain would take its text for the summary.
    if not checked(reply).text.strip():
        raise UnusableReply.of(EMPTY)
    return reply


@contextmanager
def _as_summary() -> Iterator[None]:
    try:
        yield
    except UnusableReply as fault:
        if fault.template == EMPTY.template:
            raise Problem("The summarizer returned nothing.") from fault
        raise Problem("The summary was not used. {cause}", cause=fault) from fault


def _with_valid_thinking(update: Update) -> Update:
    return update and update | {"messages": after_rewrite([], update["messages"])}
