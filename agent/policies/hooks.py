"""Fitting any middleware into one sync graph: a name of its own, and sync forms of async hooks."""

import asyncio
import copy
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware

from ..event_loop import wait_for

Middleware = AgentMiddleware[Any, Any, Any]

_NODES = ("before_agent", "before_model", "after_model", "after_agent")
_WRAPPERS = ("wrap_model_call", "wrap_tool_call")


def renamed(middleware: Middleware, name: str) -> Middleware:
    """A copy under another name, since `create_agent` refuses two of one."""
    return _subclassed(middleware, name, {})


def with_sync_hooks(middleware: Middleware) -> Middleware:
    """LangChain runs a hook only in its own mode, so a chain with both kinds runs in neither."""

    def has(hook: str) -> bool:
        return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)

    missing = [hook for hook in (*_NODES, *_WRAPPERS) if has(f"a{hook}") and not has(hook)]
    hooks = {hook: _sync_node(hook) if hook in _NODES else _sync_wrapper(hook) for hook in missing}
    return _subclassed(middleware, middleware.name, hooks) if hooks else middleware


def _sync_node(hook: str) -> Callable[..., Any]:
    return lambda self, state, runtime: wait_for(getattr(self, f"a{hook}")(state, runtime))


def _sync_wrapper(hook: str) -> Callable[..., Any]:
    def wrap(self: Middleware, request: Any, handler: Callable[[Any], Any]) -> Any:
        return wait_for(getattr(self, f"a{hook}")(request, lambda r: asyncio.to_thread(handler, r)))

    return wrap


def _subclassed(middleware: Middleware, name: str, hooks: dict[str, Any]) -> Middleware:
    # `create_agent` looks for the name and the hooks on the class.
    twin = copy.copy(middleware)
    twin.__class__ = type(name, (type(middleware),), {"name": name, **hooks})
    return twin
