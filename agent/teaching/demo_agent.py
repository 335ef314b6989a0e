"""The agent that the workbench runs."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage
from langgraph.graph.state import CompiledStateGraph

from ..models.provider_switch import ProviderSwitchMiddleware
from ..models.providers import ModelChoice, build_model, provider_id
from ..policies.build import build_middleware
from ..policies.hooks import with_sync_hooks
from ..policies.rewriter import HistoryRewriter
from ..policies.spec import FileRule, parse_policy
from ..policies.thinking import StaleThinkingMiddleware
from ..run.request import Request
from .tools import DEMO_TOOLS

SYSTEM_PROMPT = "Keep answers short, in the user's language."
BLIND_CUT = 4

Graph = CompiledStateGraph[Any, Any, Any, Any]


class BlindCutMiddleware(HistoryRewriter):
    """A mistake to learn from: the last few messages, wherever the cut falls."""

    def rewrite(self, messages: list[AnyMessage]) -> Sequence[AnyMessage] | None:
        return messages[-BLIND_CUT:] if len(messages) > BLIND_CUT else None


def agent_for(request: Request, model_for: Callable[[ModelChoice], BaseChatModel]) -> Graph:
    """The graph, without a checkpointer."""
    blind_cut = request.mistake == "blind-cut"
    has_file = any(isinstance(rule, FileRule) for rule in request.policy.rules)
    if request.model.is_offline and not has_file:
        return _offline_agent(str(request.policy), request.model.context_window, blind_cut)
    # Not cached: a real model holds a key, and a file may have been edited.
    model = model_for(request.model)
    return _agent(model, build_middleware(request.policy, model), blind_cut, request.model)


@lru_cache(maxsize=32)
def _offline_agent(spec: str, context_window: int, blind_cut: bool) -> Graph:
    choice = ModelChoice(context_window=context_window)
    model = build_model(choice, local=False)
    return _agent(model, build_middleware(parse_policy(spec), model), blind_cut, choice)


def _agent(
    model: BaseChatModel, middleware: list[Any], blind_cut: bool, choice: ModelChoice
) -> Graph:
    middleware = list(map(with_sync_hooks, middleware))
    if blind_cut:
        middleware = [*middleware, BlindCutMiddleware()]
    if not choice.is_offline:
        # Innermost, and with no step of their own: they see each request as the policy leaves it.
        foreign = ProviderSwitchMiddleware(provider_id(choice))
        middleware = [*middleware, foreign, StaleThinkingMiddleware()]
    return create_agent(model, DEMO_TOOLS, system_prompt=SYSTEM_PROMPT, middleware=middleware)
