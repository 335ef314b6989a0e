"""The agent that the workbench runs, and the mistakes that the lessons make with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal
from zlib import crc32

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig

from ..middleware.messages import to_message
from ..middleware.thinking import bind_response, without_stale_thinking
from ..middleware.trim import HistoryRewriter
from ..models.providers import ModelChoice, build_model, provider_id
from ..policies.build import build_middleware, with_sync_hooks
from ..policies.code import Code
from ..policies.spec import Policy
from ..to_langchain import to_langchain
from ..workspace.turns.agent import Agent, Graph, ModelFactory
from .tools import DEMO_TOOLS

SYSTEM_PROMPT = "Keep answers short, in the user's language."
SYSTEM_PROMPTS = {"en": SYSTEM_PROMPT, "ru": "Отвечай коротко, на языке пользователя."}
BLIND_CUT = 4
Mistake = Literal["no-thread-id", "resend-history", "blind-cut"]


class BlindCutMiddleware(HistoryRewriter):
    """A mistake to learn from: keep the last few messages, wherever the cut falls."""

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        return messages[-BLIND_CUT:] if len(messages) > BLIND_CUT else None


class RepairMiddleware(AgentMiddleware[Any, Any]):
    """Repair each request, since a column's model and policy can change in the middle of a thread.

    Another provider's replies are sent as text and calls, and Claude's stale thinking is dropped.
    The provider would reject either.
    """

    def __init__(self, provider: str) -> None:
        self._provider = provider

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        readable = [self._readable(message) for message in request.messages]
        sent = without_stale_thinking(request.override(messages=readable), trusted=0)
        return bind_response(handler(sent), sent)

    def _readable(self, message: AnyMessage) -> AnyMessage:
        author = message.response_metadata.get("model_provider", self._provider)
        if author == self._provider or not isinstance(message, AIMessage):
            return message
        return to_langchain(replace(to_message(message), thinking=None))


@dataclass(frozen=True, slots=True)
class DemoAgent(Agent):
    """`create_agent` with the demo tools and a policy's middleware."""

    policy: Policy = field(default_factory=Policy)
    mistake: Mistake | None = None
    system: str | None = None
    """A prompt to use in place of the default. With an empty one, none is sent."""
    language: str = "en"
    """The language of the default prompt."""

    takes_logged_store = True

    @property
    def revision(self) -> str:
        """Return a checksum of what the spec does not show: the user's code and system prompt."""
        sources = [rule.source for rule in self.policy.rules if isinstance(rule, Code)]
        if not sources and self.system is None:
            return ""
        checksum = crc32(ascii((sources, self.system)).encode())
        return f"{checksum:x}"

    def __str__(self) -> str:
        return str(self.policy)

    def answers_at_once(self, choice: ModelChoice) -> bool:
        return choice.is_offline and not self.policy.has_file

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        if self.answers_at_once(choice):
            return _offline_graph(self, choice.context_window)
        # This graph is not cached: a real model holds a key, and a file may have been edited.
        return _build_graph(self, choice, model_for(choice))

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return {} if self.mistake == "no-thread-id" else address

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
        messages = []
        if self.mistake == "resend-history":
            for question, answer in earlier:
                messages.append({"role": "user", "content": question})
                messages.append({"role": "assistant", "content": answer})
        messages.append({"role": "user", "content": text})
        return messages


def system_prompt(own: str | None, language: str) -> str:
    """Return the prompt that is sent: a column's own, or else the default in that language."""
    return SYSTEM_PROMPTS[language] if own is None else own


@lru_cache(maxsize=32)
def _offline_graph(agent: DemoAgent, context_window: int) -> Graph:
    choice = ModelChoice(context_window=context_window)
    return _build_graph(agent, choice, build_model(choice, local=False))


def _build_graph(agent: DemoAgent, choice: ModelChoice, model: BaseChatModel) -> Graph:
    middleware = [with_sync_hooks(item) for item in build_middleware(agent.policy, model)]
    if agent.mistake == "blind-cut":
        middleware.append(BlindCutMiddleware())
    if not choice.is_offline:
        # This comes last, so it sees each request as the policy left it. It adds no step.
        middleware.append(RepairMiddleware(provider_id(choice)))
    system = system_prompt(agent.system, agent.language)
    return create_agent(model, DEMO_TOOLS, system_prompt=system or None, middleware=middleware)
