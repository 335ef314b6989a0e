"""From a policy to the middleware that runs it."""

import asyncio
import copy
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from ..event_loop import wait_for
from ..problems import Problem
from .rule import MODEL, Call
from .spec import FileRule, Policy, unused_name

Middleware = AgentMiddleware[Any, Any, Any]

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_WRAPPER_HOOKS = ("wrap_model_call", "wrap_tool_call")


def build_middleware(policy: Policy, summarizer: BaseChatModel) -> list[Middleware]:
    """Return the policy's middleware in order, each under a name of its own."""
    by_name: dict[str, Middleware] = {}
    for rule in policy.rules:
        if isinstance(rule, FileRule):
            _, items = load_file(rule)
        else:
            built = _evaluate(rule.constructor(), summarizer)
            items = built if isinstance(built, list) else [built]
        for item in items:
            name = unused_name(item.name, by_name)
            by_name[name] = item if name == item.name else renamed(item, name)
    return list(by_name.values())


def _evaluate(value: Any, model: BaseChatModel) -> Any:
    """Make each `Call` in the value, with `model` in place of `MODEL`."""
    if value is MODEL:
        return model
    if isinstance(value, list):
        return [_evaluate(item, model) for item in value]
    if isinstance(value, Call):
        args = [_evaluate(argument, model) for argument in value.args]
        kwargs = {name: _evaluate(argument, model) for name, argument in value.kwargs.items()}
        return value.function(*args, **kwargs)
    return value


def run_file(path: str) -> dict[str, Any]:
    """Run a Python file, and return its names. The file can import the modules beside it."""
    folder = str(Path(path).resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)
    return runpy.run_path(path)


def load_file(rule: FileRule) -> tuple[object, list[Middleware]]:
    """Return the value that the rule names in its file, and that value as a list of middleware."""
    path = Path(rule.path).expanduser()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=rule.path)
    try:
        value = run_file(str(path)).get(rule.name)
        listed = value if isinstance(value, list | tuple) else [value]
        items: list[Any] = [item() if isinstance(item, type) else item for item in listed]
    except Exception as error:
        raise Problem(
            "{path} failed to load: {cause}",
            path=rule.path,
            cause=f"{type(error).__name__}: {error}",
        ) from error
    if not all(isinstance(item, AgentMiddleware) for item in items):
        raise Problem(
            "{path} has no middleware, or list of them, named “{name}”.",
            path=rule.path,
            name=rule.name,
        )
    return value, items


def renamed(middleware: Middleware, name: str) -> Middleware:
    """Return a copy under another name. `create_agent` refuses two middlewares of one name."""
    return _copy_with(middleware, name, hooks={})


def with_sync_hooks(middleware: Middleware) -> Middleware:
    """Return the middleware with a sync form of each hook that is only async.

    LangChain runs a hook only in its own mode, so a chain with both kinds would run in neither.
    """

    def overrides(hook: str) -> bool:
        return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)

    hooks = {}
    for hook in (*_NODE_HOOKS, *_WRAPPER_HOOKS):
        if overrides(f"a{hook}") and not overrides(hook):
            hooks[hook] = _sync_node(hook) if hook in _NODE_HOOKS else _sync_wrapper(hook)
    return _copy_with(middleware, middleware.name, hooks) if hooks else middleware


def _sync_node(hook: str) -> Callable[..., Any]:
    def node(self: Middleware, state: Any, runtime: Any) -> Any:
        return wait_for(getattr(self, f"a{hook}")(state, runtime))

    return node


def _sync_wrapper(hook: str) -> Callable[..., Any]:
    def wrapper(self: Middleware, request: Any, handler: Callable[[Any], Any]) -> Any:
        async def async_handler(request: Any) -> Any:
            return await asyncio.to_thread(handler, request)

        return wait_for(getattr(self, f"a{hook}")(request, async_handler))

    return wrapper


def _copy_with(middleware: Middleware, name: str, hooks: dict[str, Any]) -> Middleware:
    # `create_agent` looks for the name and the hooks on the class, so the copy gets a subclass.
    duplicate = copy.copy(middleware)
    duplicate.__class__ = type(name, (type(middleware),), {"name": name, **hooks})
    return duplicate
