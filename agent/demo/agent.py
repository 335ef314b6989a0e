"""The agent that the workbench runs, and the mistakes that the lessons make with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, cycle
from typing import Literal
from zlib import crc32

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig

from ..middleware.rewriter import HistoryRewriter
from ..middleware.thinking import StaleThinkingMiddleware
from ..models.provider_switch import ProviderSwitchMiddleware
from ..models.providers import ModelChoice, build_model, provider_id
from ..policies.build import build_middleware
from ..policies.code import Code
from ..policies.hooks import with_sync_hooks
from ..policies.spec import Policy
from ..workspace.turns.agent import Agent, Graph, ModelFactory
from .tools import DEMO_TOOLS

SYSTEM_PROMPT = "Keep answers short, in the user's language."
BLIND_CUT = 4
Mistake = Literal["no-thread-id", "resend-history", "blind-cut"]


class BlindCutMiddleware(HistoryRewriter):
    """A mistake to learn from: the last few messages, wherever the cut falls."""

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        return messages[-BLIND_CUT:] if len(messages) > BLIND_CUT else None


@dataclass(frozen=True, slots=True)
class DemoAgent(Agent):
    policy: Policy = field(default_factory=Policy)
    mistake: Mistake | None = None
    system: str | None = None
    """In place of `SYSTEM_PROMPT`. An empty one sends none."""

    @property
    def revision(self) -> str:
        own = [rule.source for rule in self.policy.rules if isinstance(rule, Code)]
        is_plain = not own and self.system is None
        return "" if is_plain else f"{crc32(ascii((own, self.system)).encode()):x}"

    def __str__(self) -> str:
        return str(self.policy)

    def graph(self, choice: ModelChoice, model_for: ModelFactory) -> Graph:
        if choice.is_offline and not self.policy.has_file:
            return _offline_graph(self, choice.context_window)
        # Not cached: a real model holds a key, and a file may have been edited.
        return _graph(self, choice, model_for(choice))

    def config(self, address: RunnableConfig) -> RunnableConfig:
        return {} if self.mistake == "no-thread-id" else address

    def messages(self, text: str, earlier: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
        resent = earlier if self.mistake == "resend-history" else ()
        said = [*chain.from_iterable(resent), text]
        return [{"role": r, "content": t} for r, t in zip(cycle(("user", "assistant")), said)]


@lru_cache(maxsize=32)
def _offline_graph(agent: DemoAgent, context_window: int) -> Graph:
    choice = ModelChoice(context_window=context_window)
    return _graph(agent, choice, build_model(choice, local=False))


def _graph(agent: DemoAgent, choice: ModelChoice, model: BaseChatModel) -> Graph:
    middleware = list(map(with_sync_hooks, build_middleware(agent.policy, model)))
    if agent.mistake == "blind-cut":
        middleware.append(BlindCutMiddleware())
    if not choice.is_offline:
        # Innermost, and with no step of their own: they see each request as the policy leaves it.
        middleware += [ProviderSwitchMiddleware(provider_id(choice)), StaleThinkingMiddleware()]
    system = SYSTEM_PROMPT if agent.system is None else agent.system or None
    return create_agent(model, DEMO_TOOLS, system_prompt=system, middleware=middleware)
