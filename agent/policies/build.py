"""From a policy to the middleware that runs it."""

import copy
import runpy
import sys
from pathlib import Path
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ClearToolUsesEdit
from langchain_core.language_models import BaseChatModel

from ..problems import Problem
from ..tokens import count_tokens
from .clear_tools import ContextEditingMiddleware
from .pin.middleware import PinFactsMiddleware
from .spec import FileRule, Policy, Rule, unused_name
from .summarize import SummarizationMiddleware
from .trim import NaiveTrimMiddleware, TrimMiddleware

# Exported files import the two subclasses from here.
__all__ = [
    "ContextEditingMiddleware",
    "Middleware",
    "SummarizationMiddleware",
    "build_middleware",
    "load_file",
    "renamed",
    "run_file",
]

Middleware = AgentMiddleware[Any, Any, Any]


def build_middleware(policy: Policy, summarizer: BaseChatModel) -> list[Middleware]:
    named: dict[str, Middleware] = {}
    for rule in policy.rules:
        items = load_file(rule)[1] if isinstance(rule, FileRule) else [_build(rule, summarizer)]
        for item in items:
            name = unused_name(item.name, named)
            named[name] = item if name == item.name else renamed(item, name)
    return list(named.values())


def _build(rule: Rule, summarizer: BaseChatModel) -> Middleware:
    options = rule.options
    match rule.kind:
        case "trim":
            return TrimMiddleware(**options)
        case "naive-trim":
            return NaiveTrimMiddleware(**options)
        case "pin":
            return PinFactsMiddleware(**options)
        case "summarize":
            triggers: list[Any] = [(k, options[k]) for k in ("tokens", "messages") if k in options]
            return SummarizationMiddleware(
                summarizer,
                trigger=triggers,
                keep=("messages", options["keep"]),
                token_counter=count_tokens,
                trim_tokens_to_summarize=options.get("input"),
            )
        case _:
            edit = ClearToolUsesEdit(trigger=options["tokens"], keep=options["keep"])
            return ContextEditingMiddleware(edits=[edit], token_counter=count_tokens)


def renamed(middleware: Middleware, name: str) -> Middleware:
    # `create_agent` refuses two of one name, and `name` is a property of the class.
    twin = copy.copy(middleware)
    twin.__class__ = type(name, (type(middleware),), {"name": name})
    return twin


def run_file(path: str) -> dict[str, Any]:
    """The names that a Python file binds. Like a script, it can import the modules beside it."""
    if (folder := str(Path(path).resolve().parent)) not in sys.path:
        sys.path.append(folder)
    return runpy.run_path(path)


def load_file(rule: FileRule) -> tuple[object, list[Middleware]]:
    """What the file binds to the rule's name, and the middleware that this stands for."""
    path = Path(rule.path).expanduser()
    if not path.is_file():
        raise Problem("There is no file {path}.", path=rule.path)
    try:
        found = run_file(str(path)).get(rule.name)
        listed = found if isinstance(found, list | tuple) else [found]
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
    return found, items
